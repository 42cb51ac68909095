import { present } from '../base/lists.ts';
import { commandLine } from '../base/shell.ts';
import { count, duration, type Settings, size, spelled } from '../base/words.ts';
import type { Outcome, State } from '../engine/causes.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import { describeCause, describeEnd, describeStop, ULIMITS } from './causes.ts';
import { describeGpuRoom, describePlacement, hostList, names } from './resources.ts';
import { describeStalls } from './stalls.ts';
import { describeWait } from './waits.ts';

/** `detail` is for --verbose, and `routine` for logs. `notice` is a wait or a warning, and `failure` a step's. */
export type Level = 'detail' | 'routine' | 'notice' | 'failure';

type Event<Type extends EngineEvent['type']> = Extract<EngineEvent, { type: Type }>;

/** Nothing for an event that is never told. */
export function levelOf(event: EngineEvent): Level | undefined {
  switch (event.type) {
    case 'submitted':
    case 'witnessed':
      return undefined;
    case 'launched':
      return 'detail';
    case 'begun':
    case 'ready':
    case 'passed-on':
      return 'routine';
    case 'requeued':
      if (event.cause.kind === 'service-lost') return 'detail';
      return event.hadBegun || event.cause.kind === 'interrupted' ? 'notice' : 'detail';
    case 'ended':
      return levelOfEnd(event);
    case 'ended-elsewhere':
      return event.outcome.state === 'succeeded' || event.outcome.state === 'skipped' ? 'detail' : 'failure';
    case 'stopping':
      return event.cause.kind === 'closed-pipe' ? 'detail' : 'notice';
    case 'halted':
      return 'failure';
    default:
      return 'notice';
  }
}

export function describeEvent(event: EngineEvent, resumeCommand: string, settings: Settings = 'flags') {
  switch (event.type) {
    case 'submitted':
    case 'witnessed':
      return '';
    case 'launched':
      return `${event.assignment.step.name}: ${commandLine(event.command)}`;
    case 'begun':
      return describeBegun(event);
    case 'ready':
      return `${event.assignment.step.name} is ready${event.address ? ` at ${event.address}` : ''} after ${duration(event.seconds)}`;
    case 'not-ready':
      return describeNotReady(event);
    case 'service-lost':
      return `${event.step.name} has ended, so costep stops ${names(event.clients)}. That uses no retry.`;
    case 'making-room':
      return `stopping ${names(event.services)} to make room for ${event.step.name}; a service starts again when a step after it is due`;
    case 'giving-way':
      return `stopping ${names(event.services)} to make room for ${event.waiter} of another costep process; this run goes on after the end of ${names(event.rivals)} there`;
    case 'requeued':
      return `${event.assignment.step.name} is queued again, using no retry: ${describeCause(event.cause)}`;
    case 'waiting':
      return describeWaiting(event, settings);
    case 'ended':
      return describeEnded(event);
    case 'ended-elsewhere':
      return `${event.step.name} ${verbOf(event.outcome)} in ${event.job}${event.outcome.state === 'succeeded' ? '' : `: ${describeCause(event.outcome.cause)}`}`;
    case 'short-of-time':
      return `${event.step.name} starts with ${duration(event.secondsLeft)} left in the job, and its --estimate is ${duration(event.step.options.estimate ?? 0)}. --needs-time leaves such a step for a later job.`;
    case 'skipped':
      return `skipping ${names(event.steps)}, because ${event.because.name} did not succeed`;
    case 'slow':
      return describeSlow(event, settings);
    case 'abandoned':
      return `${event.step.name} is still there ${duration(event.seconds)} after it was killed, perhaps stuck in a driver or a file system; going on without it`;
    case 'stalled':
      return describeStalls(event, settings);
    case 'unwatched':
      return `cannot look for stalled steps: ${event.reason}`;
    case 'stopping':
      return describeStopping(event);
    case 'passed-on':
      return `passing ${event.signal} on to ${count(event.running, 'step')}`;
    case 'hosts-lost':
      return `lost ${hostList(event.hosts)}; no more steps go there`;
    case 'hosts-set-aside':
      return `steps keep failing to launch on ${hostList(event.hosts)}, so it is set aside for ${duration(event.seconds)}; its steps go elsewhere`;
    case 'host-failing':
      return describeFailingHost(event);
    case 'steps-per-node':
      return `the network turned away a step, so costep keeps to ${count(event.limit, 'step')} a node at a time. --steps-per-node says so in advance.`;
    case 'throttled':
      // The launches that have yet to find no port count as running.
      if (event.resource === 'ports')
        return "srun has no free port left in the site's SrunPortRange, so further steps wait until others end";
      return `running fewer steps at once (${event.running} for now), to stay within the limit on ${ULIMITS[event.resource]}`;
    case 'halted':
      if (event.repair)
        return `${event.path} ${event.reason}. Running steps go on, but no more are started. ${event.repair}`;
      return `cannot write ${event.path}: ${event.reason}. Running steps go on, but no more are started. Make room, then run: ${resumeCommand}`;
  }
}

function levelOfEnd({ outcome: { state, cause, doubtful } }: Ended): Level {
  if (doubtful || cause.kind === 'cancelled' || cause.kind === 'needs-time') return 'notice';
  return state === 'succeeded' || state === 'stopped' ? 'routine' : 'failure';
}

function describeStopping({ cause, running, graceSeconds }: Event<'stopping'>): string {
  if (running === 0) return `${describeStop(cause)}; starting nothing more`;
  return cause.kind === 'preempted'
    ? `${describeStop(cause)}; starting nothing more, and waiting for ${count(running, 'step')} that Slurm has signalled`
    : `${describeStop(cause)}; stopping ${count(running, 'step')}, with ${duration(graceSeconds)} to tidy up`;
}

function describeFailingHost(event: Event<'host-failing'>): string {
  const { host, failed, succeededElsewhere, seconds, hasFinalFailure } = event;
  const retries = hasFinalFailure
    ? 'Steps that had no retry left stay failed, and --resume runs them again.'
    : 'Its failures use no retry.';
  const elsewhere =
    succeededElsewhere > 0
      ? `${succeededElsewhere} of them then succeeded elsewhere`
      : 'the other nodes work';
  return [
    `${count(failed, 'step')} in a row failed on ${host}, and ${elsewhere}, so ${host} is set aside for ${duration(seconds)}.`,
    `${retries} ${host} may lack a mount or have a broken GPU; sbatch --exclude=${host} keeps a job off it.`,
  ].join('\n');
}

/** For steps whose processes outlived their command. */
export function describeLeftovers(steps: readonly { name: string }[]): string {
  const ended = steps.length > 1 ? 'they ended' : 'it ended';
  return `${names(steps, 10)} left processes running, which were killed as ${ended}. If those had work to do, make the command wait for them.`;
}

function describeBegun({ assignment: { step, placement, attempt }, waitedSeconds }: Event<'begun'>): string {
  const again = attempt > 1 ? ` again (attempt ${attempt})` : '';
  const waited = waitedSeconds >= 1 ? `, after waiting ${duration(waitedSeconds)}` : '';
  return `${step.name} started${again}: ${describePlacement(placement)}${waited}`;
}

function describeWaiting(event: Event<'waiting'>, settings: Settings): string {
  const { step, wait, others, limitSeconds, waitedSeconds } = event;
  const waits = waitedSeconds === undefined ? 'waits' : `still waits, after ${duration(waitedSeconds)},`;
  return present([
    `${step.name} ${waits} ${describeWait(step, wait)}`,
    others > 0 && `${count(others, 'more step waits', 'more steps wait')} too.`,
    limitSeconds !== undefined &&
      `costep gives up after ${duration(limitSeconds)} (${spelled('max-wait', settings)}).`,
  ]).join('\n');
}

const VERBS: Partial<Record<State, string>> = {
  succeeded: 'succeeded',
  failed: 'failed',
  skipped: 'was skipped',
  'not-started': 'did not start',
};

function describeEnded(event: Ended): string {
  const { step, outcome, seconds, retry } = event;
  const after = seconds === undefined ? '' : ` after ${duration(seconds)}`;
  if (outcome.cause.kind === 'cancelled') return `${step.name} was cancelled${after}`;
  if (outcome.cause.kind === 'needs-time')
    return `${step.name} is left for a later job: ${describeCause(outcome.cause)}. So are any other steps that need as long.`;
  const detail = describeEnd(event);
  const next = retry ? `; ${describeRetry(event)}` : '';
  return `${step.name} ${verbOf(outcome)}${after}${detail ? `: ${detail}` : ''}${next}`;
}

function verbOf({ state, cause }: Outcome): string {
  return cause.kind === 'saved-work' ? 'is unfinished' : (VERBS[state] ?? 'was stopped');
}

function describeRetry({ step, retry, faultyHost, growth, wasCrowded }: Ended): string {
  const next = faultyHost
    ? `${faultyHost} is at fault, so it runs again, using no retry`
    : `retry ${retry} of ${Math.max(1, step.options.retries)} follows`;
  if (!growth) return next;
  if ('seconds' in growth) return `${next}, with a time limit of ${duration(growth.seconds)}`;
  if ('memoryMiB' in growth) return `${next}, with ${size(growth.memoryMiB)} of memory a ${growth.per}`;
  return `${wasCrowded ? 'it runs again, using no retry' : next}, with ${describeGpuRoom(growth)}`;
}

function describeSlow({ step, state, seconds, limitSeconds }: Event<'slow'>, settings: Settings): string {
  const limit = limitSeconds
    ? `\ncostep gives up after ${duration(limitSeconds)}. ${spelled('launch-timeout', settings)} changes that.`
    : '';
  return state === 'draining'
    ? `${step.name} ended ${duration(seconds)} ago, and waits for its output to be read or written`
    : `${step.name} was launched ${duration(seconds)} ago, and no rank has started. A prolog, a node or a file system may be slow.${limit}`;
}

function describeNotReady({ step, reason, seconds, limitSeconds }: Event<'not-ready'>): string {
  const hint = step.options.ready ? '' : ` Have it listen on {${step.name}.port}, or give another --ready.`;
  const limit = limitSeconds ? `\ncostep gives up after ${duration(limitSeconds)} (--launch-timeout).` : '';
  return `${step.name} is not ready after ${duration(seconds)}: ${reason}.${hint}${limit}`;
}

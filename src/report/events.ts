import { commandLine } from '../base/shell.ts';
import { count, duration, listed, number, printable } from '../base/words.ts';
import type { RunEvent, Stalled, StopCause } from '../supervise/events.ts';
import { describePlacement, hostList, names } from './resources.ts';
import { describeWait } from './waits.ts';

/** `routine` is for logs; `notice` is a wait or a warning; `failure` is a step's. */
export interface Message {
  level: 'detail' | 'routine' | 'notice' | 'failure';
  text: string;
}

export function messageFor(event: RunEvent, resumeCommand: string): Message {
  const notice = (...lines: string[]): Message => ({ level: 'notice', text: lines.join('\n') });
  switch (event.type) {
    case 'launched':
      return {
        level: 'detail',
        text: event.launch.commands
          .slice(0, 1)
          .map((words) => `${event.step.name}: ${commandLine(words)}`)
          .join(),
      };
    case 'begun': {
      const again = event.attempt > 1 ? ` again (attempt ${event.attempt})` : '';
      const waited = event.waitedSeconds >= 1 ? `, after waiting ${duration(event.waitedSeconds)}` : '';
      return {
        level: 'routine',
        text: `${event.step.name} started${again}: ${describePlacement(event.placement)}${waited}`,
      };
    }
    case 'waiting':
      return notice(
        `${event.step.name} waits ${describeWait(event.step, event.wait)}`,
        ...(event.others > 0 ? [`${count(event.others, 'more step waits', 'more steps wait')} too.`] : []),
        ...(event.limitSeconds === undefined
          ? []
          : [`costep gives up after ${duration(event.limitSeconds)} (--max-wait).`]),
      );
    case 'ended': {
      const { step, outcome, seconds, retry } = event;
      const after = seconds === undefined ? '' : ` after ${duration(seconds)}`;
      if (outcome.state === 'succeeded') return { level: 'routine', text: `${step.name} succeeded${after}` };
      if (outcome.state === 'stopped') return { level: 'routine', text: `${step.name} was stopped${after}` };
      const verb =
        outcome.state === 'not-started'
          ? 'did not start'
          : outcome.state === 'failed'
            ? 'failed'
            : 'was stopped';
      const again = retry ? `; retry ${retry} of ${step.options.retries} follows` : '';
      return { level: 'failure', text: `${step.name} ${verb}${after}: ${outcome.detail}${again}` };
    }
    case 'skipped':
      return notice(`skipping ${names(event.steps)}, because ${event.because.name} did not succeed`);
    case 'stalled':
      return notice(
        ...event.steps.slice(0, 5).flatMap(describeStall),
        ...(event.steps.length > 5
          ? [`${names(event.steps.slice(5).map(({ step }) => step))} stalled too.`]
          : []),
        ...(event.beganTogether
          ? [
              'These steps began together and stalled together, so they may block each other at start-up. Try --stagger 30s.',
            ]
          : []),
        ...(event.steps.some(({ step }) => step.options['on-stall'] === 'warn')
          ? ['--on-stall kill stops such a step, and --retries runs it again.']
          : []),
      );
    case 'unwatched':
      return notice(`cannot look for stalled steps: ${event.reason}`);
    case 'stopping': {
      const what =
        event.running > 0
          ? `stopping ${count(event.running, 'step')}, with ${duration(event.graceSeconds)} to tidy up`
          : 'starting nothing more';
      return {
        level: event.cause.kind === 'closed-pipe' ? 'detail' : 'notice',
        text: `${describeCause(event.cause)}; ${what}`,
      };
    }
    case 'passed-on':
      return { level: 'routine', text: `passing ${event.signal} on to ${count(event.running, 'step')}` };
    case 'hosts-lost':
      return notice(`lost ${hostList(event.hosts)}; no more steps go there`);
    case 'time-limit-near':
      return notice(
        `the job reaches its time limit in ${duration(event.seconds)}, with ${count(event.unfinished.length, 'step')} unfinished: ${names(event.unfinished, 6)}.`,
        `To finish in a new job, run: ${resumeCommand}`,
      );
    case 'step-limit-near':
      return notice(
        `this run takes the job to ${number(event.needed)} steps, and Slurm's MaxStepCount is ${number(event.limit)}, so the last ones will be refused.`,
        'Put several commands in one step, or finish in a new job with --resume.',
      );
    case 'cannot-write':
      return {
        level: 'failure',
        text: `${event.reason}. Running steps go on, but no more are started. Make room, then run: ${resumeCommand}`,
      };
  }
}

function describeCause(cause: StopCause): string {
  if (cause.kind === 'signal') return `got ${cause.signal}`;
  return cause.kind === 'fail-fast'
    ? `${cause.step.name} failed under --fail-fast`
    : 'the output pipe was closed';
}

const STATES: Record<string, string> = {
  S: 'sleeping',
  D: 'waiting for a disk or a driver',
  T: 'suspended',
  Z: 'ended',
};

function describeStall({ step, idleSeconds, processes }: Stalled): string[] {
  const idle = processes.map(
    ({ host, pid, command, state, cpuSeconds }) =>
      `${printable(command)} (pid ${pid} on ${host}, ${STATES[state] ?? 'idle'}, ${duration(cpuSeconds)} of CPU in all)`,
  );
  return [
    `${step.name} has stalled: no output and no CPU progress for ${duration(idleSeconds)}.`,
    `  Idle: ${listed(idle)}.`,
  ];
}

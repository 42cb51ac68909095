import { EXIT, Refusal } from '../base/errors.ts';
import { addTo, groupBy, unique } from '../base/lists.ts';
import { print } from '../base/output.ts';
import { now } from '../base/timers.ts';
import { say, sayIfSlow } from '../base/voice.ts';
import { duration, listed, shown } from '../base/words.ts';
import type { StepResult } from '../campaign/results.ts';
import { findLiveSteps } from '../control/names.ts';
import { requestCancel, withdraw } from '../control/requests.ts';
import { ownRuns } from '../control/search.ts';
import {
  type FoundRun,
  hasRecordedEnd,
  isPending,
  mayGoOn,
  type RunSteps,
  watchSteps,
} from '../control/steps.ts';
import { names } from '../report/resources.ts';
import type { Invocation } from './invocation.ts';

interface SentRequest {
  run: FoundRun;
  file: string;
  keys: Set<string>;
  at: number;
}

/** NFS may show a new file a minute late. */
const ANSWER_SECONDS = 90;

/** Cancels the steps that the names or globs match, in whichever job has them, and waits until all have ended. */
export async function cancelCommand({ arguments: wanted, options }: Invocation<'cancel'>): Promise<number> {
  if (wanted.length === 0)
    throw new Refusal('there is no step to cancel. Give its name, as costep status shows it.');
  const found = await findLiveSteps(wanted, await ownRuns(options));
  refuseAmbiguous(found);
  const ended = await Promise.all(found.map(cancelIn));
  const steps = new Map(ended.flat().map((step) => [step.key, step])).values();
  print([...groupBy(steps, describeEnd)].map(([end, alike]) => `${end}: ${names(alike, 20)}`));
  return 0;
}

function describeEnd({ outcome }: StepResult): string {
  if (!outcome) return 'Already left out of the run';
  return outcome.cause?.kind === 'cancelled' ? 'Cancelled' : `Had already ended (${outcome.state})`;
}

/** A name in two runs means one step only if they share it. */
function refuseAmbiguous(lists: RunSteps[]): void {
  const pending = lists.flatMap(({ run, steps }) => steps.filter(isPending).map((step) => ({ run, step })));
  for (const [name, namesakes] of groupBy(pending, ({ step }) => step.name)) {
    const folders = unique(namesakes.map(({ run }) => run.folder));
    const steps = unique(namesakes.map(({ run, step }) => (run.shares ? step.key : run.folder)));
    if (folders.length < 2 || steps.length < 2) continue;
    throw new Refusal(
      `several runs have a step named ${shown(name)}, so nothing was cancelled. Choose one:\n${folders.map((folder) => `--run ${folder}`).join('\n')}`,
    );
  }
}

async function cancelIn(list: RunSteps): Promise<StepResult[]> {
  const pending = { ...list, steps: list.steps.filter(isPending) };
  const hosts = unique([...stepsByHolder(pending).keys()].map(({ host }) => host));
  const requests: SentRequest[] = [];
  try {
    const waiting = `waiting for the run on ${listed(hosts)} to end ${names(pending.steps)}`;
    const steps = await sayIfSlow(waiting, awaitEnds(pending, requests));
    const ended = new Map(steps.map((step) => [step.key, step]));
    return list.steps.map((step) => ended.get(step.key) ?? step);
  } finally {
    for (const { file } of requests) withdraw(file);
  }
}

async function awaitEnds(list: RunSteps, requests: SentRequest[]): Promise<StepResult[]> {
  let [current, saidAt] = [list, now()];
  send(current, requests);
  for await (current of watchSteps(list)) {
    // Another job may have begun, or have taken a step over.
    send(current, requests);
    const pending = current.steps.filter(isPending);
    if (now() - saidAt < 60 || pending.length === 0) continue;
    saidAt = now();
    say(`still waiting for ${names(pending)}, whose ranks have until the run's --grace is over`);
  }
  const left = current.steps.filter((step) => !hasRecordedEnd(step));
  if (left.length === 0) return current.steps;
  throw new Refusal(
    `the run ended before it had cancelled ${names(left)}, so --resume would run that.`,
    EXIT.notHeld,
  );
}

/** The pending steps that each live run has, or may take. */
function stepsByHolder({ run, runs, steps }: RunSteps): Map<FoundRun, StepResult[]> {
  const live = new Map(runs.filter(mayGoOn).map((one) => [one.id, one]));
  const takers = [...live.values()].filter(
    ({ id, shares, list }) => id === run.id || (shares && list === run.list),
  );
  const held = new Map<FoundRun, StepResult[]>();
  for (const step of steps.filter(isPending)) {
    // A waiting step that has an attempt is being started, or retried, by that attempt's run.
    const holder = live.get(step.last?.run ?? '');
    for (const one of holder ? [holder] : takers) addTo(held, one, step);
  }
  return held;
}

/** Asks each run for those of its steps that it has not been asked for yet, and gives up on one that does not answer. */
function send(list: RunSteps, requests: SentRequest[]): void {
  const sent = groupBy(requests, ({ run }) => run.id);
  for (const [run, steps] of stepsByHolder(list)) {
    const earlier = sent.get(run.id) ?? [];
    if (earlier.some(({ at, file }) => now() - at > ANSWER_SECONDS && withdraw(file)))
      throw new Refusal(
        `the run on ${run.host} has not answered for ${duration(ANSWER_SECONDS)}, so ${names(steps)} was not cancelled. It may be suspended.`,
        EXIT.timedOut,
      );
    const keys = steps.map(({ key }) => key).filter((key) => !earlier.some((one) => one.keys.has(key)));
    if (keys.length > 0)
      requests.push({ run, file: requestCancel(run, keys), keys: new Set(keys), at: now() });
  }
}

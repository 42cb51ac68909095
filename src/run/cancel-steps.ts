import { EXIT, Refusal, reasonOf } from '../base/errors.ts';
import { addTo, groupBy, unique } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import { say, sayIfSlow } from '../base/voice.ts';
import { duration, listed, shown } from '../base/words.ts';
import { noSuchStep, stepsNamed } from '../campaign/live/names.ts';
import { howToFind, type RunSearch } from '../campaign/live/own-runs.ts';
import {
  type FoundRun,
  type FoundStep,
  isPending,
  type RunSteps,
  stepsOfRuns,
  watchSteps,
} from '../campaign/live/steps.ts';
import { requestCancel, withdraw } from '../control/requests.ts';
import { names } from '../report/resources.ts';

interface SentRequest {
  run: FoundRun;
  file: string;
  ids: Set<FoundStep['id']>;
  at: number;
}

/** NFS may show a new file a minute late. */
const ANSWER_SECONDS = 90;

/** Cancels the steps that these names or globs match, in whichever job has them. Returns them once all have ended. */
export async function cancelSteps(wanted: string[], search: RunSearch): Promise<FoundStep[]> {
  const byRun = groupBy(await findAll(wanted, search), ({ run }) => run);
  const ended = await Promise.all(
    [...byRun].map(([run, lists]) => cancelIn(run, unique(lists.flatMap(({ steps }) => steps)))),
  );
  // Runs whose lists differ have a key for each step that they share.
  return [
    ...new Map(ended.flat().map((step) => [typeof step.id === 'string' ? step.id : step, step])).values(),
  ];
}

async function findAll(wanted: string[], search: RunSearch): Promise<RunSteps[]> {
  const found = new Map<string, RunSteps[]>();
  const known = new Set<string>();
  for await (const group of search.liveGroups()) {
    const lists: RunSteps[] = [];
    for await (const list of stepsOfRuns(group)) lists.push(list);
    for (const name of wanted.filter((one) => !found.get(one)?.length))
      found.set(name, await stepsNamed(name, lists));
    if (wanted.every((name) => found.get(name)?.length)) return unambiguous([...found.values()].flat());
    for (const { name } of lists.flatMap(({ steps }) => steps)) known.add(name);
  }
  if (known.size === 0) throw new Refusal(`no run of yours is going on ${search.where}. ${howToFind()}`);
  const missing = wanted.find((name) => !found.get(name)?.length) ?? '';
  throw noSuchStep(missing, `${search.where}, so nothing was cancelled`, known);
}

/** A name in two runs means one step only if they share it. */
function unambiguous(lists: RunSteps[]): RunSteps[] {
  const pending = lists.flatMap(({ run, steps }) => steps.filter(isPending).map((step) => ({ run, step })));
  for (const [name, namesakes] of groupBy(pending, ({ step }) => step.name)) {
    const folders = unique(namesakes.map(({ run }) => run.folder));
    const steps = unique(namesakes.map(({ run, step }) => (run.shares ? step.id : run.folder)));
    if (folders.length < 2 || steps.length < 2) continue;
    throw new Refusal(
      `several runs have a step named ${shown(name)}, so nothing was cancelled. Choose one:\n${folders.map((folder) => `--run ${folder}`).join('\n')}`,
    );
  }
  return lists;
}

async function cancelIn(run: FoundRun, steps: FoundStep[]): Promise<FoundStep[]> {
  const pending = steps.filter(isPending);
  if (pending.length === 0) return steps;
  const hosts = unique(
    unique(pending.map(({ runs }) => runs)).flatMap((runs) => runs.map(({ host }) => host)),
  );
  const requests: SentRequest[] = [];
  try {
    const waiting = `waiting for the run on ${listed(hosts)} to end ${names(pending)}`;
    const ended = new Map(
      (await sayIfSlow(waiting, awaitEnds(run, pending, requests))).map((one) => [one.id, one]),
    );
    return steps.map((step) => ended.get(step.id) ?? step);
  } finally {
    for (const { file } of requests) withdraw(file);
  }
}

async function awaitEnds(run: FoundRun, steps: FoundStep[], requests: SentRequest[]): Promise<FoundStep[]> {
  let [current, saidAt] = [steps, now()];
  send(current, requests);
  for await (current of watchSteps(run, steps)) {
    const pending = current.filter(isPending);
    // Another job may have begun, or have taken a step over.
    send(pending, requests);
    refuseIfUnanswered(pending, requests);
    if (now() - saidAt < 60 || pending.length === 0) continue;
    saidAt = now();
    say(`still waiting for ${names(pending)}, whose ranks have until the run's --grace is over`);
  }
  const left = current.filter(({ outcome }) => !outcome);
  if (left.length === 0) return current;
  throw new Refusal(
    `the run ended before it had cancelled ${names(left)}, so --resume would run that.`,
    EXIT.notHeld,
  );
}

/** Asks each run for those of the steps that it has not been asked for yet. */
function send(steps: FoundStep[], requests: SentRequest[]): void {
  const sent = groupBy(requests, ({ run }) => run.id);
  const unasked = new Map<FoundRun, FoundStep['id'][]>();
  for (const { id, runs } of steps)
    for (const run of runs) if (!sent.get(run.id)?.some(({ ids }) => ids.has(id))) addTo(unasked, run, id);
  for (const [run, ids] of unasked) {
    try {
      requests.push({
        run,
        file: requestCancel(run.folder ?? '', run.id, ids),
        ids: new Set(ids),
        at: now(),
      });
    } catch (error) {
      throw new Refusal(
        `cannot write to the run's folder ${run.folder}: ${reasonOf(error)}.`,
        EXIT.cannotWrite,
      );
    }
  }
}

function refuseIfUnanswered(pending: FoundStep[], requests: SentRequest[]): void {
  for (const { run, file, ids } of requests.filter(({ at }) => now() - at > ANSWER_SECONDS)) {
    const own = pending.filter(({ id, runs }) => ids.has(id) && runs.some((one) => one.id === run.id));
    if (own.length === 0 || !withdraw(file)) continue;
    throw new Refusal(
      `the run on ${run.host} has not answered for ${duration(ANSWER_SECONDS)}, so ${names(own)} was not cancelled. It may be suspended, or of an older costep (${run.costep}).`,
      EXIT.timedOut,
    );
  }
}

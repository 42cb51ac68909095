import { existsSync, unlinkSync } from 'node:fs';
import { EXIT, Refusal, reasonOf } from '../base/errors.ts';
import { groupBy, unique } from '../base/lists.ts';
import { print } from '../base/output.ts';
import { didYouMean } from '../base/suggest.ts';
import { now } from '../base/timers.ts';
import { say, sayIfSlow } from '../base/voice.ts';
import { duration, listed, shown } from '../base/words.ts';
import { type FoundRun, isGoing, watchRun } from '../campaign/live-watch.ts';
import { HOW_TO_FIND, ownRuns, type RunSearch } from '../campaign/own-runs.ts';
import { nameTest } from '../campaign/selection.ts';
import { requestCancel } from '../control/requests.ts';
import type { StepRecord } from '../record/read.ts';
import { names } from '../report/resources.ts';
import { CONTROL_OPTIONS } from '../request/options.ts';
import { optionsOf } from './options.ts';
import type { Invocation } from './parser.ts';

interface Target {
  run: FoundRun;
  index: number;
  step: StepRecord;
}

/** NFS may show a new file a minute late. */
const ANSWER_SECONDS = 90;

export async function cancelCommand(invocation: Invocation): Promise<number> {
  if (invocation.arguments.length === 0)
    throw new Refusal('there is no step to cancel. Give its name, as costep status shows it.');
  const scope = await ownRuns(await optionsOf(CONTROL_OPTIONS, invocation));
  const groups = await Promise.all(scope.groups.map(stepsOfLiveRuns));
  const targets = new Set<Target>();
  for (const name of invocation.arguments)
    for (const one of await named(name, groups, scope)) targets.add(one);

  const byRun = groupBy([...targets], ({ run }) => run);
  const results = await Promise.all([...byRun].map(([run, own]) => cancelIn(run, own)));
  const byFate = groupBy(results.flat(), fateOf);
  print([...byFate].map(([fate, steps]) => `${fate}: ${names(steps, 20)}`));
  return 0;
}

async function stepsOfLiveRuns(runs: Iterable<FoundRun>): Promise<Target[]> {
  const live: FoundRun[] = [];
  for (const run of runs) if (await isGoing(run)) live.push(run);
  return live.flatMap((run) => run.steps.map((step, index) => ({ run, index, step })));
}

/** A name is a glob only when no step has it. */
async function named(name: string, groups: Target[][], { where }: RunSearch): Promise<Target[]> {
  const matches = await nameTest('cancel', [name]);
  for (const group of groups) {
    const exact = group.filter(({ step }) => step.name === name);
    const found = exact.length > 0 ? exact : group.filter(({ step }) => matches(step.name));
    refuseIfAmbiguous(found);
    if (found.length > 0) return found;
  }
  const known = unique(groups.flat().map(({ step }) => step.name));
  if (known.length === 0) throw new Refusal(`no run of yours is going on ${where}. ${HOW_TO_FIND}`);
  throw new Refusal(
    `no step is named ${shown(name)} ${where}, so nothing was cancelled.${didYouMean(name, known) || ` There are ${listed(known)}.`}`,
  );
}

function refuseIfAmbiguous(targets: Target[]): void {
  const unfinished = targets.filter(isUnfinished);
  for (const [name, namesakes] of groupBy(unfinished, ({ step }) => step.name)) {
    const folders = unique(namesakes.map(({ run }) => run.folder));
    if (folders.length < 2) continue;
    throw new Refusal(
      `several runs have a step named ${shown(name)}, so nothing was cancelled. Choose one:\n${folders.map((folder) => `--run ${folder}`).join('\n')}`,
    );
  }
}

/** Returns the steps once they have ended. */
async function cancelIn(run: FoundRun, targets: Target[]): Promise<StepRecord[]> {
  const unfinished = targets.filter(isUnfinished);
  const indexes = unfinished.map(({ index }) => index);
  const what = names(unfinished.map(({ step }) => step));
  const last =
    indexes.length === 0
      ? run
      : await sayIfSlow(`waiting for the run on ${run.host} to end ${what}`, awaitCancel(run, indexes, what));
  return targets.map(({ index, step }) => last.steps[index] ?? step);
}

async function awaitCancel(first: FoundRun, indexes: number[], what: string): Promise<FoundRun> {
  const [request, sentAt] = [send(first, indexes), now()];
  let saidAt = sentAt;
  for await (const { run, isOver } of watchRun(first)) {
    const isDone = indexes.every((index) => run.steps[index]?.outcome);
    if (isDone || isOver) withdraw(request);
    if (isDone) return run;
    if (now() - sentAt > ANSWER_SECONDS && existsSync(request) && withdraw(request)) {
      throw new Refusal(
        `the run on ${run.host} has not answered for ${duration(ANSWER_SECONDS)}, so ${what} was not cancelled. It may be suspended, or of an older costep (${run.costep}).`,
        EXIT.timedOut,
      );
    }
    if (now() - saidAt < 60) continue;
    saidAt = now();
    say(`still waiting for ${what}, whose ranks have until the run's --grace is over`);
  }
  throw new Refusal(
    `the run ended before it had cancelled ${what}, so --resume would run that.`,
    EXIT.notHeld,
  );
}

function send({ folder, id }: FoundRun, indexes: number[]): string {
  try {
    return requestCancel(folder, id, indexes);
  } catch (error) {
    throw new Refusal(`cannot write to the run's folder ${folder}: ${reasonOf(error)}.`, EXIT.cannotWrite);
  }
}

/** False when the run has taken it. */
function withdraw(request: string): boolean {
  try {
    unlinkSync(request);
    return true;
  } catch {
    return false;
  }
}

function isUnfinished({ step }: Target): boolean {
  return !step.outcome && !step.leftOut;
}

function fateOf({ outcome, leftOut }: StepRecord): string {
  if (leftOut) return 'Already left out of the run';
  return outcome?.cause?.kind === 'cancelled' ? 'Cancelled' : `Had already ended (${outcome?.state})`;
}

import { statSync } from 'node:fs';
import { EXIT, Refusal } from '../base/errors.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { expandHosts } from '../base/hostlist.ts';
import { addTo, unique } from '../base/lists.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import { say } from '../base/voice.ts';
import { listed } from '../base/words.ts';
import { noSuchStep, stepsNamed } from '../campaign/live/names.ts';
import { howToFind, type RunSearch } from '../campaign/live/own-runs.ts';
import { type FoundStep, isPending, type RunSteps, stepsOfRuns, watchSteps } from '../campaign/live/steps.ts';
import { FileFollower } from '../control/follow.ts';
import type { RecordedAttempt } from '../record/read.ts';
import { describeLogGap, type LogGap } from '../report/log-gaps.ts';

/** A step's output as it stands. */
interface StepLog {
  step: FoundStep;
  attempt?: RecordedAttempt;
  files: string[];
  /** Files that it should have, and that cannot be seen from here. */
  missing: string[];
}

/** Prints the output of the steps that a name or a glob matches. Returns the exit code. */
export async function showLogs(
  name: string,
  search: RunSearch,
  follows: boolean,
  write: FileFollower['write'],
): Promise<number> {
  const found = await findSteps(name, search);
  if (found.run.series) {
    throw new Refusal(
      `${name} is an srun line, whose output costep leaves to srun. Read its -o file, or the job's output.`,
      EXIT.notHeld,
    );
  }
  const follower = new FileFollower(write);
  const logs = await logsOf(follows ? await follow(found, follower) : found.steps);
  const cut = logs.filter(({ step, files }) => follows && files.length > 0 && !step.outcome && !step.leftOut);
  const gaps = new Map<LogGap, FoundStep[]>(cut.length > 0 ? [['cut', cut.map(({ step }) => step)]] : []);
  let hasShown = false;
  for (const log of logs) {
    const source = await printLog(log, follower, logs.length > 1);
    hasShown ||= source !== undefined;
    const gap = source === 'files' ? undefined : gapOf(log);
    if (gap) addTo(gaps, gap, log.step);
  }
  const missing = logs.flatMap((log) => log.missing);
  if (missing.length > 0) say(`${listed(missing)} cannot be found from here`);
  for (const [gap, steps] of gaps) say(describeLogGap(gap, steps));
  return hasShown ? 0 : EXIT.notHeld;
}

/** In the newest run that has any. */
async function findSteps(name: string, search: RunSearch): Promise<RunSteps> {
  const known = new Set<string>();
  for await (const list of stepsOfRuns(search.runs(name))) {
    const [found] = await stepsNamed(name, [list]);
    if (found) return found;
    for (const step of list.steps) known.add(step.name);
  }
  if (known.size > 0) throw noSuchStep(name, search.where, known);
  throw new Refusal(`no run of yours ${search.where} has a step of that name. ${howToFind()}`);
}

/** Prints the steps' files as they grow, through their retries, and returns the steps once they have ended. */
async function follow({ run, steps }: RunSteps, follower: FileFollower): Promise<FoundStep[]> {
  let current = steps;
  const [said, drained] = [new Set<LogGap | undefined>(), new Set<FoundStep['id']>()];
  for await (current of watchSteps(run, steps)) {
    if (!current.some(isPending)) break;
    const logs = await logsOf(current.filter(({ id }) => !drained.has(id)));
    for (const { step, files, missing } of logs) {
      await follower.catchUp(files, steps.length > 1 || files.length + missing.length > 1);
      if (!isPending(step)) drained.add(step.id);
    }
    const waiting = logs.filter(({ step }) => isPending(step));
    const gap =
      waiting[0] && waiting.every(({ files }) => files.length === 0) ? gapOf(waiting[0]) : undefined;
    const alike = waiting.filter((log) => gapOf(log) === gap).map(({ step }) => step);
    if (gap && !said.has(gap)) say(`${describeLogGap(gap, alike)}; waiting`);
    said.add(gap);
  }
  return current;
}

async function printLog(
  { step, attempt, files, missing }: StepLog,
  follower: FileFollower,
  isOneOfSeveral: boolean,
): Promise<'files' | 'last-lines' | undefined> {
  const isTitled = isOneOfSeveral || files.length + missing.length > 1;
  const vanished = await follower.catchUp(files, isTitled);
  missing.push(...vanished);
  if (files.length > vanished.length) return 'files';
  if (!attempt?.lastLines?.length) return undefined;
  await follower.turnTo(step.name, isOneOfSeveral);
  await follower.write(`${attempt.lastLines.join('\n')}\n`);
  return 'last-lines';
}

/** Why there is no file to show. Nothing where that is because its files are missing. */
function gapOf({ step, attempt, missing }: StepLog): LogGap | undefined {
  if (attempt?.lastLines?.length) return missing.length > 0 ? 'last-lines-of-lost-file' : 'last-lines';
  if (missing.length > 0) return undefined;
  if (attempt?.outcome) return 'no-lines';
  if (step.outcome?.detail) return 'did-not-run';
  if (step.leftOut) return 'left-out';
  return attempt?.begunAt === undefined ? 'not-started' : 'no-file';
}

async function logsOf(steps: FoundStep[]): Promise<StepLog[]> {
  // To ask for a file that another node has yet to make would hide it.
  const exists = existenceCheck();
  const logs: StepLog[] = [];
  for (const step of steps) {
    const attempt = await step.lastAttempt();
    const paths = attempt ? pathsOf(attempt, exists) : [];
    // What is no plain file, such as /dev/null, keeps nothing to show.
    const files = paths.filter((path) => exists(path) && statSync(path, { throwIfNoEntry: false })?.isFile());
    logs.push({ step, attempt, files, missing: paths.filter((path) => !exists(path)) });
  }
  return logs;
}

/** One file, or one for each rank or node. */
function pathsOf(attempt: RecordedAttempt, exists: (path: string) => boolean): string[] {
  const pattern = attempt.outputs ?? attempt.output;
  if (!pattern) return [];
  if (exists(pattern)) return [pattern];
  const nodes = new Map(attempt.shares.map(({ host }, n) => [host, n]));
  const paths = expandHosts(attempt.hosts).map((host, t) =>
    new OutputPattern(pattern).path({
      t,
      n: nodes.get(host),
      N: host.replace(/\..*/, ''),
      s: attempt.stepId,
    }),
  );
  return unique(paths);
}

import { statSync } from 'node:fs';
import { EXIT, Refusal } from '../base/errors.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { expandHosts } from '../base/hostlist.ts';
import { addTo } from '../base/lists.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import { say } from '../base/voice.ts';
import { listed } from '../base/words.ts';
import type { StepResult } from '../campaign/results.ts';
import { FileFollower } from '../control/follow.ts';
import { findSteps } from '../control/names.ts';
import { ownRuns } from '../control/search.ts';
import { hasRecordedEnd, isPending, type RunSteps, watchSteps } from '../control/steps.ts';
import { type LogGap, logGapWords } from '../report/log-gaps.ts';
import type { Invocation } from './invocation.ts';

/** A step's output as it stands. */
interface StepLog {
  step: StepResult;
  files: string[];
  /** Files that it should have, and that cannot be seen from here. */
  missing: string[];
}

/** Prints the output of the steps that a name or a glob matches. */
export async function logsCommand({ argument: name, options }: Invocation<'logs'>): Promise<number> {
  if (name === undefined)
    throw new Refusal('there is no step to show. Give its name, as costep status shows it.');
  const found = await findSteps(name, await ownRuns(options));
  if (found.run.series) {
    throw new Refusal(
      `${name} is an srun line, whose output costep leaves to srun. Read its -o file, or the job's output.`,
      EXIT.notHeld,
    );
  }
  const follower = new FileFollower();
  const logs = logsOf(options.follow ? await follow(found, follower) : found.steps);
  const hasShown = await printLogs(logs, follower);
  const cut = logs.filter(({ step, files }) => options.follow && files.length > 0 && !hasRecordedEnd(step));
  if (cut.length > 0) say(logGapWords(cut.map(({ step }) => step)).cut);
  return hasShown ? 0 : EXIT.notHeld;
}

/** Prints each step's files, or else its last lines, and says what is lacking. Returns whether there was any. */
async function printLogs(logs: StepLog[], follower: FileFollower): Promise<boolean> {
  const gaps = new Map<LogGap, StepResult[]>();
  let hasShown = false;
  for (const log of logs) {
    const vanished = await follower.catchUp(log.files, logs.length > 1 || hasSeveralFiles(log));
    log.missing.push(...vanished);
    const [hasFiles, lastLines] = [log.files.length > vanished.length, log.step.last?.lastLines ?? []];
    hasShown ||= hasFiles || lastLines.length > 0;
    if (hasFiles) continue;
    if (lastLines.length > 0) await follower.printLines(log.step.name, lastLines, logs.length > 1);
    const gap = gapOf(log);
    if (gap) addTo(gaps, gap, log.step);
  }
  const missing = logs.flatMap((log) => log.missing);
  if (missing.length > 0) say(`${listed(missing)} cannot be found from here`);
  for (const [gap, steps] of gaps) say(logGapWords(steps)[gap]);
  return hasShown;
}

/** Prints the steps' files as they grow, through their retries, and returns the steps once they have ended. */
async function follow(found: RunSteps, follower: FileFollower): Promise<StepResult[]> {
  let { steps } = found;
  const [said, drained] = [new Set<LogGap | undefined>(), new Set<string>()];
  for await ({ steps } of watchSteps(found)) {
    if (!steps.some(isPending)) break;
    const logs = logsOf(steps.filter(({ key }) => !drained.has(key)));
    for (const log of logs) {
      await follower.catchUp(log.files, steps.length > 1 || hasSeveralFiles(log));
      if (!isPending(log.step)) drained.add(log.step.key);
    }
    const waiting = logs.filter(({ step }) => isPending(step));
    const gap =
      waiting[0] && waiting.every(({ files }) => files.length === 0) ? gapOf(waiting[0]) : undefined;
    const alike = waiting.filter((log) => gapOf(log) === gap).map(({ step }) => step);
    if (gap && !said.has(gap)) say(`${logGapWords(alike)[gap]}; waiting`);
    said.add(gap);
  }
  return steps;
}

function hasSeveralFiles({ files, missing }: StepLog): boolean {
  return files.length + missing.length > 1;
}

/** Why there is no file to show. Nothing where that is because its files are missing. */
function gapOf({ step, missing }: StepLog): LogGap | undefined {
  if (step.last?.lastLines?.length) return missing.length > 0 ? 'last-lines-of-lost-file' : 'last-lines';
  if (missing.length > 0) return undefined;
  if (step.last?.outcome) return 'no-lines';
  if (step.outcome?.detail) return 'did-not-run';
  if (!isPending(step) && !step.last) return 'left-out';
  return step.last?.start === undefined ? 'not-started' : 'no-file';
}

function logsOf(steps: StepResult[]): StepLog[] {
  // To ask for a file that another node has yet to make would hide it.
  const exists = existenceCheck();
  return steps.map((step) => {
    const paths = pathsOf(step, exists);
    // What is no plain file, such as /dev/null, keeps nothing to show.
    const files = paths.filter((path) => exists(path) && statSync(path, { throwIfNoEntry: false })?.isFile());
    return { step, files, missing: paths.filter((path) => !exists(path)) };
  });
}

/** One file, or one for each rank or node. */
function pathsOf({ last }: StepResult, exists: (path: string) => boolean): string[] {
  const text = last?.outputPattern ?? last?.output;
  if (!last || !text) return [];
  if (exists(text)) return [text];
  const pattern = new OutputPattern(text);
  const paths = pattern.paths(last.ranks, expandHosts(last.nodes), last.stepId);
  // Only some pairs of a rank and a node are real.
  return pattern.has('t') && pattern.has('nN') && paths.some(exists) ? paths.filter(exists) : paths;
}

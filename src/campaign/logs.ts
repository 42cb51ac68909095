// An -o file that several steps write is a log. It is begun anew only when it holds nothing that still counts.
import { dirname } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { existsNow, isCached } from '../base/fresh-files.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import { listed, printable } from '../base/words.ts';
import { pathIn } from '../files/paths.ts';
import { hasSavedWork } from '../record/outcomes.ts';
import type { StepRequest } from '../request/step-request.ts';
import { type NewestAttempt, placeOf } from './attempts.ts';
import type { Decision } from './decide.ts';
import type { Decisions } from './decisions.ts';

const REPAIR = 'Give each step a file of its own, as with %x in the name, or say --open-mode=append.';

/** Returns the logs to begin anew. Refuses one that would hold a changed step's old output beside its new. */
export function logsToEmpty(decisions: Decisions): string[] {
  const { grounds } = decisions;
  const { recorded, rules } = grounds;
  return sharedLogs(decisions).flatMap(([path, writers]) => {
    const emptiedAt = recorded.places.get(placeOf(grounds, path))?.at ?? 0;
    const hasWritten = (attempt?: NewestAttempt): attempt is NewestAttempt => {
      const { logs = [], streams = [] } = attempt?.outputs ?? {};
      const isThere = [...logs, ...streams].some((one) => pathIn(undefined, one) === path);
      return isThere && attempt?.start !== undefined && attempt.launchedAt >= emptiedAt - 0.001;
    };
    const running = writers.filter(({ action }) => action === 'run');
    const newNames = new Set(running.flatMap(({ step, last }) => (last ? [] : step.name)));
    const strangers = [...recorded.steps].flatMap(([key, { last }]) =>
      hasWritten(last) && !grounds.keys.has(key) ? [last] : [],
    );
    const outdated = [
      ...running.flatMap(({ hasChanged, last }) => (hasChanged && hasWritten(last) ? [last] : [])),
      ...strangers.filter(({ name }) => newNames.has(name)),
    ];
    const isUnderWay = ({ run, outcome }: NewestAttempt) =>
      rules.resume && !outcome && recorded.runs.get(run)?.liveness === 'alive';
    const stillCounts = ({ action, last, hasChanged }: Decision) =>
      last !== undefined &&
      (action !== 'run' || isUnderWay(last) || (rules.resume && !hasChanged && isContinued(last)));
    const isKept =
      writers.some(stillCounts) ||
      strangers.some(isUnderWay) ||
      (rules.resume && outdated.length === 0 && strangers.length > 0);
    if (!isKept) return running.length > 0 && existsSomewhere(path) ? [path] : [];
    if (outdated.length === 0) return [];
    throw new Refusal(
      `${printable(path)} is the output of several steps, and would hold the old output of ${listed(outdated.map(({ name }) => name))} beside the new. ${REPAIR}`,
    );
  });
}

/** NFS tears the lines that two nodes append to one file. */
export function refuseLogOfSeveralJobs(decisions: Decisions): void {
  const isEachJobs = ({ options: { output, error } }: StepRequest) =>
    [output, error].every(
      (text) => !OutputPattern.namesFile(text) || OutputPattern.written(text).has('jaNx'),
    );
  for (const [path, writers] of sharedLogs(decisions)) {
    let folder = dirname(path);
    while (!existsNow(folder)) folder = dirname(folder);
    if (isCached(folder) && writers.some(({ step, action }) => action === 'run' && !isEachJobs(step)))
      throw new Refusal(
        `several jobs would append to ${printable(path)} at once, which this network file system can garble. ${REPAIR}`,
      );
  }
}

/** Those of which no step says that it appends. */
function sharedLogs({ grounds: { outputs }, all, left }: Decisions): [string, Decision[]][] {
  if (left === 0) return [];
  return [...outputs.writers].flatMap(([path, steps]): [string, Decision[]][] =>
    outputs.isSharedLog(path) && steps.every(({ options }) => options['open-mode'] !== 'append')
      ? [[path, steps.map(({ index }) => all[index] as Decision)]]
      : [],
  );
}

function isContinued({ outcome, earlierSeconds }: NewestAttempt): boolean {
  return earlierSeconds !== undefined || (outcome !== undefined && hasSavedWork(outcome));
}

function existsSomewhere(pattern: string): boolean {
  return new OutputPattern(pattern).perRank || existsNow(new OutputPattern(pattern).path());
}

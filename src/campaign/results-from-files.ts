import { isSystemError, reasonOf } from '../base/errors.ts';
import { expandHosts } from '../base/hostlist.ts';
import { groupBy, range } from '../base/lists.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import { type Results, resultsInFile, resultsInRanksFiles } from '../process/results.ts';
import type { ResultPattern } from '../request/options/values.ts';
import type { LastAttempt, StepResult } from './results.ts';

/** A step that has run, and whose output could not be searched. */
export type UnreadOutput = { step: string } & (
  | { kind: 'no-file' }
  /** Other steps wrote to it too, so a match could be any of theirs. */
  | { kind: 'shared'; path: string }
  | { kind: 'unreadable'; path: string; reason: string }
);

/** A shared file system answers slowly, but many requests at once. */
const FILES_AT_ONCE = 16;

/**
 * Reads from the `-o` files each result whose pattern is not the one that its step ran with. `added` are further
 * patterns for every step, and replace any of the same names.
 */
export async function addResultsFromFiles(
  steps: readonly StepResult[],
  added: ResultPattern[] = [],
): Promise<UnreadOutput[]> {
  const sources = Object.fromEntries(added.map(({ name, pattern }) => [name, pattern.source]));
  for (const step of added.length > 0 ? steps : [])
    step.resultPatterns = { ...step.resultPatterns, ...sources };
  const outdated = steps.filter((step) => changedPatterns(step).length > 0);
  if (outdated.length === 0) return [];

  const byFile = groupBy(steps, ({ last }) => last?.output);
  const unread: UnreadOutput[] = [];
  async function update(step: StepResult, last: LastAttempt): Promise<UnreadOutput | undefined> {
    const patterns = changedPatterns(step).map(([name, source]) => ({
      name,
      pattern: new RegExp(source, 'm'),
    }));
    const isKept = ([name]: [string, string]) => patterns.every((changed) => changed.name !== name);
    last.results = Object.fromEntries(Object.entries(last.results ?? {}).filter(isKept));
    const path = last.output;
    if (path === undefined || path === '/dev/null') return { step: step.name, kind: 'no-file' };
    if (byFile.get(path)?.length !== 1) return { step: step.name, kind: 'shared', path };
    try {
      last.results = { ...last.results, ...(await resultsInOutput(last, path, patterns)) };
      return undefined;
    } catch (error) {
      if (!isSystemError(error)) throw error;
      return { step: step.name, kind: 'unreadable', path, reason: reasonOf(error) };
    }
  }

  const queue = outdated.values();
  await Promise.all(
    range(FILES_AT_ONCE).map(async () => {
      for (const step of queue) {
        const fault = step.last && (await update(step, step.last));
        if (fault) unread.push(fault);
      }
    }),
  );
  return unread;
}

/** By name and source. A step that has yet to begin has no output to read. */
function changedPatterns({ resultPatterns, last }: StepResult): [string, string][] {
  if (!resultPatterns || last?.start === undefined) return [];
  return Object.entries(resultPatterns).filter(([name, source]) => last.resultPatterns?.[name] !== source);
}

function resultsInOutput(last: LastAttempt, main: string, patterns: ResultPattern[]): Promise<Results> {
  const paths = filesOfRanks(last);
  if (paths.length < 2) return resultsInFile(main, patterns);
  return resultsInRanksFiles(paths, patterns, (path, wanted) =>
    resultsInFile(path, wanted).catch((error) => (path === main ? Promise.reject(error) : {})),
  );
}

/** The summary of an attempt does not say which rank ran on which node, so some of these may not exist. */
function filesOfRanks({ outputPattern: outputs, output, ranks, nodes, stepId }: LastAttempt): string[] {
  if (outputs === undefined || outputs === output) return [];
  return new OutputPattern(outputs).paths(ranks, expandHosts(nodes), stepId);
}

import { isSystemError, reasonOf } from '../base/errors.ts';
import { groupBy, range, unique } from '../base/lists.ts';
import { resultsInFile } from '../process/results.ts';
import type { ResultPattern } from '../request/values.ts';
import type { StepResult } from './results.ts';

/** A step that has run, and whose output could not be searched. */
export type UnreadOutput = { step: string } & (
  | { kind: 'no-file' }
  /** Other steps wrote to it too, so a match could be any of theirs. */
  | { kind: 'shared'; path: string }
  | { kind: 'unreadable'; path: string; reason: string }
);

/** A shared file system answers slowly, but many requests at once. */
const FILES_AT_ONCE = 16;

/** Searches each step's `-o` file, and gives the step those results in place of any recorded under the same names. */
export async function addResultsFromFiles(
  steps: readonly StepResult[],
  patterns: ResultPattern[],
): Promise<UnreadOutput[]> {
  const names = patterns.map(({ name }) => name);
  const unread: UnreadOutput[] = [];
  const byFile = groupBy(steps, ({ last }) => last?.output);

  async function search({ name: step, last }: StepResult): Promise<Record<string, string> | undefined> {
    const path = last?.output;
    if (path === undefined || path === '/dev/null') unread.push({ step, kind: 'no-file' });
    else if (byFile.get(path)?.length !== 1) unread.push({ step, kind: 'shared', path });
    else
      return resultsInFile(path, patterns).catch((error) => {
        if (!isSystemError(error)) throw error;
        unread.push({ step, kind: 'unreadable', path, reason: reasonOf(error) });
        return undefined;
      });
    return undefined;
  }

  const queue = steps.values();
  await Promise.all(
    range(FILES_AT_ONCE).map(async () => {
      for (const step of queue) {
        step.resultNames = unique([...(step.resultNames ?? []), ...names]);
        if (step.last?.start === undefined) continue;
        const kept = Object.entries(step.last.results ?? {}).filter(([name]) => !names.includes(name));
        step.last.results = { ...Object.fromEntries(kept), ...(await search(step)) };
      }
    }),
  );
  return unread;
}

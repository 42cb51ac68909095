import { groupBy } from '../../base/lists.ts';
import { count, listed, printable } from '../../base/words.ts';
import { isDone, type StepResult } from '../../campaign/results.ts';
import type { UnreadOutput } from '../../campaign/results-from-files.ts';
import type { EngineEvent } from '../../engine/events.ts';
import { cellIn } from './columns.ts';

/**
 * Finds the `--result` patterns that matched in no step. A step that failed may never have come to its result, so a
 * pattern is in doubt only once a step has succeeded without it.
 */
export class UnmatchedPatterns {
  private readonly matched = new Set<string>();
  /** By result name, how many steps succeeded without a match. */
  private readonly missed = new Map<string, number>();

  hear(event: EngineEvent): void {
    if (event.type !== 'ended' || !event.step.options.result) return;
    const names = event.step.options.result.map(({ name }) => name);
    this.add(names, event.results, event.outcome.state === 'succeeded');
  }

  add(names: readonly string[], results: Record<string, string> | undefined, hasSucceeded: boolean): void {
    for (const name of names) {
      if (cellIn(results, name) !== undefined) this.matched.add(name);
      else if (hasSucceeded) this.missed.set(name, (this.missed.get(name) ?? 0) + 1);
    }
  }

  /** A warning for each pattern that is in doubt. */
  lines(): string[] {
    return [...this.missed].flatMap(([name, steps]) =>
      this.matched.has(name)
        ? []
        : `--result ${printable(name)} matched nothing in the output of ${count(steps, 'step')}. ` +
          `Check the pattern: costep report --result '${printable(name)}=REGEX' tries one on the -o files, and runs nothing again.`,
    );
  }
}

/** The warnings for a report. The steps in `unsearched` say nothing about a pattern. */
export function unmatchedPatterns(
  results: readonly StepResult[],
  unsearched?: ReadonlySet<string>,
): string[] {
  const patterns = new UnmatchedPatterns();
  for (const result of results) {
    const { name, resultPatterns, last } = result;
    if (resultPatterns && last)
      patterns.add(Object.keys(resultPatterns), last.results, isDone(result) && !unsearched?.has(name));
  }
  return patterns.lines();
}

/** One line for each reason why results could not be read from the `-o` files. */
export function describeUnread(unread: UnreadOutput[]): string[] {
  return [...groupBy(unread, ({ kind }) => kind).values()].map((alike) => {
    const steps = listed(alike.map(({ step }) => printable(step)));
    return `--result is empty for ${steps}: ${printable(whyUnread(alike[0] as UnreadOutput))}`;
  });
}

function whyUnread(unread: UnreadOutput): string {
  switch (unread.kind) {
    case 'no-file':
      return 'there is no -o file to read. A step without one has only the results whose patterns it ran with.';
    case 'shared':
      return `several steps wrote to one file, such as ${unread.path}. Put %x in its name, or give --result to costep run.`;
    case 'unreadable':
      return `cannot read ${unread.path}: ${unread.reason}.`;
  }
}

import type { RunRecord } from '../../src/record/read.ts';
import { parseJournal } from '../../src/record/replay.ts';

/** The runs of a journal with these lines. A step needs only its name. */
export function replay(lines: { steps?: { name: string }[] }[]): RunRecord[] {
  const keyed = lines.map((line) => ({
    ...line,
    steps: line.steps?.map((step) => ({ key: step.name, ...step })),
  }));
  return parseJournal(keyed.map((line) => JSON.stringify(line)).join('\n'), 'journal');
}

import { groupBy } from '../base/lists.ts';
import { number } from '../base/words.ts';

export type FindingCode =
  | 'serialised'
  | 'late-start'
  | 'wrong-host'
  | 'wrong-rank-count'
  | 'gpu-shared'
  | 'core-shared'
  | 'no-gpu'
  | 'wrong-worker';

export interface Finding {
  code: FindingCode;
  message: string;
  /** The names of the steps concerned. */
  steps: string[];
  /** It shows that costep's plan did not hold. */
  breaksPlan: boolean;
}

const MOST_OF_A_KIND = 10;

/** A finding that shows that the plan did not hold. */
export function breach(code: FindingCode, steps: string[], message: string): Finding {
  return { code, message, steps, breaksPlan: true };
}

/** One cause can affect a thousand steps. The first few of each kind stand for the rest. */
export function condensed(findings: Finding[]): Finding[] {
  return [...groupBy(findings, ({ code }) => code)].flatMap(([code, all]) => {
    const rest = all.splice(MOST_OF_A_KIND);
    if (rest.length === 0) return all;
    const steps = rest.flatMap((one) => one.steps);
    const breaksPlan = rest.some((one) => one.breaksPlan);
    return [...all, { code, message: `${number(rest.length)} more of this kind.`, steps, breaksPlan }];
  });
}

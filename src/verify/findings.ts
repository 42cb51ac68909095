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

/** One cause can affect a thousand steps. The first few of each kind stand for the rest. */
export function condensed(findings: Finding[]): Finding[] {
  return [...groupBy(findings, ({ code }) => code)].flatMap(([code, all]) => {
    const rest = all.splice(MOST_OF_A_KIND);
    if (rest.length === 0) return all;
    const message = `${number(rest.length)} more of this kind.`;
    return [
      ...all,
      {
        code,
        message,
        steps: rest.flatMap(({ steps }) => steps),
        breaksPlan: rest.some((one) => one.breaksPlan),
      },
    ];
  });
}

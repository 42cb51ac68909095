import type { StepResult } from '../campaign/results.ts';
import { names } from './resources.ts';

/** Why `costep logs` cannot show all of a step's output. */
export type LogGap =
  | 'last-lines'
  | 'last-lines-of-lost-file'
  | 'no-lines'
  | 'did-not-run'
  | 'left-out'
  | 'not-started'
  | 'no-file'
  | 'cut';

/** One line for all the steps that have this gap. */
export function describeLogGap(gap: LogGap, steps: StepResult[]): string {
  const [who, has] = [names(steps), steps.length > 1 ? 'have' : 'has'];
  switch (gap) {
    case 'last-lines':
      return `these are the last lines of ${who}; -o keeps all`;
    case 'last-lines-of-lost-file':
      return `these are the last lines of ${who}; the record has no more`;
    case 'no-lines':
      return `${who} ${has} no output file, and no lines in the record; -o keeps all`;
    case 'did-not-run':
      return `${who} did not run${steps.length > 1 ? '; costep report says why' : `: ${steps[0]?.outcome?.detail}`}`;
    case 'left-out':
      return `${who} did not run: ${steps.length > 1 ? 'they are' : 'it is'} left out, by --only, --skip or a cancel, or the run ended first`;
    case 'not-started':
      return `${who} ${has} not started`;
    case 'no-file':
      return `${who} ${has} no -o, so the output goes to the run's own, and the record gets the last lines at the end`;
    case 'cut':
      return `the run ended before ${who} did`;
  }
}

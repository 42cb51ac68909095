import type { StepResult } from '../campaign/results.ts';
import { names } from './resources.ts';

/** Why `costep logs` cannot show all of a step's output. */
export type LogGap = keyof ReturnType<typeof logGapWords>;

/** For each gap, one line on all these steps. */
export function logGapWords(steps: StepResult[]) {
  const who = names(steps);
  const [has, itIs] = steps.length > 1 ? ['have', 'they are'] : ['has', 'it is'];
  return {
    'last-lines': `these are the last lines of ${who}; -o keeps all`,
    'last-lines-of-lost-file': `these are the last lines of ${who}; the record has no more`,
    'no-lines': `${who} ${has} no output file, and no lines in the record; -o keeps all`,
    'did-not-run': `${who} did not run${steps.length > 1 ? '; costep report says why' : `: ${steps[0]?.outcome?.detail}`}`,
    'left-out': `${who} did not run: ${itIs} left out, by --only, --skip or a cancel, or the run ended first`,
    'not-started': `${who} ${has} not started`,
    'no-file': `${who} ${has} no -o, so the output goes to the run's own, and the record gets the last lines at the end`,
    cut: `the run ended before ${who} did`,
  };
}

import { groupBy, present } from '../../base/lists.ts';
import { count, duration, listed } from '../../base/words.ts';
import type { LastAttempt, StepResult } from '../../campaign/results.ts';
import { isPacked } from '../../placement/packed.ts';
import { efficiencyOf, LEAST_MEASURED_SECONDS, lastSecondsOf } from '../step-facts.ts';

/** A column with empty cells in steps that have ended, and why. */
export interface Gap {
  column: 'cpu_efficiency' | 'max_rss_mib';
  text: string;
}

export function gapsIn(rows: readonly StepResult[]): Gap[] {
  return present([
    gapOf(rows, 'cpu_efficiency', 'CPU', whyNoCpu),
    gapOf(rows, 'max_rss_mib', 'MEMORY', whyNoMemory),
  ]);
}

type Explain = (last: LastAttempt, row: StepResult) => string | undefined;

function gapOf(rows: readonly StepResult[], column: Gap['column'], title: string, why: Explain): Gap | false {
  const byReason = groupBy(rows, (row) => {
    if (!row.last || lastSecondsOf(row) === undefined) return undefined;
    return row.last.isDriver ? 'that only started srun or mpirun' : why(row.last, row);
  });
  byReason.delete(undefined);
  const parts = [...byReason].map(([reason, { length }]) => `for ${count(length, 'step')} ${reason}`);
  return parts.length > 0 && { column, text: `${title} is empty ${listed(parts, 9)}.` };
}

const TOO_SHORT = `that ran for under ${duration(LEAST_MEASURED_SECONDS)} (too short to measure)`;
const NOT_IN_SACCT = 'that sacct has no figure for (the site gathers none, or sacct did not answer)';

function whyNoCpu(last: LastAttempt, row: StepResult): string | undefined {
  if (efficiencyOf(row) !== undefined) return undefined;
  if ((lastSecondsOf(row) ?? 0) < LEAST_MEASURED_SECONDS) return TOO_SHORT;
  if (last.cpuSeconds !== undefined) return 'that claimed no CPUs';
  return last.launcher === 'srun' ? NOT_IN_SACCT : 'that left no figure (as when a rank is killed)';
}

function whyNoMemory(last: LastAttempt): string | undefined {
  if (last.maxRssMiB !== undefined) return undefined;
  if (last.jobId === undefined) return 'that ran without Slurm (the figure comes from sacct)';
  if (isPacked(last)) return "that ran packed (Slurm measures a worker's steps only together)";
  if (last.launcher !== 'srun') return 'that mpirun started (sacct has no step for its ranks)';
  return last.cpuSeconds === undefined
    ? NOT_IN_SACCT
    : 'that ended before Slurm took a sample (see sbatch --acctg-freq)';
}

import { claimInStepName, PROBE_NAME } from '../base/step-names.ts';
import { isPacked, isWorkerName, workerName } from '../placement/packed.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';
import type { Row } from '../slurm/sacct/row.ts';

/** munge refuses a node whose clock is further off. */
export const CLOCK_SKEW_SECONDS = 300;

/** Finds a run's steps among a job's rows in sacct. */
export class JobRows {
  private readonly byClaim = new Map<string, Row>();
  /** The rows with no claim in their name. */
  private readonly byNumber = new Map<string, Row>();

  constructor(rows: readonly Row[]) {
    for (const row of rows) {
      const claim = claimInStepName(row.name ?? '');
      if (claim) this.byClaim.set(claim, row);
      else this.byNumber.set(numberOf(row), row);
    }
  }

  /** The attempt's own row. A line of `costep srun` keeps srun's name, and is known by its number and its time. */
  of(attempt: RecordedAttempt, run: RunRecord): Row | undefined {
    if (isPacked(attempt)) return undefined;
    const named = this.byClaim.get(attempt.claim);
    if (named || run.series === undefined) return named;
    const row = this.byNumber.get(attempt.stepId ?? '');
    const begunAt = attempt.begunAt ?? attempt.launchedAt;
    return Math.abs((row?.start ?? begunAt) - begunAt) < CLOCK_SKEW_SECONDS ? row : undefined;
  }

  /** The row of the worker that a packed attempt ran in. */
  ofWorker(attempt: RecordedAttempt, run: RunRecord): Row | undefined {
    const row = isPacked(attempt) ? this.byNumber.get(attempt.stepId ?? '') : undefined;
    if (row?.name !== workerName(run.id)) return undefined;
    return row.isCutAtResize ? { ...row, end: undefined } : row;
  }
}

export function numberOf({ id }: { id: string }): string {
  return id.replace(/^.*\./, '');
}

/** A column of sacct's default width cuts the name to "costep-pr+". */
export function isProbe({ name = '' }: Row): boolean {
  return name.startsWith(PROBE_NAME.slice(0, 9));
}

export function isWorkerOf({ name = '' }: Row, runs: readonly RunRecord[]): boolean {
  return isWorkerName(name) && runs.some(({ id }) => name === workerName(id));
}

/** One of the names may have a domain. */
export function isSameHost(a: string, b: string): boolean {
  return a === b || a.startsWith(`${b}.`) || b.startsWith(`${a}.`);
}

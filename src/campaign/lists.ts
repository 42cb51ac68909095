import { expandNumbers } from '../base/lists.ts';
import type { RecordedStep } from '../record/entries.ts';
import { LOST_STEP } from '../record/read.ts';
import { keyIn } from './add-run.ts';
import type { RunSummary } from './attempts.ts';
import type { CampaignRecords } from './records.ts';
import type { StepList } from './results.ts';

/** The steps that a run had. `others` are the runs whose work counts for it. */
export function listOf(run: RunSummary, records: CampaignRecords, others: readonly RunSummary[]): StepList {
  const own = records.stepsOf(run);
  const whole = run.partial ? records.runWithList(run.list) : undefined;
  const listed = (whole ? records.stepsOf(whole) : own).filter(({ key }) => key !== LOST_STEP.key);
  const steps = run.series ? listed.map((step) => ({ ...step, key: keyIn(run, step) })) : listed;
  const isSameList = (other: RunSummary) => other === run || (other.shares && other.list === run.list);
  const live = (run.series ? [run] : others).filter(
    (other) => other.liveness !== 'gone' && isSameList(other),
  );
  const liveRuns = new Array<RunSummary | undefined>(steps.length);
  // Hundreds of jobs may have set out to run the same steps. They come newest first, so the oldest stays.
  for (const other of new Map(live.map((one) => [one.toRun, one])).values())
    for (const index of indexesToRun(other, steps))
      if (other.startedAt < (liveRuns[index]?.startedAt ?? Infinity)) liveRuns[index] = other;
  return {
    run,
    steps,
    hasAfter: !run.unlinked && (!run.partial || whole !== undefined),
    outdatedUntil: new Map(
      own.flatMap(({ key, outdatedUntil }) => (outdatedUntil ? [[key, outdatedUntil]] : [])),
    ),
    liveRuns,
  };
}

/** A streamed run has no list at its start. */
function indexesToRun({ toRun }: RunSummary, steps: readonly RecordedStep[]): number[] {
  if (toRun !== undefined) return expandNumbers(toRun);
  return steps.flatMap(({ kept, leftOut }, index) => (kept || leftOut ? [] : [index]));
}

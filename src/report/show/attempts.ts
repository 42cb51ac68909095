import { sum } from '../../base/lists.ts';
import { toThousandths } from '../../base/units.ts';
import { clipped, count, duration, printable } from '../../base/words.ts';
import { jobNameOf } from '../../campaign/results.ts';
import type { StepDetail } from '../../control/step-detail.ts';
import { mayGoOn } from '../../control/steps.ts';
import { columns, timestampInJson } from '../layout.ts';
import { hostList } from '../resources.ts';

const MOST_ROWS = 10;

/** Oldest first. One that its run left open has no time. */
export function attemptsOf({ attempts, at }: StepDetail) {
  return attempts.map(({ attempt: { begunAt, endedAt, outcome, stepId, shares }, run }) => {
    const isRunning = !outcome && mayGoOn(run);
    const end = isRunning ? at : endedAt;
    return {
      job: jobNameOf(run) ?? null,
      stepId: stepId ?? null,
      nodes: hostList(shares.map(({ host }) => host)),
      start: timestampInJson(begunAt),
      seconds: begunAt === undefined || end === undefined ? null : toThousandths(end - begunAt),
      state: outcome?.state ?? (isRunning ? 'running' : 'stopped'),
      code: outcome?.code ?? null,
      detail: outcome?.detail ?? null,
    };
  });
}

export function totalSecondsOf(detail: StepDetail): number {
  return sum(attemptsOf(detail), ({ seconds }) => seconds ?? 0);
}

export function attemptLines(detail: StepDetail): string[] {
  const rows = attemptsOf(detail).map(({ job, stepId, nodes, start, seconds, state, detail: why }, index) => [
    String(index + 1),
    job && stepId ? `${job}.${stepId}` : (job ?? ''),
    clipped(nodes, 30),
    start?.slice(0, 19) ?? '',
    seconds === null ? '' : duration(seconds),
    printable(why ? `${state}: ${why.split('\n')[0]}` : state),
  ]);
  if (rows.length === 0) return [];
  const table = columns([['ATTEMPT', 'JOB', 'NODES', 'START', 'TIME', 'STATE'], ...rows.slice(-MOST_ROWS)]);
  const total = `${count(rows.length, 'attempt')} took ${duration(totalSecondsOf(detail))} in all.`;
  return rows.length > 1 ? [...table, total] : table;
}

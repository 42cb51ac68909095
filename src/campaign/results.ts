import { foldHosts } from '../base/hostlist.ts';
import { groupBy, sum } from '../base/lists.ts';
import type { Outcome, State, Usage } from '../record/entries.ts';
import type { RecordedAttempt, RunRecord, StepRecord } from '../record/read.ts';

/** What became of one step over all the runs that had it. */
export interface StepResult {
  name: string;
  values?: Record<string, string>;
  state: State | 'running' | 'waiting';
  /** Absent while it has yet to end. */
  outcome?: Outcome;
  attempts: number;
  /** The attempt that gave it its state. */
  last?: LastAttempt;
}

export interface LastAttempt
  extends Usage,
    Pick<RecordedAttempt, 'claim' | 'launcher' | 'stepId' | 'output' | 'lastLines'> {
  jobId?: string;
  /** As squeue shows it: an array's task is 12_3. */
  job?: string;
  nodes: string;
  ranks: number;
  cpus: number;
  start?: number;
  end?: number;
}

/** What an older run may still supply: the attempt that succeeded, any state, or one that leaves work to do. */
type Wanted = 'attempt' | 'any' | 'unfinished' | 'nothing';

interface Joining extends StepResult {
  fingerprint: string;
  wanted: Wanted;
}

const NO_ATTEMPTS: RecordedAttempt[] = [];
const CUT_OFF: Outcome = { state: 'stopped', code: 0, cause: { kind: 'unrecorded' } };

/** Joins each step to its attempts in earlier runs. Runs must be added newest first. */
export class Campaign {
  /** Some run had a step that is not listed. */
  hasOthers = false;
  private readonly byIdentity = new Map<string, Joining>();
  private readonly listed: StepResult[][] = [];

  /** With `byIndex`, each task of an array that had work of its own gets its own results. */
  constructor(private readonly byIndex = false) {}

  /** In each run's own order, with an older run's further steps first. */
  get results(): StepResult[] {
    return this.listed.toReversed().flat();
  }

  /** `lists` gives the run's steps a result even where no newer run had them. Returns whether any of its attempts counted. */
  add(run: RunRecord, { lists, isGoing }: { lists: boolean; isGoing: boolean }): boolean {
    const byStep = groupBy(run.attempts, ({ step }) => step);
    const added: StepResult[] = [];
    let hasCounted = false;
    for (const [index, step] of run.steps.entries()) {
      const identity = this.identityOf(run, step);
      let result = this.byIdentity.get(identity);
      if (!result && lists) {
        const { name, values, fingerprint } = step;
        result = { name, values, fingerprint, state: 'not-started', attempts: 0, wanted: 'any' };
        this.byIdentity.set(identity, result);
        added.push(result);
      }
      this.hasOthers ||= !result;
      if (!result) continue;
      const attempts = byStep.get(index) ?? NO_ATTEMPTS;
      hasCounted ||= attempts.length > 0;
      result.attempts += sum(attempts, (attempt) => (hasRun(attempt) ? 1 : 0));
      join(result, run, step, attempts.at(-1), isGoing);
    }
    this.listed.push(added);
    return hasCounted;
  }

  /** Each line of `costep srun` is a step of its own, however often the script repeats it. */
  private identityOf({ id, series, array }: RunRecord, { key }: StepRecord): string {
    if (series) return `${key} ${id}`;
    return this.byIndex && array?.scope === 'task' ? `${key} ${array.index}` : key;
  }
}

/** It succeeded beyond doubt. */
export function isDone({ state, outcome }: Pick<StepResult, 'state' | 'outcome'>): boolean {
  return state === 'succeeded' && !outcome?.doubtful;
}

function join(
  result: Joining,
  run: RunRecord,
  step: StepRecord,
  last: RecordedAttempt | undefined,
  isGoing: boolean,
): void {
  if (step.fingerprint !== result.fingerprint) result.wanted = 'nothing';
  if (result.wanted === 'nothing') return;
  if (result.wanted === 'attempt') {
    if (!last) return;
    result.last = lastAttemptOf(last, run);
    result.wanted = 'nothing';
  } else if (step.leftOut) result.wanted = step.outdated ? 'unfinished' : result.wanted;
  else if (step.outcome || last || isGoing) settle(result, run, step, last, isGoing);
  else result.wanted = 'unfinished';
}

function settle(
  result: Joining,
  run: RunRecord,
  step: StepRecord,
  last: RecordedAttempt | undefined,
  isGoing: boolean,
): void {
  const outcome = step.outcome ?? (isGoing ? undefined : (last?.outcome ?? CUT_OFF));
  const isRunning = last?.begunAt !== undefined && !last.outcome;
  const state = outcome?.state ?? (isRunning ? 'running' : 'waiting');
  // A newer run meant to run it, so neither of these says any more where it stands.
  const isStale = result.wanted === 'unfinished' && (isDone({ state, outcome }) || state === 'skipped');
  result.wanted = step.kept && !isStale ? 'attempt' : 'nothing';
  if (isStale) return;
  result.state = state;
  result.outcome = outcome;
  result.last = last && lastAttemptOf(last, run);
}

function hasRun({ begunAt, outcome }: RecordedAttempt): boolean {
  return begunAt !== undefined || outcome !== undefined;
}

function lastAttemptOf(attempt: RecordedAttempt, { job, array }: RunRecord): LastAttempt {
  const { shares } = attempt;
  const ranks = sum(shares, (share) => share.ranks);
  return {
    claim: attempt.claim,
    launcher: attempt.launcher,
    jobId: job?.id,
    job: job && array?.id ? `${array.id}_${array.index}` : job?.id,
    stepId: attempt.stepId,
    nodes: shares.length === 1 ? (shares[0]?.host ?? '') : foldHosts(shares.map(({ host }) => host)),
    ranks,
    cpus: ranks * attempt.cpusPerRank,
    start: attempt.begunAt,
    end: attempt.endedAt,
    cpuSeconds: attempt.usage?.cpuSeconds,
    maxRssMiB: attempt.usage?.maxRssMiB,
    output: attempt.output,
    lastLines: attempt.outcome?.state === 'succeeded' ? undefined : attempt.lastLines,
  };
}

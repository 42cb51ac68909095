import { sum } from '../base/lists.ts';
import { isPacked } from '../placement/packed.ts';
import type {
  Ended,
  Header,
  Launched,
  Line,
  Outcome,
  RecordedCause,
  RecordedStep,
  RecordedWitness,
  Usage,
} from './entries.ts';
import { parseLines } from './lines.ts';
import { USUAL } from './short.ts';

export interface RecordedAttempt extends Omit<Launched, 'type'>, Pick<Ended, 'lastLines' | 'output'> {
  name: string;
  launchedAt: number;
  /** When the first rank was heard from, by costep's own clock. */
  begunAt?: number;
  /** When the last one was. */
  witnessedAt?: number;
  endedAt?: number;
  /** From when the steps that it comes after had ended, until it began. */
  waitedSeconds?: number;
  stepId?: string;
  /** Its output file, or with %t, %n or %N left in, one for each rank or node. */
  outputs?: string;
  ranks: RecordedWitness[];
  outcome?: Outcome;
  usage?: Usage;
}

export interface StepRecord extends RecordedStep {
  /** Absent while the step has yet to end for good. */
  outcome?: Outcome;
  waiting?: { since: number; reason: string; cause?: RecordedCause };
}

export interface RunRecord extends Omit<Header, 'type' | 'steps'> {
  id: string;
  startedAt: number;
  finishedAt?: number;
  /** The time of its last line. */
  lastAt: number;
  /** The folder that it was read from. */
  folder?: string;
  steps: StepRecord[];
  /** In the order of their launch. Those that Slurm turned away are left out. */
  attempts: RecordedAttempt[];
}

type LineOf<Type> = Extract<Line, { type: Type }>;

const DONE_EARLIER: Outcome = { state: 'succeeded', code: 0 };

/** The runs in a journal, oldest first. A line torn by a crash or a full disk is passed over. */
export function parseJournal(text: string, file: string): RunRecord[] {
  return replay(parseLines(text.split('\n'), file));
}

/** `onStray` hears of each line whose run has no header. */
export function replay(lines: Iterable<Line>, onStray?: (line: Line) => void): RunRecord[] {
  const replays = new Map<string, Replay>();
  for (const line of lines) {
    if (line.type === 'run') replays.set(line.run, new Replay(line));
    else if (replays.has(line.run)) replays.get(line.run)?.add(line);
    else onStray?.(line);
  }
  return [...replays.values()].map((one) => one.record());
}

class Replay {
  private readonly run: RunRecord;
  private readonly attempts = new Map<string | undefined, RecordedAttempt>();

  constructor({ type: _, run: id, at, steps, ...header }: LineOf<'run'>) {
    this.run = { ...header, id, startedAt: at, lastAt: at, attempts: [], steps: [] };
    this.addSteps(steps);
  }

  record(): RunRecord {
    return { ...this.run, attempts: [...this.attempts.values()] };
  }

  add(line: Line): void {
    if (line.type === 'usage') this.addUsage(line.used);
    else this.addEvent(line);
  }

  private addUsage(used: Record<string, Usage>): void {
    for (const attempt of this.attempts.values()) attempt.usage = used?.[attempt.claim];
  }

  private addEvent(line: Line): void {
    this.run.lastAt = line.at;
    const step = 'step' in line ? this.run.steps[line.step] : undefined;
    const attempt = 'claim' in line ? this.attempts.get(line.claim) : undefined;
    if (step) updateStep(step, line);
    if (attempt) updateAttempt(attempt, line);
    if (line.type === 'added') this.addSteps(line.steps);
    if (line.type === 'launched') this.attempts.set(line.claim, attemptOf(line, step?.name ?? ''));
    if (line.type === 'refused') this.attempts.delete(line.claim);
    if (line.type === 'finished') this.run.finishedAt = line.at;
    const begun = line.type === 'begun' ? this.run.steps[attempt?.step ?? -1] : undefined;
    if (begun?.waiting) begun.waiting = undefined;
  }

  private addSteps(steps: StepRecord[]): void {
    for (const step of steps) {
      step.outcome = step.kept && DONE_EARLIER;
      this.run.steps.push(step);
    }
  }
}

function updateStep(step: StepRecord, line: Line): void {
  if (line.type === 'waiting')
    step.waiting = { since: step.waiting?.since ?? line.at, reason: line.reason, cause: line.cause };
  if (line.type === 'read') step.files = line.files;
  if (line.type !== 'ended' || line.retried) return;
  step.outcome = line.outcome;
  if (step.waiting) step.waiting = undefined;
}

function attemptOf(line: LineOf<'launched'>, name: string): RecordedAttempt {
  return {
    name,
    step: line.step,
    claim: line.claim,
    due: line.due ?? line.at,
    launchedAt: line.at,
    launcher: line.launcher,
    hosts: line.hosts,
    shares: line.shares,
    hold: line.hold ?? USUAL.hold,
    cpusPerRank: line.cpusPerRank ?? USUAL.cpusPerRank,
    gpusPerRank: line.gpusPerRank ?? USUAL.gpusPerRank,
    sharesCpus: line.sharesCpus ?? USUAL.sharesCpus,
    ownMapping: line.ownMapping,
    witnessed: line.witnessed ?? USUAL.witnessed,
    ranks: [],
  };
}

function updateAttempt(attempt: RecordedAttempt, line: Line): void {
  switch (line.type) {
    case 'begun':
      attempt.begunAt = line.at;
      attempt.stepId = line.stepId;
      attempt.waitedSeconds = line.waited;
      attempt.output = attempt.outputs = line.output;
      break;
    case 'witnessed':
      attempt.ranks = line.ranks;
      // A worker reports its witness late.
      if (!isPacked(attempt) && line.ranks.length === sum(attempt.shares, ({ ranks }) => ranks))
        attempt.witnessedAt = line.at;
      break;
    case 'ended':
      attempt.endedAt = line.at;
      attempt.outcome = line.outcome;
      attempt.lastLines = line.lastLines;
      attempt.ranks = line.ranks ?? attempt.ranks;
      attempt.output = line.output ?? attempt.output;
      break;
  }
}

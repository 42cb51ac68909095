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

export interface RecordedAttempt
  extends Omit<Launched, 'type'>,
    Pick<Ended, 'lastLines' | 'output' | 'results' | 'retried'> {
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
  endedAt?: number;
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
  file?: string;
  /** A byte of the file at or shortly before its first line. */
  offset?: number;
  /** A line of it may be lost, so it may have started any of its steps. */
  isDamaged?: true;
  steps: StepRecord[];
  /** In the order of their launch. Those that Slurm turned away are left out. */
  attempts: RecordedAttempt[];
  /** Those that had begun when they were put back into the queue, as when their worker was lost. */
  interrupted: RecordedAttempt[];
}

type LineOf<Type> = Extract<Line, { type: Type }>;

export const DONE_EARLIER: Outcome = { state: 'succeeded', code: 0 };
/** One object stands for most of a large run's ends. */
const SUCCESS: Outcome = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
const NO_RANKS: RecordedWitness[] = [];
/** Holds the index of a step whose `added` line is lost. */
export const LOST_STEP: RecordedStep = { name: '(unknown)', key: '', fingerprint: '' };

/** The runs in a journal, oldest first. A line torn by a crash or a full disk is passed over. */
export function parseJournal(text: string, file: string): RunRecord[] {
  return replay(parseLines(text.split('\n'), file));
}

export function replay(lines: Iterable<Line>): RunRecord[] {
  const replays = new Replays();
  for (const line of lines) replays.add(line);
  return replays.records();
}

/** Puts a journal's lines together into its runs. */
export class Replays {
  private readonly replays = new Map<string, Replay>();

  /** Returns whether the line's run has a header. */
  add(line: Line, offset?: number): boolean {
    if (line.type === 'run') this.replays.set(line.run, new Replay(line, offset));
    else this.replays.get(line.run)?.add(line);
    return this.replays.has(line.run);
  }

  /** Any run that has not finished may have written the line that cannot be read. */
  noteDamage(): void {
    for (const { run } of this.replays.values()) if (run.finishedAt === undefined) run.isDamaged = true;
  }

  noteLostSteps(): void {
    for (const one of this.replays.values()) one.soundSteps ??= one.run.steps.length;
  }

  /** Oldest first. */
  records(): RunRecord[] {
    return [...this.replays.values()].map((one) => one.record());
  }
}

class Replay {
  readonly run: RunRecord;
  /** How many steps it had when a line was lost that may have added more. */
  soundSteps?: number;
  private readonly attempts = new Map<string | undefined, RecordedAttempt>();
  private readonly stepsInHeader: number;
  /** An `added` line with no `from` takes the next indexes, which are wrong once an earlier one is lost. */
  private hasImpliedIndexes = false;
  private hasUnknownIndex = false;

  constructor({ type: _, run: id, at, steps, ...header }: LineOf<'run'>, offset?: number) {
    this.run = { ...header, id, offset, startedAt: at, lastAt: at, attempts: [], interrupted: [], steps: [] };
    this.stepsInHeader = steps.length;
    this.addSteps(steps);
  }

  record(): RunRecord {
    const { run } = this;
    run.attempts = [...this.attempts.values()];
    const sound = this.soundSteps ?? (this.hasUnknownIndex ? this.stepsInHeader : Infinity);
    if (!this.hasImpliedIndexes || sound >= run.steps.length) return run;
    for (const step of run.steps.slice(sound)) step.outcome = step.kept && DONE_EARLIER;
    const isSound = ({ step }: RecordedAttempt) => step < sound;
    [run.attempts, run.interrupted] = [run.attempts.filter(isSound), run.interrupted.filter(isSound)];
    run.isDamaged = true;
    return run;
  }

  add(line: Line): void {
    if (line.type === 'ended' && isPlainSuccess(line.outcome)) line.outcome = SUCCESS;
    if (line.type === 'usage') this.addUsage(line.used);
    else this.addEvent(line);
  }

  private addUsage(used: Record<string, Usage>): void {
    for (const attempt of this.attempts.values())
      if (used?.[attempt.claim]) attempt.usage = { ...attempt.usage, ...used[attempt.claim] };
  }

  private addEvent(line: Line): void {
    this.run.lastAt = line.at;
    const step = 'step' in line ? this.run.steps[line.step] : undefined;
    const attempt = 'claim' in line ? this.attempts.get(line.claim) : undefined;
    if (step) updateStep(step, line);
    else if ('step' in line) this.hasUnknownIndex = true;
    if (attempt) updateAttempt(attempt, line);
    if (line.type === 'added') this.addLater(line);
    if (line.type === 'launched') this.attempts.set(line.claim, attemptOf(line, step?.name ?? ''));
    if (line.type === 'refused') this.attempts.delete(line.claim);
    if (line.type === 'refused' && attempt?.begunAt !== undefined) this.run.interrupted.push(attempt);
    if (line.type === 'finished') this.run.finishedAt = line.at;
    const begun = line.type === 'begun' ? this.run.steps[attempt?.step ?? -1] : undefined;
    if (begun?.waiting) begun.waiting = undefined;
  }

  private addLater({ from, steps }: LineOf<'added'>): void {
    this.hasImpliedIndexes ||= from === undefined;
    while (this.run.steps.length < (from ?? 0)) this.run.steps.push({ ...LOST_STEP });
    if (this.run.steps.length === (from ?? this.run.steps.length)) this.addSteps(steps);
  }

  private addSteps(steps: StepRecord[]): void {
    for (const step of steps) {
      step.outcome = step.kept && DONE_EARLIER;
      this.run.steps.push(step);
    }
  }
}

function isPlainSuccess({ state, cause, detail, doubtful }: Outcome): boolean {
  return state === 'succeeded' && cause?.kind === 'completed' && !detail && !doubtful;
}

function updateStep(step: StepRecord, line: Line): void {
  if (line.type === 'waiting')
    step.waiting = { since: step.waiting?.since ?? line.at, reason: line.reason, cause: line.cause };
  if (line.type === 'read') step.files = line.files;
  if (line.type !== 'ended' || line.retried) return;
  step.outcome = line.outcome;
  step.endedAt = line.at;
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
    follows: line.follows,
    asked: line.asked,
    ranks: NO_RANKS,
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
      attempt.retried = line.retried;
      attempt.results = line.results;
      attempt.usage = line.usage;
      attempt.lastLines = line.lastLines;
      attempt.ranks = line.ranks ?? attempt.ranks;
      attempt.output = line.output ?? attempt.output;
      break;
  }
}

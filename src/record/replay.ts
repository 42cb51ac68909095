import { sum } from '../base/lists.ts';
import { isPacked } from '../placement/packed.ts';
import type { FileStamp, Line, Outcome, RecordedWitness } from './entries.ts';
import { isTorn, parseJournalLine } from './lines.ts';
import {
  DONE_EARLIER,
  LOST_STEP,
  type RecordedAttempt,
  type RunRecord,
  type StepRecord,
  withFound,
} from './read.ts';
import { Upgrade } from './upgrade.ts';

type LineOf<Type> = Extract<Line, { type: Type }>;

/** One object stands for most of a large run's ends. */
const SUCCESS: Outcome = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
const NO_RANKS: RecordedWitness[] = [];

/** The runs in a journal's text, oldest first. */
export function parseJournal(text: string, file: string): RunRecord[] {
  const replays = new Replays(file);
  for (const line of text.split('\n')) replays.add(line);
  return replays.records();
}

/** Puts a journal's lines together into its runs. A line torn by a crash or a full disk is passed over. */
export class Replays {
  /** The numbers of the lines that are neither whole nor torn. */
  readonly damaged: number[] = [];
  /** The time of the last line of a run whose header is lost. */
  lostRunAt?: number;
  private readonly replays = new Map<string, Replay>();
  private readonly skipped: string[];
  private lineNumber = 0;

  /** Lines of the types in `skip` are not parsed, which is most of the work for a large run. */
  constructor(
    private readonly file: string,
    skip: readonly Line['type'][] = [],
  ) {
    this.skipped = skip.map((type) => `{"type":"${type}"`);
  }

  /** `offset` is a byte of the file at or shortly before the line. */
  add(text: string, offset?: number): void {
    this.lineNumber++;
    if (!text || this.skipped.some((opening) => text.startsWith(opening))) return;
    const line = parseJournalLine(text, this.file);
    const replay = line && this.replays.get(line.run);
    if (!line) this.noteUnreadable(text);
    else if (line.type === 'run') this.replays.set(line.run, new Replay(line, offset));
    else if (replay) replay.add(line);
    else if (line.type !== 'usage') this.lostRunAt = line.at;
  }

  /** Oldest first. */
  records(): RunRecord[] {
    return [...this.replays.values()].map((one) => one.record());
  }

  private noteUnreadable(text: string): void {
    for (const { upgrade } of this.replays.values()) upgrade?.noteUnreadable(text);
    if (isTorn(text)) return;
    this.damaged.push(this.lineNumber);
    // Any run that has not finished may have written it.
    for (const { run } of this.replays.values()) if (run.finishedAt === undefined) run.isDamaged = true;
  }
}

class Replay {
  readonly run: RunRecord;
  readonly upgrade?: Upgrade;
  private readonly attempts = new Map<string | undefined, RecordedAttempt>();
  /** By `stampName`. */
  private readonly hashes = new Map<string, string | undefined>();

  constructor(line: LineOf<'run'>, offset?: number) {
    if (line.format === 1) this.upgrade = new Upgrade(line);
    const { type: _, run: id, at, steps, ...header } = line;
    const lists = { steps: [], attempts: [], interrupted: [], changes: [], descriptions: [] };
    this.run = { ...header, ...lists, id, offset, startedAt: at, lastAt: at };
    this.addSteps(0, steps);
  }

  record(): RunRecord {
    const { run, hashes } = this;
    run.attempts = [...this.attempts.values()];
    for (const { inputs } of hashes.size > 0 ? run.attempts : [])
      for (const [path, stamp] of Object.entries({ ...inputs?.reads, ...inputs?.programs, ...inputs?.files }))
        if (stamp) stamp[2] ??= hashes.get(stampName(path, stamp));
    this.upgrade?.finish(run);
    return run;
  }

  add(line: Line): void {
    this.upgrade?.apply(line);
    if (line.type === 'hashed') this.hashes.set(stampName(line.path, line.stamp), line.stamp[2]);
    else if (line.type === 'described') this.run.descriptions.push(line.steps);
    else if (line.type === 'amended' || line.type === 'emptied') this.run.changes.push(line);
    else if (line.type === 'usage') this.addUsage(line);
    else this.addEvent(line);
  }

  private addUsage({ used }: LineOf<'usage'>): void {
    for (const attempt of this.attempts.values())
      if (used?.[attempt.claim]) attempt.usage = { ...attempt.usage, ...used[attempt.claim] };
  }

  private addEvent(line: Line): void {
    const { run, attempts } = this;
    run.lastAt = line.at;
    if (line.type === 'ended' && isPlainSuccess(line.outcome)) line.outcome = SUCCESS;
    const attempt = 'claim' in line ? attempts.get(line.claim) : undefined;
    const step = run.steps['step' in line ? line.step : (attempt?.step ?? -1)];
    if (step) updateStep(step, line);
    if (attempt) updateAttempt(attempt, line);
    if (line.type === 'added') this.addSteps(line.from, line.steps);
    if (line.type === 'launched') attempts.set(line.claim, attemptOf(line, step?.name));
    if (line.type === 'finished') run.finishedAt = line.at;
    if (line.type !== 'refused' || !attempt) return;
    attempts.delete(line.claim);
    if (attempt.begunAt !== undefined || attempt.hasPrepared) run.interrupted.push(attempt);
  }

  private addSteps(from: number, added: StepRecord[]): void {
    const { steps } = this.run;
    while (steps.length < from) steps.push({ ...LOST_STEP });
    for (const step of steps.length === from ? added : []) {
      step.outcome = step.kept && DONE_EARLIER;
      steps.push(step);
    }
  }
}

function stampName(path: string, [bytes, time]: FileStamp): string {
  return `${bytes} ${time} ${path}`;
}

function isPlainSuccess({ state, cause, detail }: Outcome): boolean {
  return state === 'succeeded' && cause?.kind === 'completed' && !detail;
}

function attemptOf(line: LineOf<'launched'>, name = ''): RecordedAttempt {
  if (line.follows === undefined) line.follows = '';
  return Object.assign(line, { name, launchedAt: line.at, ranks: NO_RANKS });
}

function updateStep(step: StepRecord, line: Line): void {
  const hasEnded = line.type === 'ended' && !line.retried;
  if (hasEnded) {
    step.outcome = line.outcome;
    step.endedAt = line.at;
  }
  if (line.type === 'waiting')
    step.waiting = { since: step.waiting?.since ?? line.at, reason: line.reason, cause: line.cause };
  else if (step.waiting && (hasEnded || line.type === 'begun')) step.waiting = undefined;
}

function updateAttempt(attempt: RecordedAttempt, line: Line): void {
  switch (line.type) {
    case 'begun':
      attempt.begunAt = line.at;
      attempt.stepId = line.stepId;
      attempt.waitedSeconds = line.waited;
      attempt.output = attempt.outputPattern = line.output;
      break;
    case 'written':
      attempt.written = line.written;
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
      if (line.inputs) attempt.inputs = line.inputs;
      attempt.outputs = withFound(attempt.outputs, line.found);
      if (line.written) attempt.written = line.written;
      if (line.startedOver) attempt.earlierSeconds = undefined;
      break;
  }
}

import { dirname } from 'node:path';
import { sum } from '../base/lists.ts';
import { isPacked } from '../placement/packed.ts';
import type { DescriptionRow } from './descriptions.ts';
import type {
  Amendment,
  Ended,
  FileStamp,
  Header,
  Inputs,
  Launched,
  Line,
  Outcome,
  Outputs,
  RecordedCause,
  RecordedStep,
  RecordedWitness,
  Usage,
} from './entries.ts';
import { parseLines } from './lines.ts';
import { USUAL } from './short.ts';
import { Upgrade } from './upgrade.ts';

export interface RecordedAttempt
  extends Omit<Launched, 'type'>,
    Pick<Ended, 'lastLines' | 'output' | 'results' | 'retried' | 'written'> {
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
  outputPattern?: string;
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
  /** Those that had begun when they were put back into the queue, as when their worker was lost, or had changed files. */
  interrupted: RecordedAttempt[];
  amended?: { at: number; steps: Amendment[] }[];
  emptied?: { at: number; logs: string[] }[];
  descriptions?: DescriptionRow[][];
}

type LineOf<Type> = Extract<Line, { type: Type }>;

export const DONE_EARLIER: Outcome = { state: 'succeeded', code: 0 };
/** One object stands for most of a large run's ends. */
const SUCCESS: Outcome = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
const NO_RANKS: RecordedWitness[] = [];
/** Holds the index of a step whose `added` line is lost. */
export const LOST_STEP: RecordedStep = { name: '(unknown)', key: '', fingerprint: '' } as RecordedStep;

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
    if (line.type === 'run') {
      const upgrade = Upgrade.of(line);
      this.replays.set(line.run, new Replay(line, offset, upgrade));
      return true;
    }
    const replay = this.replays.get(line.run);
    replay?.add(line);
    return replay !== undefined;
  }

  /** Any run that has not finished may have written the line that cannot be read. */
  noteDamage(): void {
    for (const { run } of this.replays.values()) if (run.finishedAt === undefined) run.isDamaged = true;
  }

  noteLostSteps(): void {
    for (const one of this.replays.values()) one.upgrade?.noteLostSteps();
  }

  /** Oldest first. */
  records(): RunRecord[] {
    return [...this.replays.values()].map((one) => one.record());
  }
}

class Replay {
  readonly run: RunRecord;
  private readonly attempts = new Map<string | undefined, RecordedAttempt>();
  private readonly hashed = new Map<string, FileStamp>();

  constructor(
    { type: _, run: id, at, steps, ...header }: LineOf<'run'>,
    offset?: number,
    readonly upgrade?: Upgrade,
  ) {
    this.run = { ...header, id, offset, startedAt: at, lastAt: at, attempts: [], interrupted: [], steps: [] };
    this.addSteps(steps);
  }

  record(): RunRecord {
    const { run } = this;
    run.attempts = [...this.attempts.values()];
    for (const { inputs } of this.hashed.size > 0 ? run.attempts : []) if (inputs) this.addHashes(inputs);
    this.upgrade?.finish(run);
    return run;
  }

  add(line: Line): void {
    const { run } = this;
    this.upgrade?.apply(line);
    if (line.type === 'ended' && isPlainSuccess(line.outcome)) line.outcome = SUCCESS;
    if (line.type === 'usage') this.addUsage(line.used);
    else if (line.type === 'hashed') this.hashed.set(stampName(line.path, line.stamp), line.stamp);
    else if (line.type === 'described') run.descriptions = withItem(run.descriptions, line.steps);
    else if (line.type === 'amended') run.amended = withItem(run.amended, line);
    else if (line.type === 'emptied') run.emptied = withItem(run.emptied, line);
    else this.addEvent(line);
  }

  private addHashes({ reads, programs, files }: Inputs): void {
    for (const [path, stamp] of Object.entries({ ...reads, ...programs, ...files }))
      if (stamp) stamp[2] ??= this.hashed.get(stampName(path, stamp))?.[2];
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
    if (attempt) updateAttempt(attempt, line);
    if (line.type === 'added') this.addLater(line);
    if (line.type === 'launched') this.attempts.set(line.claim, attemptOf(line, step?.name ?? ''));
    if (line.type === 'refused') this.attempts.delete(line.claim);
    if (line.type === 'refused' && attempt && (attempt.begunAt !== undefined || attempt.hasPrepared))
      this.run.interrupted.push(attempt);
    if (line.type === 'finished') this.run.finishedAt = line.at;
    const begun = line.type === 'begun' ? this.run.steps[attempt?.step ?? -1] : undefined;
    if (begun?.waiting) begun.waiting = undefined;
  }

  private addLater({ from, steps }: LineOf<'added'>): void {
    while (this.run.steps.length < from) this.run.steps.push({ ...LOST_STEP });
    if (this.run.steps.length === from) this.addSteps(steps);
  }

  private addSteps(steps: StepRecord[]): void {
    for (const step of steps) {
      step.outcome = step.kept && DONE_EARLIER;
      this.run.steps.push(step);
    }
  }
}

/** Tells a run where its record lies. If it was moved with the run's folder, so were the output files. */
export function locate(run: RunRecord, file: string): RunRecord {
  const { cwd, recordedIn } = run;
  [run.file, run.folder] = [file, dirname(file)];
  if (!cwd || !recordedIn || !run.folder.endsWith(`/${recordedIn}`)) return run;
  const present = run.folder.slice(0, -recordedIn.length - 1);
  if (present === cwd) return run;
  const moved = (path?: string) => (path?.startsWith(`${cwd}/`) ? present + path.slice(cwd.length) : path);
  for (const attempt of [...run.attempts, ...run.interrupted])
    [attempt.output, attempt.outputPattern] = [moved(attempt.output), moved(attempt.outputPattern)];
  [run.firstCwd, run.cwd] = [run.firstCwd ?? cwd, present];
  return run;
}

/** Once an attempt has ended, the names that it made in its folder are known. */
export function withFound(outputs: Outputs | undefined, found?: string[]): Outputs | undefined {
  return found ? { ...outputs, before: undefined, found } : outputs;
}

function withItem<T>(items: T[] = [], item: T): T[] {
  items.push(item);
  return items;
}

function stampName(path: string, [bytes, time]: FileStamp): string {
  return `${bytes} ${time} ${path}`;
}

function isPlainSuccess({ state, cause, detail }: Outcome): boolean {
  return state === 'succeeded' && cause?.kind === 'completed' && !detail;
}

function updateStep(step: StepRecord, line: Line): void {
  if (line.type === 'waiting')
    step.waiting = { since: step.waiting?.since ?? line.at, reason: line.reason, cause: line.cause };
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
    follows: line.follows === undefined ? '' : line.follows,
    inputs: line.inputs,
    outputs: line.outputs,
    earlierSeconds: line.earlierSeconds,
    hasPrepared: line.hasPrepared,
    lag: line.lag,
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

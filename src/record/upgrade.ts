// Turns a run of format 1 into one of the present format as it is read. No other code knows of format 1. What it did
// not note is marked as not known, which counts as unchanged.

import { DIGEST_LENGTH } from '../base/digest.ts';
import { groupBy } from '../base/lists.ts';
import { type FileStamp, type Inputs, type Line, NOT_NOTED, type RecordedStep } from './entries.ts';
import type { RecordedAttempt, RunRecord } from './read.ts';

type FormerFiles = Record<string, { bytes: number; modified: string; hash?: string } | null>;
type FormerLine = Line | { type: 'read'; step: number; files: FormerFiles };

interface FormerStep extends RecordedStep {
  files?: FormerFiles;
  /** Of `--reads-env` and of the command alike. Only the former made a step run again. */
  variables?: Record<string, string>;
  /** Either says that its success no longer stood. */
  outdated?: true;
  replaces?: string;
  appends?: true;
  continues?: true;
}

const ADDS_NO_STEPS = /^.{0,2}"type":"(launched|begun|witnessed|ended|waiting|read|refused)"(?!.*"steps":)/;

export class Upgrade {
  private readonly steps: FormerStep[] = [];
  /** The first releases gave `added` lines no index, so those after a lost one are misnumbered. */
  private hasImpliedIndexes = false;
  private soundSteps?: number;
  private hasUnknownIndex = false;

  /** Changes the header in place. */
  constructor(private readonly header: Extract<Line, { type: 'run' }>) {
    // The first releases noted neither a hash of their steps nor what each came after.
    if (header.list === undefined) header.unlinked = true;
    this.addSteps(header.steps, 0);
  }

  /** Changes the line in place. */
  apply(line: FormerLine): void {
    const step = 'step' in line ? this.steps[line.step] : undefined;
    if ('step' in line && !step) this.hasUnknownIndex = true;
    if (line.type === 'read' && step) step.files = line.files;
    if (line.type === 'launched' && this.header.unlinked) line.follows = null;
    if (line.type === 'ended' && line.outcome.doubtful)
      line.outcome = { ...line.outcome, state: 'stopped', cause: { kind: 'saved-work', code: 0 } };
    if (line.type !== 'added') return;
    this.hasImpliedIndexes ||= line.from === undefined;
    line.from ??= this.steps.length;
    this.addSteps(line.steps, line.from);
  }

  noteUnreadable(text: string): void {
    if (!ADDS_NO_STEPS.test(text)) this.soundSteps ??= this.steps.length;
  }

  finish(run: RunRecord): void {
    const attempts = [...run.attempts, ...run.interrupted];
    const byPattern = groupBy(attempts, ({ outputPattern, output }) => outputPattern ?? output);
    for (const [pattern, writers] of byPattern) {
      const isLog = writers.some(({ step }) => step !== writers[0]?.step);
      for (const attempt of writers) addFiles(attempt, this.steps[attempt.step], pattern, isLog);
    }
    const sound = this.soundSteps ?? (this.hasUnknownIndex ? this.header.steps.length : Infinity);
    if (!this.hasImpliedIndexes || sound >= run.steps.length) return;
    for (const step of run.steps.slice(sound)) if (!step.kept) step.outcome = undefined;
    const isSound = ({ step }: RecordedAttempt) => step < sound;
    [run.attempts, run.interrupted] = [run.attempts.filter(isSound), run.interrupted.filter(isSound)];
    run.isDamaged = true;
  }

  private addSteps(steps: FormerStep[], from: number): void {
    for (const [index, step] of steps.entries()) {
      this.steps[from + index] = step;
      if (step.outdated || step.replaces) step.outdatedUntil = this.header.at;
      if (this.header.unlinked && step.rerunIn !== undefined) step.rerun = true;
    }
  }
}

function addFiles(
  attempt: RecordedAttempt,
  step: FormerStep | undefined,
  pattern: string | undefined,
  isLog: boolean,
): void {
  if (pattern && !pattern.startsWith('/dev/'))
    attempt.outputs = isLog || step?.appends ? { logs: [pattern] } : { streams: [pattern] };
  if (step?.continues) attempt.earlierSeconds = 0;
  attempt.inputs = step?.files || step?.variables ? statedInputs(step) : NOT_NOTED;
}

function statedInputs({ files, variables }: FormerStep): Inputs {
  const stamps = Object.entries(files ?? {}).map(([path, file]): [string, FileStamp | null] => [
    path,
    file && [file.bytes, Math.floor(Number(file.modified) / 1e6), file.hash?.slice(0, DIGEST_LENGTH)],
  ]);
  return { reads: files && Object.fromEntries(stamps), readsEnv: variables, isPartial: true };
}

// A run as it is read from its journal.
import type { DescriptionRow } from './descriptions.ts';
import type {
  Ended,
  Header,
  Launched,
  Line,
  Outcome,
  Outputs,
  RecordedCause,
  RecordedStep,
  RecordedWitness,
} from './entries.ts';

export interface RecordedAttempt
  extends Omit<Launched, 'type'>,
    Pick<Ended, 'lastLines' | 'output' | 'results' | 'retried' | 'usage' | 'written'> {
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
  /** What it did to the results of earlier runs. */
  changes: Extract<Line, { type: 'amended' | 'emptied' }>[];
  descriptions: DescriptionRow[][];
}

export const DONE_EARLIER: Outcome = { state: 'succeeded', code: 0 };
/** Holds the index of a step whose `added` line is lost. */
export const LOST_STEP = { name: '(unknown)', key: '', fingerprint: '' } as RecordedStep;

/** Once an attempt has ended, the names that it made in its folder are known. */
export function withFound(outputs: Outputs | undefined, found?: string[]): Outputs | undefined {
  return found ? { ...outputs, before: undefined, found } : outputs;
}

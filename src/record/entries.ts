import type { Witness } from '../launchers/reports.ts';
import type { Hold, Share } from '../placement/shape.ts';

/**
 * The journal's format. Records of every released format must stay readable: add keys and entry types
 * freely, and for any other change raise this number, migrate in `read.ts`, and keep the old fixture.
 */
export const FORMAT = 1;

export type State = 'succeeded' | 'failed' | 'timed-out' | 'stalled' | 'stopped' | 'skipped' | 'not-started';

export interface Outcome {
  state: State;
  code: number;
  /** In words for the user: "rank 3 on n02 exited with code 3". */
  detail?: string;
}

export interface RecordedStep {
  name: string;
  /** Says which step of a later run this is. */
  key: string;
  /** Says whether that step has changed. */
  fingerprint: string;
  /** It succeeded in an earlier run, and was not run again. */
  kept?: true;
}

export interface Header {
  type: 'run';
  format: number;
  costep: string;
  host: string;
  /** The process, as `identify` names it. */
  process: string;
  job?: { id: string; cluster: string; restarts: number };
  steps: RecordedStep[];
}

export interface Launched {
  type: 'launched';
  step: number;
  claim: string;
  /** When costep had room for it. Slurm may have turned it away since. */
  due: number;
  launcher: string;
  hold: Hold;
  /** One a rank, as a host list. */
  hosts: string;
  shares: Share[];
  cpusPerRank: number;
  /** 0 when the ranks of a node share their GPUs by request. */
  gpusPerRank: number;
  sharesCpus: boolean;
  witnessed: boolean;
}

/** One line of the journal, less the `run` and `at` that every line has. */
export type Entry =
  | Header
  | Launched
  | { type: 'waiting'; step: number; reason: string }
  | { type: 'begun'; claim: string; stepId?: string }
  | { type: 'witnessed'; claim: string; ranks: Witness[] }
  | { type: 'refused'; claim: string; reason: string }
  | { type: 'ended'; step: number; claim?: string; outcome: Outcome; retried?: true }
  | { type: 'finished'; code: number };

export type Line = Entry & { run: string; at: number };

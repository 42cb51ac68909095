import type { GpuUsage, Witness } from '../engine/ports.ts';
import type { Hold, Share } from '../placement/shape.ts';

/**
 * The journal's format. Records of every released format must stay readable: add keys and entry types
 * freely, and for any other change raise this number, migrate in `read.ts`, and keep the old fixture.
 */
export const FORMAT = 1;

export type State = 'succeeded' | 'failed' | 'timed-out' | 'stalled' | 'stopped' | 'skipped' | 'not-started';

/** A tagged value of the engine's. A later release may write kinds that this one does not know. */
export interface RecordedCause {
  kind: string;
  [key: string]: unknown;
}

export interface Outcome {
  state: State;
  code: number;
  /** In words for the user: "rank 3 on n02 exited with code 3". */
  detail?: string;
  cause?: RecordedCause;
  /** It exited 0 soon after a signal that was passed on, so it may only have saved its work. */
  doubtful?: true;
}

export interface RecordedWitness extends Witness {
  /** By the same clock as `start`. Only a worker sees a rank end. */
  end?: number;
}

/** What a file held. `hash` is absent where a large file appeared too late to be read. */
export interface FileStamp {
  bytes: number;
  /** Nanoseconds since 1970, which a JSON number cannot hold. */
  modified: string;
  hash?: string;
}

/** What a step found as it started. */
export interface Inputs {
  /** By the path in `--reads`. Null for a file that was not there. */
  files?: Record<string, FileStamp | null>;
  /** A hash of each variable that `--reads-env` or the command names. */
  variables?: Record<string, string>;
}

export interface RecordedStep extends Inputs {
  name: string;
  /** Says which step of a later run this is. */
  key: string;
  /** Says whether that step has changed. */
  fingerprint: string;
  /** Of a table's row with a name of its own: the same for every row that has had this name. */
  nameKey?: string;
  /** The written step that it came from, where that has another name. */
  written?: string;
  /** Its swept values and table columns. */
  values?: Record<string, string>;
  /** The indexes in the run's list of the steps that it comes after, as "0-2,5", and of those that may fail. */
  after?: string;
  afterAny?: string;
  /** Its `--result` patterns, by name. */
  resultPatterns?: Record<string, string>;
  /** It succeeded in an earlier run, and was not run again. */
  kept?: true;
  /** With `kept`: that attempt, so that the success outlasts the record of its run. */
  keptAttempt?: [claim: string, launchedAt: number, follows?: string];
  /** It is no part of this run, by `--only` or `--skip` or because it is cancelled, and keeps its earlier state. */
  leftOut?: true;
  /** Only in a run with no `list`: it is left out, and a step before it runs again. */
  outdated?: true;
  /** The claim of a success that no longer stood, because of a file or a variable. */
  replaces?: string;
  /** `--rerun` takes its earlier attempts as not done. */
  rerun?: true;
  /** It appends to its output files. */
  appends?: true;
  /** It goes on from work that it saved in an earlier run. */
  continues?: true;
  /** The job in which `--rerun` last took it as not done. */
  rerunIn?: string;
}

/** What a run's job had. `seconds` is its time limit. */
export interface JobSize {
  nodes: number;
  cpus: number;
  gpus?: number;
  seconds?: number;
}

export interface Header {
  type: 'run';
  format: number;
  costep: string;
  host: string;
  /** The process, as `identify` names it. */
  process: string;
  /** A process can be looked up by its number only from within this namespace. */
  pidNamespace?: string;
  job?: { id: string; cluster: string; restarts: number };
  /** The job's place in its array, and whose finished steps counted. */
  array?: { id: string; index: string; scope: 'task' | 'shared' };
  /** A job's runs of one series, such as its `costep srun` lines, are reported as one run. */
  series?: string;
  size?: JobSize;
  /** The step file, command list or table that its steps came from. */
  source?: string;
  /** A hash of all its steps. A run that has one also notes which attempts each of its own followed. */
  list?: string;
  /** The indexes in that list of the steps that it set out to run, as "0-2,5". */
  toRun?: string;
  /** `steps` has only some that it runs. The whole list is in another run with the same `list`. */
  partial?: true;
  /** It skips what is done. */
  resumes?: true;
  /** It shares its steps with other runs. */
  shares?: true;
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
  /** mpirun, and not costep, chose which rank goes to which of `hosts`. */
  ownMapping?: true;
  witnessed: boolean;
  /** A hash of the attempts that it came after. */
  follows?: string;
  asked?: Asked;
}

/** The limits that the user gave an attempt, in MiB and seconds. */
export interface Asked {
  memoryPerNode?: number;
  memoryPerCpu?: number;
  timeLimit?: number;
  /** What each rank claimed of its GPU's memory. */
  gpuMiB?: number;
  mps?: true;
}

export interface Ended {
  type: 'ended';
  step: number;
  claim?: string;
  outcome: Outcome;
  retried?: true;
  /** The end of its output, or of the failed rank's. */
  lastLines?: string[];
  /** The file that its standard output went to. */
  output?: string;
  /** A packed step's witness, which has no line of its own unless the step is long. */
  ranks?: RecordedWitness[];
  /** What its `--result` patterns matched. */
  results?: Record<string, string>;
  /** From a launcher that measures it itself. */
  usage?: Usage;
}

/** What an attempt used. */
export interface Usage extends GpuUsage {
  /** Of all its ranks. */
  cpuSeconds?: number;
  /** The most that one rank had. */
  maxRssMiB?: number;
}

/** One line of the journal, less the `run` and `at` that every line has. */
export type Entry =
  | Header
  | Launched
  | Ended
  /** Steps that join the run after its header. They take the next indexes, the first of which is `from`. */
  | { type: 'added'; from?: number; steps: RecordedStep[] }
  | { type: 'waiting'; step: number; reason: string; cause?: RecordedCause }
  | { type: 'read'; step: number; files: Inputs['files'] }
  | { type: 'begun'; claim: string; stepId?: string; output?: string; waited?: number }
  | { type: 'witnessed'; claim: string; ranks: RecordedWitness[] }
  | { type: 'refused'; claim: string; reason: string; cause?: RecordedCause }
  | { type: 'finished'; code: number }
  /** By claim. It comes after the run's end, since sacct lags. */
  | { type: 'usage'; used: Record<string, Usage> };

export type Line = Entry & { run: string; at: number };

import type { Digest } from '../base/digest.ts';
import type { GpuUsage, Witness } from '../engine/ports.ts';
import type { Hold, Share } from '../placement/shape.ts';
import type { DescriptionRow } from './descriptions.ts';

/**
 * The journal's format. Records of every released format must stay readable: add keys and entry types
 * freely, and for any other change raise this number, extend `upgrade.ts`, and add a fixture.
 */
export const FORMAT = 2;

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
  /** It did not succeed, and its `--checkpoint` has changed. */
  hasCheckpointed?: true;
}

export interface RecordedWitness extends Witness {
  /** By the same clock as `start`. Only a worker sees a rank end. */
  end?: number;
}

/** Says which step of a later run this is. */
export type StepKey = Digest<'step key'>;
/** Says whether a step has changed. */
export type Fingerprint = Digest<'fingerprint'>;
/** The same for all versions of a step whose key changes with its fingerprint, such as a table's row. */
export type NameKey = Digest<'name key'>;
/** Of all the steps of a run. */
export type ListHash = Digest<'list'>;
/** Of the attempts that an attempt came after. It is empty for none. */
export type Follows = Digest<'follows'> | '';

/** What a file held. `time` is in milliseconds, and 0 where it proves nothing. A huge file may have no `hash`. */
export type FileStamp = [bytes: number, time: number, hash?: string];

/** What an attempt read, as it started. Variables are hashed, and paths count from the run's folder. */
export interface Inputs {
  /** By the path as `--reads` gives it. Null for a file that was not there. */
  reads?: Record<string, FileStamp | null>;
  readsEnv?: Record<string, string>;
  /** What its command names: the program and the scripts, other files, and variables. */
  programs?: Record<string, FileStamp>;
  files?: Record<string, FileStamp>;
  variables?: Record<string, string>;
  /** What its command names was not looked for. */
  isPartial?: true;
}

export const NOT_NOTED: Inputs = { isPartial: true };

/** What an attempt writes. Paths count from the run's folder. */
export interface Outputs {
  /** The patterns of `-o` and `-e` that are its own, and those that it only appends to. */
  streams?: string[];
  logs?: string[];
  writes?: string[];
  /** The targets of `>`. */
  targets?: string[];
  /** The globs of `--checkpoint`. */
  checkpoints?: string[];
  /** A hash of each file that a template gave it. */
  copies?: Record<string, string>;
  /** Paths that other steps of its run write too, before it or after it. */
  common?: string[];
  /** Its `--mkdir` folder where it runs there alone, the names that were there before it, and those that it made. */
  folder?: string;
  before?: string[];
  found?: string[];
}

/** What a step is, whichever run has it. */
export interface StepIdentity {
  name: string;
  key: StepKey;
  fingerprint: Fingerprint;
  nameKey?: NameKey;
  /** Of a step with templates: its fingerprint without them. */
  untemplated?: Fingerprint;
  /** The written step that it came from, where that has another name. */
  written?: string;
  /** Its swept values and table columns. */
  values?: Record<string, string>;
  /** The indexes in the run's list of the steps that it comes after, as "0-2,5", and of those that may fail. */
  after?: string;
  afterAny?: string;
  /** It is a service or a setup step. */
  isSupport?: true;
  /** Its `--result` patterns, by name. */
  resultPatterns?: Record<string, string>;
}

/** A step in a journal, with what its run made of it. */
export interface RecordedStep extends StepIdentity {
  /** It succeeded in an earlier run, and was not run again. */
  kept?: true;
  /** With `kept`: that attempt, so that the success outlasts the record of its run. */
  keptAttempt?: [claim: string, launchedAt: number, follows?: Follows];
  /** It is no part of this run, by `--only` or `--skip` or because it is cancelled, and keeps its earlier state. */
  leftOut?: true;
  /** A success that was launched by this time no longer stood, because of a file or a variable. */
  outdatedUntil?: number;
  /** `--rerun` takes its earlier attempts as not done. */
  rerun?: true;
  /** The job, or else the run, in which `--rerun` last did so. */
  rerunIn?: string;
}

/** What a run's job had. `seconds` is its time limit. */
export interface JobSize {
  nodes: number;
  cpus: number;
  gpus?: number;
  seconds?: number;
}

/** What a later run changed of an attempt that stands: by `--keep`, or because its output file has moved. */
export interface Amendment extends Pick<StepIdentity, 'key' | 'name' | 'fingerprint'> {
  claim: string;
  /** The key that the step had then, if another. */
  formerKey?: StepKey;
  /** How often its output files have been renamed. */
  moves?: number;
  inputs?: Inputs;
  outputs?: Outputs;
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
  /** It ran the only step of a command line. */
  lone?: true;
  size?: JobSize;
  /** The folder that it ran in, and the path from there to the record where that lies inside. */
  cwd?: string;
  recordedIn?: string;
  /** The campaign's first name for `cwd`, where it has been moved since. */
  firstCwd?: string;
  /** How many seconds its node's clock was behind the campaign's. */
  lag?: number;
  /** `LOADEDMODULES`. */
  modules?: string[];
  /** The step file, command list or table that its steps came from. */
  source?: string;
  /** A hash of its `--set` values, and of the flags that send its file's steps elsewhere. */
  variant?: string;
  list?: ListHash;
  /** Its steps do not say what they come after. */
  unlinked?: true;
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

/** What an attempt notes as it starts. */
export interface Start {
  /** Null where that is not known. */
  follows?: Follows | null;
  inputs?: Inputs;
  outputs?: Outputs;
  /** It goes on from saved work, on which attempts have spent so many seconds. */
  earlierSeconds?: number;
  /** It has moved or replaced files, even if it never began. */
  hasPrepared?: true;
  lag?: number;
}

/** What an attempt notes of its files as it ends. */
export interface Finish {
  /** The files that it names and that changed while it ran. They are no step's input. */
  written?: string[];
  /** In place of those of its start. */
  inputs?: Inputs;
  /** The names that it made in its folder. */
  found?: string[];
  /** It was taken to go on from saved work, and began again. */
  startedOver?: true;
}

export interface Launched extends Start {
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

export interface Ended extends Finish {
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
  | { type: 'added'; from: number; steps: RecordedStep[] }
  | { type: 'waiting'; step: number; reason: string; cause?: RecordedCause }
  | { type: 'described'; steps: DescriptionRow[] }
  | { type: 'amended'; steps: Amendment[] }
  /** Files that a running attempt names, and that have changed since it started. */
  | { type: 'written'; claim: string; written: string[] }
  /** Logs that the run has begun anew. */
  | { type: 'emptied'; logs: string[] }
  /** The hash of a large input, which was read while its steps ran. */
  | { type: 'hashed'; path: string; stamp: FileStamp }
  | { type: 'begun'; claim: string; stepId?: string; output?: string; waited?: number }
  | { type: 'witnessed'; claim: string; ranks: RecordedWitness[] }
  | { type: 'refused'; claim: string; reason: string; cause?: RecordedCause }
  | { type: 'finished'; code: number }
  /** By claim. It comes after the run's end, since sacct lags. */
  | { type: 'usage'; used: Record<string, Usage> };

export type Line = Entry & { run: string; at: number };

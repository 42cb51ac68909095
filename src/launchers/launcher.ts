import type { Allocation } from '../allocation/allocation.ts';
import type { OutputPattern } from '../base/output-pattern.ts';
import type { Environment } from '../base/tool.ts';
import type { Assignment, AttemptEvent, AttemptHandle, Ending } from '../engine/ports.ts';
import type { NodeSet } from '../placement/node-set.ts';
import type { LauncherChoice, LauncherQuestion, Step } from '../placement/step.ts';
import type { Probe } from '../probe/probe.ts';
import type { Headroom } from '../process/headroom.ts';
import type { Reaper } from '../process/reaper.ts';
import type { Sinks } from '../process/sinks.ts';
import type { StepShim } from '../shim/write.ts';
import type { AfterFile } from './after-file.ts';

/** One way of starting ranks. It owns its command line, its signals and its reading of failures. */
export interface Launcher {
  /** The values of `Step.launcher` that it answers to. They go into the journal. */
  names: readonly string[];
  /** Takes steps with these options, or leaves them to the next launcher in the registry. */
  choose(question: LauncherQuestion): LauncherChoice | undefined;
  /** Refuses, before anything starts, a step that it has taken and cannot serve. */
  check?(step: Step, allocation: Allocation): void;
  /** Refuses steps of a run that it cannot serve together. It is given all of them, not only its own. */
  checkAll?(steps: readonly Step[]): void;
  /** Lines to print before a run, as on steps that asked for it and that it could not take. */
  notes?(steps: readonly Step[], allocation: Allocation, lone: boolean): string[];
  /** What `plan` shows. */
  describe(spec: LaunchSpec): Launch;
  /** Gets ready for one run. A plan never calls it, so it imports what only a run needs. */
  open(context: RunContext): Promise<Starter>;
}

/** All that a run needs of a launcher, once its steps have been fitted. */
export type StartingLauncher = Pick<Launcher, 'open'>;

export interface Starter {
  /** It may throw a system error when nothing has been started. It never emits before it has returned. */
  start(spec: RunSpec, emit: (event: AttemptEvent) => void): AttemptHandle;
  /** Called once all its attempts have ended. */
  close?(): Promise<void>;
}

/** What the attempts of one run share. */
export interface RunContext {
  runId: string;
  /** For a launcher's own notice. */
  say: (text: string) => void;
  allocation: Allocation;
  nodeSet: NodeSet;
  env: Environment;
  sinks: Sinks;
  reaper: Reaper;
  headroom: Headroom;
  probe: Probe;
  /** The only step of a command line, which gets costep's input and has no prefix on its output. */
  lone: boolean;
  prefixOf: (step: Step) => string;
  /** Settles once each signal that the job's steps have got by now has been told as `signalled`. */
  hearSignals: () => Promise<void> | undefined;
}

/** All that is needed to build one attempt's command line. */
export interface LaunchSpec extends Pick<Assignment, 'step' | 'placement' | 'port' | 'serial'> {
  allocation: Allocation;
  nodeSet: NodeSet;
  env: Environment;
  hostfile: string;
  /** The only step of a command line. */
  lone?: boolean;
  /** Goes first on the ranks' PATH, so that an srun or mpirun of their own reaches costep. */
  shim?: StepShim;
  /** For the ranks, over those that `stepVariables` would give them. */
  variables?: Record<string, string>;
  /** The step's container has no /bin/bash, so nothing can run in front of its ranks. */
  lacksBash?: boolean;
  /** Absent in a plan, whose command lines must work with no costep to watch them. */
  watched?: WatchedAttempt;
}

export interface WatchedAttempt extends Pick<Assignment, 'claim' | 'interruptions' | 'attempt'> {
  journal: string;
  witness: boolean;
  /** `--stop-on`. */
  stopOn?: NodeJS.Signals;
  after?: AfterFile;
  /** Absent for a line of srun or mpirun, whose files are its own affair. */
  files?: AttemptFiles;
  /** Hears the output that costep carries. */
  onOutput?: (bytes: Buffer, stream: 'out' | 'err') => void;
  /** What the step reads, where its nodes may remember those paths as they were before another node wrote them. */
  inputs?: string[];
  /** Awaited before it starts. Meanwhile `prefix` and `mps` may be set. */
  prepared?: Promise<void>;
  /** Words in front of each rank's command. */
  prefix?: string[];
  /** Its ranks are clients of MPS, the first of the daemon at `pipe`. */
  mps?: { pipe: string };
  /** costep has told the ranks to end, and none had failed by then. */
  isStopped?: boolean;
}

export type FileFault = { path: string; reason: string };

/** What has been decided of an attempt's files. */
export interface AttemptFiles {
  /** Its `-o` and `-e` files are not emptied. */
  append: boolean;
  /** The copies of its templates stay as it has left them. */
  keepsCopies: boolean;
  fault?: FileFault;
  /** The paths that have been moved out of its way. */
  moved: string[];
  /** Awaited before it starts. */
  settled(): Promise<void> | undefined;
  /** How it has ended, once its files are looked at. */
  end(ending: Ending, wasStopped: boolean): Ending;
}

export type RunSpec = LaunchSpec & { watched: WatchedAttempt };

/** An attempt that a launcher has taken on. */
export interface LaunchedAttempt {
  readonly spec: RunSpec;
  readonly context: RunContext;
  readonly emit: (event: AttemptEvent) => void;
  /** Slurm's number for the step, once it is known. */
  readonly stepId?: string;
}

/** The files of `-o` and `-e`: absolute, with all filled in but what only a rank or Slurm can know: %t, %n, %N and %s. */
export interface OutputFiles {
  /** Absent: costep's own standard output. */
  out?: OutputPattern;
  /** Absent: costep's own standard error. It is `out` itself when only `-o` was given, as with srun. */
  err?: OutputPattern;
  append: boolean;
}

export interface Launch {
  /** One for srun or mpirun; one a rank where costep starts the ranks itself. */
  commands: string[][];
  /** Changes to costep's own environment. `undefined` removes a variable. */
  env: Environment;
  cwd?: string;
  /** To be written first. */
  files: { path: string; lines: string[]; executable?: true }[];
  /** The files that `-o` and `-e` name, unless the launcher's own program opens them. */
  outputs: OutputFiles;
  /** What each rank tells costep as it starts: all that it sees, only that it runs, or nothing. */
  reports: 'witness' | 'start' | 'none';
}

// All that the engine needs of the world. The CLI passes in the real things, and the tests pass fakes.
import type { GpuBudget, Pool } from '../placement/pool.ts';
import type { Waiter } from '../placement/reservation.ts';
import type { Holder, Placement, Shape } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { Health } from '../slurm/health.ts';
import type { Suspension } from '../slurm/scontrol.ts';
import type { LaunchCause } from './causes.ts';

export type Signal = NodeJS.Signals;

export interface Ports {
  clock: Clock;
  ledger: Ledger;
  site: Site;
  /** Present when a step has `--gpu-mem`. */
  gpuMemory?: GpuMemory;
  /** Awaited before these steps are launched. Meanwhile any of them may be parked or ended elsewhere, and is then not launched. */
  take?: (steps: Step[]) => Promise<void> | undefined;
  /** Starts an attempt with the step's own launcher. It throws only for a bug, and never emits before it has returned. */
  launch: (assignment: Assignment, emit: (event: AttemptEvent) => void) => AttemptHandle;
}

/** In seconds. */
export interface Clock {
  now(): number;
  /** Returns the function that cancels it. */
  after(seconds: number, action: () => void): () => void;
  /** Settles once all that is due at this moment has been heard. */
  settle(): Promise<void>;
}

/** One attempt at a step, with the room that it has been given. */
export interface Assignment {
  step: Step;
  placement: Placement;
  /** The claim's ID, which is also the attempt's. */
  claim: string;
  port: number;
  /** Counts this run's launches. It stands for the step's number where Slurm gives none. */
  serial: number;
  /** Counts the step's attempts in this run, from 1. A launch that was turned away is none. */
  attempt: number;
  /** The step's `-t` in seconds, which `--retry-growth` may have raised. */
  timeLimit?: number;
  /** How many earlier attempts ended as `interrupted`. */
  interruptions: number;
}

export interface AttemptHandle {
  /** The processes that keep the claim alive should costep be killed, as `identify` names them. */
  processes: string[];
  /** Its ranks will report what they see. */
  isWitnessed: boolean;
  /** What was started, for `--verbose`. */
  command: string[];
  /** True while its ranks cannot be running yet, as in a worker that is starting. A passed-on signal is then not for it. */
  isQueued?(): boolean;
  /** Gets the signal to every rank, also to those that start later. */
  signal(signal: Signal): void;
  /** Ends it at once, dropping unread output. `ended` follows within seconds unless the kernel holds a process. */
  kill(): void;
  /** A step that a slow reader holds up counts as writing. */
  lastOutputAt(): number;
  inspect(): Promise<Inspection>;
}

/** `ended` comes last, and exactly once. Each of the others may be missing. */
export type AttemptEvent =
  /** The handle's `processes` have changed since the launch returned. */
  | { type: 'spawned' }
  /** The first rank runs. Where that is only inferred, it has run for `secondsAgo`. */
  | { type: 'begun'; stepId?: string; secondsAgo?: number; output?: string }
  | { type: 'witnessed'; ranks: Witness[] }
  /** With `stopIn`, the launcher leaves the other ranks running, and the engine stops them after that many seconds. */
  | { type: 'rank-failed'; stopIn?: number }
  /** A rank got a signal that costep did not send, so an exit with 0 may only mean that it saved its work. */
  | { type: 'signalled'; signal: Signal }
  /** A service takes clients, at `address`; or it does not yet. */
  | { type: 'ready'; address?: string }
  | { type: 'not-ready'; reason: string }
  /** The step's output cannot be written, so the engine stops it. */
  | { type: 'output-lost' }
  /** The ranks are gone, and the rest of their output is being written. */
  | { type: 'exited' }
  | ({ type: 'ended' } & Ending);

export interface Ending {
  code: number;
  cause: LaunchCause;
  /** Nothing explains the failure, so the engine asks whether a node or the job is gone. */
  suspectsNode?: boolean;
  /** The end of its output. */
  lastLines: string[];
  /** The file that its standard output went to. */
  output?: string;
  /** The witnesses, from a launcher that sees its ranks end. */
  ranks?: Witness[];
  /** What the patterns of `--result` found in its output, by name. */
  results?: Record<string, string>;
  /** From a launcher that measures it, where sacct has no row for the step. */
  usage?: { cpuSeconds?: number; maxRssMiB?: number } & GpuUsage;
  /** The step's `--checkpoint` has changed. */
  hasCheckpointed?: true;
  /** The step left processes running, which had to be killed. */
  killedLeftovers?: true;
}

export interface GpuUsage {
  /** How busy it kept its GPUs, from 0 to 1. */
  gpuUtilization?: number;
  /** The most that one rank had on one GPU. */
  maxGpuMiB?: number;
  /** That GPU's memory. */
  gpuSizeMiB?: number;
}

/** What a rank saw of itself as it started. */
export interface Witness {
  rank: number;
  host: string;
  pid: number;
  /** By the node's own clock. */
  start: number;
  /** When it ended, by the same clock. Only a worker knows. */
  end?: number;
  /** The CPUs it may run on, and all the node's, as the kernel lists them. */
  cpus: string;
  onlineCpus: string;
  /** Its own GPUs, named so that two ranks of a node agree: "nvidia2", or a UUID. Absent when that cannot be known. */
  gpus?: string[];
}

/** `countsWrites`: costep does not see the step's output, so the bytes that its processes write stand for it. */
export type Inspection =
  | {
      ok: true;
      processes: StepProcess[];
      countsWrites: boolean;
      /** The step has computed on a GPU since the last inspection. */
      usesGpu?: boolean;
      addStacks?(some: StepProcess[]): Promise<StepProcess[]>;
    }
  | { ok: false; reason: string };

export interface StepProcess {
  host: string;
  pid: number;
  startTick: string;
  command: string;
  state: string;
  cpuSeconds: number;
  written: number;
  rank?: number;
  /** A shell or a launcher, which only waits for the program. */
  isWrapper?: boolean;
  stack?: Stack;
}

/** Innermost first. `fault` says why there are no frames. */
export interface Stack {
  frames: string[];
  fault?: string;
}

export interface Claim extends Holder {
  id: string;
  name: string;
  port: number;
}

export interface NamedWaiter extends Waiter {
  name: string;
}

/** The claims and waits of all the job's costep processes. */
export interface Ledger {
  /** How the other processes' claims have changed since the last call. */
  read(): { added: Claim[]; removed: string[] };
  /** Runs `action` with no other process writing. `post` is allowed only there. Returns why that failed, if it did. */
  locked(action: () => void): Promise<{ path: string; reason: string } | undefined>;
  post(change: LedgerChange): void;
  /** The step of another process that has waited longest, if that is since before `since`. */
  oldestWaiter(since: number): NamedWaiter | undefined;
  /** How many other processes have waited since before `since`. */
  waitersAhead(since: number): number;
  /** `listener` is called when another process may have written. It is a shortcut only: the engine also polls. */
  onChange(listener: () => void): void;
}

export interface LedgerChange {
  added: Claim[];
  removed: string[];
  /** By claim. */
  processes: Record<string, string[]>;
  waiter?: NamedWaiter;
}

/** A step of the job that no claim accounts for. */
export interface ForeignStep {
  id: string;
  name: string;
  hosts: string[];
  holding: { cpus?: number; gpus?: number };
  /** The step has GPUs, or the site does not say. */
  mayHoldGpus: boolean;
}

/** What the engine asks of Slurm. Without Slurm there is never anything to tell. */
export interface Site {
  /** The foreign steps that may hold something, or nothing when Slurm does not answer. */
  foreignSteps(): Promise<ForeignStep[] | undefined>;
  /** Which of `hosts` are lost, the job's state if it has ended, and whether it is being pre-empted. */
  health(hosts: string[]): Promise<Health>;
  /** Nothing when the job has never been suspended. */
  suspension(): Promise<Suspension | undefined>;
}

export interface GpuMemory {
  /** Why some GPU has no reading. Such a GPU is not offered. */
  readonly fault?: string;
  measure(usableHosts: ReadonlySet<string>): Promise<void>;
  /** What costep's claims on each GPU may add up to now. */
  budget(claims: readonly Claim[]): GpuBudget;
  /** The most that there could be once all of them have ended. */
  budgetAfter(claims: readonly Claim[]): GpuBudget;
  bestOffer(pool: Pool, shape: Shape, claims: readonly Claim[]): GpuOffer | undefined;
}

/** The GPU with the most to offer, and who has the rest of it. */
export interface GpuOffer {
  host: string;
  index: string;
  /** What a rank would claim there, its process's own memory included. */
  needMiB: number;
  roomMiB: number;
  totalMiB: number;
  /** Processes that are not costep's, largest first. */
  strangers: { pid: number; name: string; user: string; usedMiB?: number }[];
  claims: { name: string; claimedMiB: number }[];
}

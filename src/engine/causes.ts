/** As srun exits for a rank that ran out of memory. */
export const OUT_OF_MEMORY_CODE = 253;

/** What can run out on the node that starts the steps. */
export type ScarceResource = 'files' | 'processes' | 'ports';

/** Why an attempt ended, as its launcher saw it. */
export type LaunchCause =
  /** Every rank ran to its own end with code 0, and the output is written. */
  | { kind: 'completed' }
  /** `rank` and `host` are those of the rank that failed first, in a step of several. */
  | { kind: 'exited'; code: number; signal?: string; rank?: number; host?: string; gpuShortage?: GpuShortage }
  | { kind: 'not-executed'; reason: string }
  /** Someone ended it with scancel, or with `why` Slurm did so itself. */
  | { kind: 'scancel'; why?: string }
  | { kind: 'node-failure'; reason: string }
  | { kind: 'output-lost'; path: string; reason: string }
  /** The step exited 0, and a path of `--writes` is not there. */
  | { kind: 'missing-output'; path: string }
  /** The step's folder or a template could not be made. */
  | { kind: 'cannot-prepare'; path: string; reason: string }
  /** Slurm starts no more steps in the job, as once its time is up. */
  | { kind: 'job-ending'; reason: string }
  /** A transient refusal says "not now" rather than "never". */
  | { kind: 'refused'; reason: string; isTransient: boolean }
  /** The node's network has room for no further step. */
  | { kind: 'interconnect-full'; reason: string }
  /** srun found no free port in the site's SrunPortRange. */
  | { kind: 'port-taken'; reason: string }
  | { kind: 'unreachable'; hosts: string[]; reason: string }
  /** The attempt was cut short by no known fault of its own, as when its worker died. */
  | { kind: 'interrupted'; reason: string }
  | { kind: 'ulimit'; resource: 'files' | 'processes' }
  /** A file that the launch needs, such as the hostfile. */
  | { kind: 'cannot-write'; path: string; reason: string };

export type ServiceLost = { kind: 'service-lost'; service: string };

/** A step that shared a GPU ran out of memory there. */
export interface GpuShortage {
  /** Sharing may be the cause, so with more room it starts again, using no retry. */
  isExcused: boolean;
  /** The part of the GPU that it claimed, and the most steps that were on it at once. */
  part?: number;
  sharers: number;
  /** A step beside it that took more than it claimed. */
  greedy?: { name: string; claimedMiB: number; usedMiB: number };
}

/** Why costep ended an attempt. */
export type StopReason =
  | { kind: 'time-limit'; seconds: number }
  | { kind: 'launch-timeout'; seconds: number }
  | { kind: 'stalled'; idleSeconds: number; byOutput?: true }
  | { kind: 'cancelled' }
  /** No step needs the service any more. */
  | { kind: 'served' }
  | { kind: 'not-ready'; seconds: number; reason: string }
  | ServiceLost
  /** `exitCode` is what the ranks made of the signal: 0 when they tidied up and left. */
  | { kind: 'run-stopped'; by: StopCause['kind']; signal: NodeJS.Signals; exitCode?: number };

/** Why a step ended. It is plain data, and goes into the journal. */
export type Cause =
  | LaunchCause
  | StopReason
  /** The step exited with its `--unfinished-code`. */
  | { kind: 'saved-work'; code: number }
  /** A service exited 0 while it was needed. */
  | { kind: 'service-exited' }
  | { kind: 'dependency'; step: string }
  | { kind: 'gave-up'; seconds: number; waitedFor: string }
  /** The job has less time left than its `--needs-time`. */
  | { kind: 'needs-time'; seconds: number }
  /** The step ended in another job of the campaign. `detail` is that job's wording of the cause. */
  | { kind: 'elsewhere'; detail?: string }
  | { kind: 'too-few-nodes' };

export type State = 'succeeded' | 'failed' | 'timed-out' | 'stalled' | 'stopped' | 'skipped' | 'not-started';

export interface Outcome {
  state: State;
  code: number;
  cause: Cause;
  /** The step exited 0 soon after a signal that was passed on, and so is taken to have only saved its work. */
  doubtful?: true;
  hasCheckpointed?: true;
}

/** Why a whole run stops. */
export type StopCause =
  /** With `isForTimeLimit`, costep sends the signal by itself, to end the run before its job. */
  | { kind: 'signal'; signal: NodeJS.Signals; isForTimeLimit?: true }
  | { kind: 'fail-fast'; step: string }
  | { kind: 'closed-pipe' }
  | { kind: 'output-lost'; path: string; reason: string }
  /** Slurm has signalled the steps, and ends the job after its GraceTime. */
  | { kind: 'preempted' }
  /** The other jobs of the campaign took this one for dead. */
  | { kind: 'taken-over' }
  /** Without `state`, Slurm still lists it as running, but starts no more steps in it. */
  | { kind: 'job-ended'; state?: string };

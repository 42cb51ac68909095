import type { Shape } from '../placement/shape.ts';
import type { Shortage } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import type { LaunchCause, Outcome, ScarceResource, ServiceLost, StopCause } from './causes.ts';
import type { Assignment, Ending, ForeignStep, GpuOffer, Signal, StepProcess, Witness } from './ports.ts';

/** What a step is waiting for. */
export type Wait =
  | { kind: 'room'; shortage: Shortage; holders: string[] }
  | { kind: 'turn'; behind: string }
  | { kind: 'together'; holders: string[] }
  | { kind: 'foreign'; steps: readonly ForeignStep[] }
  | { kind: 'refused'; reason: string }
  | { kind: 'port' }
  | { kind: 'gpu-memory'; best?: GpuOffer; fault?: string; shortage: Shortage };

export interface Stalled {
  step: Step;
  idleSeconds: number;
  /** By `--stall-output`, so it may be using its CPUs. */
  byOutput?: true;
  processes: StepProcess[];
}

export interface Ended extends Pick<Ending, 'output' | 'ranks' | 'results' | 'usage' | 'killedLeftovers'> {
  type: 'ended';
  step: Step;
  outcome: Outcome;
  at: number;
  /** Absent when the step ends with no attempt under way. */
  claim?: string;
  /** How long its ranks ran. */
  seconds?: number;
  lastLines: string[];
  /** The number of the retry that follows. Without one, this is the step's last event. */
  retry?: number;
  /** The failure is put down to this node, and uses no retry. */
  faultyHost?: string;
  /** What `--retry-growth` gives the retry. */
  growth?:
    | { seconds: number }
    | { memoryMiB: number; per: 'node' | 'rank' }
    | Pick<Shape, 'gpuPart' | 'mostSharers'>;
  /** The step ran out of memory on a GPU that it shared, which uses no retry. */
  wasCrowded?: true;
  /** What the step was waiting for when it was given up. */
  wait?: Wait;
}

/** All that a run has to tell. The journal, the terminal and the closing lines each subscribe to these. */
export type EngineEvent =
  | { type: 'submitted'; steps: readonly Step[] }
  /** `due` is when costep first had room for the step. */
  | {
      type: 'launched';
      assignment: Assignment;
      due: number;
      command: string[];
      isWitnessed: boolean;
      processes: string[];
    }
  | {
      type: 'begun';
      assignment: Assignment;
      stepId?: string;
      output?: string;
      waitedSeconds: number;
    }
  | { type: 'witnessed'; assignment: Assignment; ranks: Witness[] }
  /** A service takes clients, `seconds` after it began. */
  | { type: 'ready'; assignment: Assignment; address?: string; seconds: number }
  | { type: 'not-ready'; step: Step; reason: string; seconds: number; limitSeconds?: number }
  /** A service has ended by itself, so its clients are stopped. */
  | { type: 'service-lost'; step: Step; clients: Step[] }
  /** The services are stopped, since the step cannot start beside them. */
  | { type: 'making-room'; step: Step; services: Step[] }
  /** The services stop for another process's step, and stay away until its `rivals` have ended. */
  | { type: 'giving-way'; waiter: string; services: Step[]; rivals: { name: string }[] }
  /** The attempt does not count, and the step is queued again. */
  | { type: 'requeued'; assignment: Assignment; cause: LaunchCause | ServiceLost; hadBegun: boolean }
  /** With `isBehindOwn`, nothing is in its way but other steps of this run. */
  | {
      type: 'waiting';
      step: Step;
      wait: Wait;
      isBehindOwn: boolean;
      others: number;
      limitSeconds?: number;
      waitedSeconds?: number;
    }
  | Ended
  /** Another run of the campaign had the step. `job` reads "job 12_3" or "process 4711". */
  | { type: 'ended-elsewhere'; step: Step; outcome: Outcome; job: string }
  /** The step starts, though its `--estimate` is more than the job has left. */
  | { type: 'short-of-time'; step: Step; secondsLeft: number }
  | { type: 'skipped'; steps: Step[]; because: Pick<Step, 'name'> }
  /** An attempt has been this long in a state that usually passes at once. */
  | { type: 'slow'; step: Step; state: 'launching' | 'draining'; seconds: number; limitSeconds?: number }
  /** The step's processes outlived the kill, and costep waits no longer. */
  | { type: 'abandoned'; step: Step; seconds: number }
  | { type: 'stalled'; steps: Stalled[]; beganTogether: boolean }
  | { type: 'unwatched'; reason: string }
  | { type: 'stopping'; cause: StopCause; running: number; graceSeconds: number }
  | { type: 'passed-on'; signal: Signal; running: number }
  | { type: 'hosts-lost'; hosts: string[] }
  | { type: 'hosts-set-aside'; hosts: string[]; seconds: number }
  /** `failed` steps in a row have failed on the node, so it is set aside. */
  | {
      type: 'host-failing';
      host: string;
      failed: number;
      succeededElsewhere: number;
      seconds: number;
      hasFinalFailure: boolean;
    }
  | { type: 'steps-per-node'; limit: number }
  | { type: 'throttled'; resource: ScarceResource; running: number }
  | { type: 'halted'; path: string; reason: string; repair?: string };

export type Emit = (event: EngineEvent) => void;

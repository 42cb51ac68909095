import type { Launch } from '../launchers/launcher.ts';
import type { Placement } from '../placement/shape.ts';
import type { Shortage } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import type { GpuOffer } from '../probe/gpu-memory.ts';
import type { IdleProcess } from '../probe/processes.ts';
import type { Outcome } from '../record/entries.ts';
import type { RunningStep } from '../slurm/scontrol.ts';

/** What a step is waiting for. */
export type Wait =
  | { kind: 'room'; shortage: Shortage; holders: string[] }
  | { kind: 'turn'; behind: string }
  | { kind: 'together'; holders: string[] }
  | { kind: 'foreign'; steps: RunningStep[] }
  | { kind: 'refused'; reason: string }
  | { kind: 'gpu-memory'; best?: GpuOffer; fault?: string; shortage: Shortage };

export type StopCause =
  { kind: 'signal'; signal: NodeJS.Signals } | { kind: 'fail-fast'; step: Step } | { kind: 'closed-pipe' };

export interface Stalled {
  step: Step;
  idleSeconds: number;
  processes: IdleProcess[];
}

/** All that a run has to tell. The engine knows no wording. */
export type RunEvent =
  | { type: 'launched'; step: Step; launch: Launch }
  | { type: 'begun'; step: Step; placement: Placement; waitedSeconds: number; attempt: number }
  | { type: 'waiting'; step: Step; wait: Wait; others: number; limitSeconds?: number }
  | { type: 'ended'; step: Step; outcome: Outcome; seconds?: number; lastLines: string[]; retry?: number }
  | { type: 'skipped'; steps: Step[]; because: Step }
  | { type: 'stalled'; steps: Stalled[]; beganTogether: boolean }
  | { type: 'unwatched'; reason: string }
  | { type: 'stopping'; cause: StopCause; running: number; graceSeconds: number }
  | { type: 'passed-on'; signal: NodeJS.Signals; running: number }
  | { type: 'hosts-lost'; hosts: string[] }
  | { type: 'time-limit-near'; seconds: number; unfinished: Step[] }
  | { type: 'step-limit-near'; limit: number; needed: number }
  | { type: 'cannot-write'; reason: string };

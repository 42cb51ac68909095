// How an srun or mpirun inside a step talks to the run that started the step: JSON lines over one connection.

import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Allocation } from '../allocation/allocation.ts';
import { parseJson } from '../base/json.ts';
import type { Environment } from '../base/tool.ts';
import type { Claim, LedgerChange, NamedWaiter, Signal } from '../engine/ports.ts';
import type { Shape } from '../placement/shape.ts';
import type { RunOptions, StepOptions } from '../request/options/table.ts';

/** Tells a step's processes where their run listens: JOB,HOST,PORT,KEY. A heterogeneous job's IDs are joined by "+". */
export const CALLS = 'COSTEP_CALLS';

/** A line's first message. */
export interface Call {
  key: string;
  /** Of the step, or of another line, that it runs in. */
  claim: string;
  rank: number;
  ranks: number;
  tool: 'srun' | 'mpirun';
  /** Stands for its words and its folder. */
  hash: number;
}

/** The settings that hold for a line too, since they leave its work as it is. */
export const LINE_SETTINGS = [
  'stall',
  'stall-output',
  'on-stall',
  'max-wait',
  'grace',
  'witness',
  'run-dir',
  'quiet',
] as const;
export type LineSettings = Pick<StepOptions & RunOptions, (typeof LINE_SETTINGS)[number]>;

export function lineSettingsOf(options: StepOptions & RunOptions): LineSettings {
  return Object.fromEntries(LINE_SETTINGS.map((name) => [name, options[name]])) as LineSettings;
}

export interface Welcome {
  allocation: Allocation;
  /** As the job's script has them: Slurm's, those of MPS, and those in `stepVariables`. */
  jobVariables: Environment;
  /** Those that costep made for the step's own CPUs and GPUs, such as OMP_NUM_THREADS. */
  stepVariables: Environment;
  settings: LineSettings;
  holdsGpus: boolean;
  /** What the step holds for the ranks of its mpirun, with the host of each. */
  room?: { shape: Shape; hosts: string[] };
}

/** What the line may not take, as changes since the last view, and who is ahead of it. */
export interface View {
  added: Claim[];
  removed: string[];
  oldestWaiter?: NamedWaiter;
  waitersAhead: number;
}

export type FromLine =
  | { type: 'call'; call: Call }
  | { type: 'join'; shape: Shape; isInRoom: boolean }
  | { type: 'lock' }
  | { type: 'unlock'; changes: LedgerChange[] };

export type FromRun =
  | { type: 'welcome'; welcome: Welcome }
  | { type: 'refused' }
  | { type: 'view' | 'locked'; view: View }
  | { type: 'stop'; signal: Signal };

/** Hands each message to `hear`, and returns the function that sends one. Anything else ends the connection. */
export function talk<Heard, Sent>(socket: Socket, hear: (message: Heard) => void): (message: Sent) => void {
  socket.setNoDelay().on('error', () => {});
  createInterface({ input: socket })
    .on('error', () => {})
    .on('line', (line) => {
      const message = parseJson<Heard>(line);
      if (message) hear(message);
      else socket.destroy();
    });
  return (message) => void (socket.writable && socket.write(`${JSON.stringify(message)}\n`));
}

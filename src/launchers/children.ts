import { identify } from '../base/processes.ts';
import type { LaunchCause } from '../engine/causes.ts';
import { type Child, type ChildOptions, type Exit, startChild } from '../process/child.ts';
import type { Cost } from '../process/headroom.ts';
import type { ExitReason } from './blame.ts';
import { underUsersFileLimit } from './file-limit.ts';
import type { RunContext } from './launcher.ts';

/** srun or mpirun gets this long to clear its ranks away before it is killed itself. */
const CLEARING_SECONDS = 10;

/** The processes of one launch. They keep within the user's limits, and the reaper ends them should costep die. */
export class Children {
  readonly children: Child[] = [];
  private readonly timers: NodeJS.Timeout[] = [];
  private isReleased = false;
  private giveBack?: () => void;

  constructor(readonly context: RunContext) {}

  get identities(): string[] {
    return this.children.flatMap(({ pid }) => (pid ? [identify(pid)] : []));
  }

  exits(): Promise<Exit[]> {
    return Promise.all(this.children.map(({ exited }) => exited));
  }

  signalChildren(signal: NodeJS.Signals): void {
    for (const child of this.children) child.signal(signal);
  }

  terminate(): void {
    this.signalChildren('SIGTERM');
    this.later(CLEARING_SECONDS, () => this.signalChildren('SIGKILL'));
  }

  /** Runs `action` later, unless all is over by then. */
  later(seconds: number, action: () => void): void {
    if (!this.isReleased) this.timers.push(setTimeout(action, seconds * 1000));
  }

  /** `cost` is that of one command. Throws a system error unless all could be started. */
  protected spawn(commands: string[][], options: ChildOptions, cost: Cost): void {
    const { headroom, reaper } = this.context;
    const count = commands.length;
    try {
      this.giveBack = headroom.reserve({ files: cost.files * count, processes: cost.processes * count });
      reaper.start();
      for (const command of commands) {
        const child = startChild([...underUsersFileLimit(), ...command], options);
        this.children.push(child);
        reaper.guard([child]);
      }
    } catch (error) {
      this.signalChildren('SIGKILL');
      this.release();
      throw error;
    }
  }

  /** To be called once, when they have ended. */
  protected release(): void {
    this.isReleased = true;
    for (const timer of this.timers) clearTimeout(timer);
    this.context.reaper.release(this.children);
    this.giveBack?.();
  }
}

/** Why one of them could not be started, if that is how it ended. */
export function faultIn(exits: Exit[]): ExitReason | undefined {
  const { code = 0, fault } = exits.find((exit) => exit.fault) ?? {};
  return fault && { code, cause: ulimitCause(fault.code) ?? { kind: 'not-executed', reason: fault.reason } };
}

export function ulimitCause(code: string | undefined): LaunchCause | undefined {
  if (code === 'EMFILE' || code === 'ENFILE') return { kind: 'ulimit', resource: 'files' };
  return code === 'EAGAIN' ? { kind: 'ulimit', resource: 'processes' } : undefined;
}

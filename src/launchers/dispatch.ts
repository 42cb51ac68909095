import { EXIT, isSystemError, Refusal, reasonOf } from '../base/errors.ts';
import type { LaunchCause } from '../engine/causes.ts';
import type { AttemptEvent, AttemptHandle } from '../engine/ports.ts';
import type { Step } from '../placement/step.ts';
import { UlimitReached } from '../process/headroom.ts';
import type { RunContext, RunSpec, Starter, StartingLauncher } from './launcher.ts';
import { ulimitCause } from './ranks.ts';
import { launcherOf } from './registry.ts';

/** Hands each attempt of a run to its step's launcher. */
export class Dispatcher {
  private readonly starters = new Map<StartingLauncher, Starter>();

  constructor(
    private readonly context: RunContext,
    private readonly standIn?: StartingLauncher,
  ) {}

  /** Opens the launchers that these steps need. It must settle before they are submitted. */
  async prepare(steps: readonly Step[]): Promise<void> {
    for (const launcher of new Set(steps.map((step) => this.standIn ?? launcherOf(step))))
      if (!this.starters.has(launcher)) this.starters.set(launcher, await launcher.open(this.context));
  }

  start(spec: RunSpec, emit: (event: AttemptEvent) => void): AttemptHandle {
    const starter = this.starters.get(this.standIn ?? launcherOf(spec.step));
    if (!starter) throw new Error(`the launcher ${spec.step.launcher} was not opened`);
    try {
      return starter.start(spec, emit);
    } catch (error) {
      const cause = causeOf(error, spec);
      queueMicrotask(() => emit({ type: 'ended', code: EXIT.notExecutable, cause, lastLines: [] }));
      return NOTHING_STARTED;
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.starters.values()].map((starter) => starter.close()));
  }
}

function causeOf(error: unknown, { hostfile }: RunSpec): LaunchCause {
  if (error instanceof UlimitReached) return { kind: 'ulimit', resource: error.resource };
  if (error instanceof Refusal) return { kind: 'cannot-write', path: 'a pipe', reason: error.message };
  if (!isSystemError(error)) throw error;
  return (
    ulimitCause(error.code) ?? { kind: 'cannot-write', path: error.path ?? hostfile, reason: reasonOf(error) }
  );
}

const NOTHING_STARTED: AttemptHandle = {
  processes: [],
  isWitnessed: false,
  command: [],
  signal() {},
  kill() {},
  lastOutputAt: () => 0,
  inspect: async () => ({ ok: true, processes: [], countsWrites: false }),
};

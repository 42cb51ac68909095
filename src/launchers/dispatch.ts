import type { AttemptEvent, AttemptHandle } from '../engine/ports.ts';
import { sharesGpu } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { RunContext, RunSpec, Starter, StartingLauncher } from './launcher.ts';
import { launcherOf } from './registry.ts';

/** Hands each attempt of a run to its step's launcher. */
export class Dispatcher {
  private readonly starters = new Map<StartingLauncher, Starter>();
  /** The workstation's GPUs that another program uses, until that has been said. */
  private readonly holders = new Map<string, string>();

  constructor(
    private readonly context: RunContext,
    private readonly standIn?: StartingLauncher,
  ) {
    for (const { id, heldBy } of context.nodeSet.nodes.flatMap(({ gpus }) => gpus))
      if (heldBy && !standIn) this.holders.set(id, heldBy);
  }

  /** Opens the launchers that these steps need. It must settle before they are submitted. */
  async prepare(steps: readonly Step[]): Promise<void> {
    for (const launcher of new Set(steps.map((step) => this.standIn ?? launcherOf(step))))
      if (!this.starters.has(launcher)) this.starters.set(launcher, await launcher.open(this.context));
  }

  start(spec: RunSpec, emit: (event: AttemptEvent) => void): AttemptHandle {
    const starter = this.starters.get(this.standIn ?? launcherOf(spec.step));
    if (!starter) throw new Error(`the launcher ${spec.step.launcher} was not opened`);
    if (this.holders.size > 0 && !sharesGpu(spec.step.shape)) this.warnOfHeldGpus(spec);
    return starter.start(spec, emit);
  }

  async close(): Promise<void> {
    await Promise.all([...this.starters.values()].map((starter) => starter.close?.()));
  }

  private warnOfHeldGpus({ step, placement }: RunSpec): void {
    for (const id of placement.shares.flatMap(({ gpus }) => gpus)) {
      const holder = this.holders.get(id);
      if (this.holders.delete(id))
        this.context.say(
          `no idle GPU is left, so ${step.name} shares GPU ${id} with ${holder}. To wait for room instead, use --gpu-mem SIZE.`,
        );
    }
  }
}

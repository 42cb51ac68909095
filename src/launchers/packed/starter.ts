import { limitHeapGrowth } from '../../base/heap.ts';
import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import { usesGpus } from '../../placement/shape.ts';
import { inspect } from '../../probe/inspect.ts';
import type { Cost } from '../../process/headroom.ts';
import type { RunContext, RunSpec, Starter } from '../launcher.ts';
import { Task } from './task.ts';
import { Worker } from './worker.ts';
import { workerFlags } from './worker-command.ts';

/** Twice is no longer chance, so the third attempt runs where it can take no other step down. */
const INTERRUPTIONS_BEFORE_ALONE = 2;
/** Before 22.05 a worker keeps other Slurm steps off its node's cores and GPUs, so it must leave soon. */
const IDLE_SECONDS_WHEN_HOLDING = 0.2;
/** Otherwise it holds nothing. Each worker is a step more, so one that had to come back stays twice as long. */
const IDLE_SECONDS = { first: 5, longest: 300 };

/** Runs packed steps, each in the worker of its node. A worker starts with the first step that needs it. */
export class PackedStarter implements Starter {
  private readonly current = new Map<string, Worker>();
  private readonly all = new Set<Worker>();

  constructor(private readonly context: RunContext) {
    limitHeapGrowth();
  }

  start(spec: RunSpec, emit: (event: AttemptEvent) => void): AttemptHandle {
    const worker = this.workerFor(spec);
    // A worker's one task is never held back, since nothing else might end to make room for it.
    const giveBack = worker.tasks.size > 0 ? this.context.headroom.reserve(this.costOf(spec)) : undefined;
    let task: Task;
    try {
      task = new Task(spec, this.context, worker, (event) => {
        if (event.type === 'ended') giveBack?.();
        emit(event);
      });
    } catch (error) {
      giveBack?.();
      throw error;
    }
    worker.add(task);
    return {
      processes: worker.identities,
      isWitnessed: spec.watched.witness,
      command: spec.step.command,
      signal: (signal) => task.signal(signal),
      kill: () => task.kill(),
      isQueued: () => !task.witness,
      lastOutputAt: () => task.output.lastActive,
      inspect: () =>
        inspect(this.context.probe, {
          claim: spec.watched.claim,
          placement: spec.placement,
          ranks: task.witness ? [task.witness] : [],
          countsWrites: task.output.ranksFiles.length > 0,
        }),
    };
  }

  async close(): Promise<void> {
    for (const worker of this.all) worker.retire();
    await Promise.all([...this.all].map(({ gone }) => gone));
  }

  /** On costep's machine: its output files, and without Slurm its pipes, its lane and a few processes of its own. */
  private costOf({ step: { options }, allocation }: RunSpec): Cost {
    const files = Number(Boolean(options.output)) + Number(Boolean(options.error));
    return allocation.kind === 'local' ? { files: files + 4, processes: 4 } : { files, processes: 0 };
  }

  private workerFor(spec: RunSpec): Worker {
    const key = workerFlags(spec).join(' ');
    const last = this.current.get(key);
    const { sharesAll } = spec.allocation.release;
    if (spec.watched.interruptions >= INTERRUPTIONS_BEFORE_ALONE) {
      // Before 22.05 only one worker at a time can have the node's GPUs.
      if (!sharesAll && usesGpus(spec.step.shape)) last?.retire();
      return this.open(spec, 0, true);
    }
    if (last?.takesTasks) return last;
    const patience = last ? Math.min(IDLE_SECONDS.longest, last.idleSeconds * 2) : IDLE_SECONDS.first;
    const worker = this.open(spec, sharesAll ? patience : IDLE_SECONDS_WHEN_HOLDING, false);
    this.current.set(key, worker);
    return worker;
  }

  private open(spec: RunSpec, idleSeconds: number, isAlone: boolean): Worker {
    const worker = new Worker(spec, this.context, idleSeconds, isAlone);
    this.all.add(worker);
    void worker.gone.then(() => this.all.delete(worker));
    return worker;
  }
}

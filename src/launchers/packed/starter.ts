import { limitHeapGrowth } from '../../base/heap.ts';
import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import { usesGpus } from '../../placement/shape.ts';
import { inspect } from '../../probe/inspect.ts';
import type { Cost } from '../../process/headroom.ts';
import type { RunContext, RunSpec, Starter } from '../launcher.ts';
import { heldGpuWarner } from '../local/gpus.ts';
import { LOCAL_SITE } from './local-site.ts';
import type { WorkerSite } from './site.ts';
import { SLURM_SITE } from './slurm-site.ts';
import { Task } from './task.ts';
import { Worker } from './worker.ts';

/** Twice is no longer chance, so the third attempt runs where it can take no other step down. */
const INTERRUPTIONS_BEFORE_ALONE = 2;
/** Before 22.05 a worker keeps other Slurm steps off its node's cores and GPUs, so it must leave soon. */
const IDLE_SECONDS_WHEN_HOLDING = 0.2;
/** Otherwise it holds nothing. Each worker is a step more, so one that had to come back stays twice as long. */
const IDLE_SECONDS = { first: 5, longest: 300 };

/** Runs packed steps, each in the worker of its node. A worker starts with the first step that needs it. */
export class PackedStarter implements Starter {
  private readonly current = new Map<string, { worker: Worker; idleSeconds: number }>();
  private readonly all = new Set<Worker>();
  private readonly site: WorkerSite;
  private readonly warnOfHeldGpu: (spec: RunSpec) => void;

  constructor(private readonly context: RunContext) {
    this.site = context.allocation.kind === 'local' ? LOCAL_SITE : SLURM_SITE;
    this.warnOfHeldGpu = heldGpuWarner(context);
    limitHeapGrowth();
  }

  start(spec: RunSpec, emit: (event: AttemptEvent) => void): AttemptHandle {
    this.warnOfHeldGpu(spec);
    const worker = this.workerFor(spec);
    // A worker's one task is never held back, since nothing else might end to make room for it.
    const giveBack = worker.isBusy ? this.context.headroom.reserve(this.costOf(spec)) : undefined;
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
      processes: worker.process.identity,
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
          countsWrites: task.opensOwnFiles,
        }),
    };
  }

  async close(): Promise<void> {
    for (const worker of this.all) worker.retire();
    await Promise.all([...this.all].map(({ gone }) => gone));
  }

  /** On costep's machine: its output files, and without Slurm its pipes, its lane and a few processes of its own. */
  private costOf({ step: { options } }: RunSpec): Cost {
    const files = Number(Boolean(options.output)) + Number(Boolean(options.error));
    return this.site.isSlurm ? { files, processes: 0 } : { files: files + 4, processes: 4 };
  }

  private workerFor(spec: RunSpec): Worker {
    const key = this.site.workerKey(spec);
    const last = this.current.get(key);
    const { sharesAll } = spec.allocation.release;
    if (spec.watched.interruptions >= INTERRUPTIONS_BEFORE_ALONE) {
      // Before 22.05 only one worker at a time can have the node's GPUs.
      if (!sharesAll && usesGpus(spec.step.shape)) last?.worker.retire();
      return this.open(spec, 0, true);
    }
    if (last?.worker.takesTasks) return last.worker;
    const patience = last ? Math.min(IDLE_SECONDS.longest, last.idleSeconds * 2) : IDLE_SECONDS.first;
    const idleSeconds = sharesAll ? patience : IDLE_SECONDS_WHEN_HOLDING;
    const worker = this.open(spec, idleSeconds, false);
    this.current.set(key, { worker, idleSeconds });
    return worker;
  }

  private open(spec: RunSpec, idleSeconds: number, isAlone: boolean): Worker {
    const worker = new Worker(spec, this.context, { site: this.site, idleSeconds, isAlone });
    this.all.add(worker);
    void worker.gone.then(() => this.all.delete(worker));
    return worker;
  }
}

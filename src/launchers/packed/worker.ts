import type { Node } from '../../allocation/allocation.ts';
import { addTo } from '../../base/lists.ts';
import { now } from '../../base/timers.ts';
import { duration } from '../../base/words.ts';
import type { Signal } from '../../engine/ports.ts';
import { usesGpus } from '../../placement/shape.ts';
import type { ExitReason } from '../blame.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { failureOfWorker } from './failure.ts';
import { Lanes } from './lanes.ts';
import { NodeView } from './node-view.ts';
import { type Stream, secondsOf } from './protocol.ts';
import { Pulse } from './pulse.ts';
import type { Task, TaskHost } from './task.ts';
import type { TaskStream } from './task-stream.ts';
import { WorkerProcess } from './worker-process.ts';

export interface WorkerTerms {
  /** How long it stays with nothing to run. */
  idleSeconds: number;
  /** It runs one task only, to find out whether that task is what kills workers. */
  isAlone: boolean;
}

/** A worker that has not answered for this long cannot be left to kill a task. */
const UNRESPONSIVE_SECONDS = 10;
/** To look for what a task left running takes milliseconds, so after shorter ones that waits for the worker's end. */
const WORTH_A_SWEEP_SECONDS = 1;

/** One long-lived Slurm step, and the tasks that run in it. */
export class Worker implements TaskHost {
  readonly process: WorkerProcess;
  /** Settles when its srun has ended, and with it all its tasks. */
  readonly gone: Promise<void>;
  takesTasks = true;
  private readonly host: string;
  private readonly pulse: Pulse;
  private readonly tasks = new Set<Task>();
  /** By lane. A task stays until both its streams are closed, which may be after its end. */
  private readonly inLane: (Task | undefined)[] = [];
  private readonly facts = new Map<string, string[]>();
  private readonly signals = new Map<Signal, string[]>();
  private readonly toSweep: string[] = [];
  private ready?: { view: NodeView; lanes: Lanes; clockOffset: number };
  private piece?: { stream?: TaskStream };
  private idleTimer?: NodeJS.Timeout;
  private isDying = false;

  /** Throws a system error when nothing could be started. */
  constructor(
    spec: RunSpec,
    private readonly context: RunContext,
    private readonly terms: WorkerTerms,
  ) {
    this.host = spec.placement.hosts[0] ?? '';
    this.process = new WorkerProcess(spec, context, {
      frame: (words) => this.hear(words),
      bytes: (bytes) => {
        this.piece?.stream?.write(bytes);
        return this.piece !== undefined;
      },
      cancelled: () => this.die(),
    });
    this.pulse = new Pulse({
      send: this.process.send,
      beat: () => this.beat(),
      silent: (seconds) => this.sayIsSilent(seconds),
    });
    this.gone = this.process.ended.then((verdict) => {
      this.takesTasks = false;
      this.pulse.stop();
      clearTimeout(this.idleTimer);
      for (const task of [...this.tasks]) task.end(this.failure(verdict));
    });
  }

  add(task: Task): void {
    clearTimeout(this.idleTimer);
    this.tasks.add(task);
    if (this.terms.isAlone) this.takesTasks = false;
    if (this.ready) this.dispatch(task, this.ready);
  }

  /** It takes no more tasks, and leaves once it has none. */
  retire(): void {
    this.takesTasks = false;
    if (this.tasks.size > 0) return;
    clearTimeout(this.idleTimer);
    this.pulse.stop();
    if (this.ready) this.process.close();
    else this.process.kill();
  }

  /** Each signal costs the worker a look at every process, so those of one moment go together. */
  signal(signal: Signal, claim: string, pid?: number): void {
    if (this.signals.size === 0) queueMicrotask(() => this.sendSignals());
    addTo(this.signals, signal, `${pid ?? ''}:${claim}`);
  }

  confirm(wasKilled: boolean, then: (wasForMemory: boolean) => void): void {
    this.pulse.confirm(wasKilled, then);
  }

  interruption(): ExitReason | undefined {
    return this.isDying ? this.failure(this.process.verdictSoFar()) : undefined;
  }

  release(task: Task): void {
    this.tasks.delete(task);
    this.freeLaneOf(task);
    const { spec, begunAt = Infinity } = task;
    if (now() - begunAt > WORTH_A_SWEEP_SECONDS || usesGpus(spec.step.shape))
      this.toSweep.push(spec.watched.claim);
    if (this.tasks.size > 0) return;
    if (!this.takesTasks) this.retire();
    else this.idleTimer = setTimeout(() => this.retire(), this.terms.idleSeconds * 1000);
  }

  private failure(verdict: ExitReason): ExitReason {
    const { isOutOfMemory, complaint } = this.process;
    const { host, terms, ready } = this;
    return failureOfWorker(verdict, {
      host,
      wasReady: Boolean(ready),
      isAlone: terms.isAlone,
      isOutOfMemory,
      complaint,
    });
  }

  private dispatch(task: Task, { view, lanes }: { view: NodeView; lanes: Lanes }): void {
    const lane = lanes.take(task.firstCore);
    this.inLane[lane.number] = task;
    task.start(lane, view);
  }

  private freeLaneOf(task: Task): void {
    const { lane } = task;
    if (!lane || this.inLane[lane.number] !== task || this.tasks.has(task) || !task.isLaneClean) return;
    this.inLane[lane.number] = undefined;
    this.ready?.lanes.give(lane, task.firstCore);
  }

  private hear([type, first = '', ...rest]: string[]): void {
    const task = this.inLane[Number(first)];
    switch (type) {
      case 'piece':
        this.piece = { stream: task?.streams[Number(rest[0]) as Stream] };
        this.piece.stream?.write(Buffer.of(Number(rest[1])));
        break;
      case 'sent':
        this.piece?.stream?.pieceSent(first === '1');
        this.piece = undefined;
        break;
      case 'fact':
        addTo(this.facts, first, rest.join(' '));
        break;
      case 'ready':
        this.begin(secondsOf(first) - secondsOf(rest[0]));
        break;
      case 'alive':
        this.pulse.answered(Number(first), Number(rest[0]));
        break;
      case 'lost':
        this.die();
        break;
      default:
        if (task) this.hearOfTask(task, type, rest);
    }
  }

  private hearOfTask(task: Task, type: string | undefined, [value = '', clock]: string[]): void {
    const time = secondsOf(clock) + (this.ready?.clockOffset ?? 0);
    if (type === 'pinned' && task.lane) task.lane.cpus = value;
    if (type === 'up') task.begin(Number(value), time);
    if (type === 'exit') task.exit(Number(value), time);
    if (type !== 'closed') return;
    task.streams[Number(value) as Stream].close();
    this.freeLaneOf(task);
  }

  private begin(clockOffset: number): void {
    const view = new NodeView(this.context.nodeSet.node(this.host) as Node, this.facts);
    // Where the clock is the time of day already, the difference is only that of the two readings.
    const ready = {
      view,
      lanes: new Lanes(view.cpus, this.process.send),
      clockOffset: clockOffset > 60 ? clockOffset : 0,
    };
    this.ready = ready;
    for (const task of [...this.tasks]) this.dispatch(task, ready);
  }

  /** The tasks have been signalled, by Slurm or by a worker that has lost a lane. */
  private die(): void {
    this.isDying = true;
    this.takesTasks = false;
  }

  private beat(): void {
    if (!this.ready) return;
    for (const claim of this.toSweep.splice(0)) this.signal('SIGKILL', claim);
    for (const task of this.tasks) task.tellWitness();
    const isInTheWay =
      this.pulse.silentSeconds >= UNRESPONSIVE_SECONDS && [...this.tasks].some((task) => task.isKilled);
    if (isInTheWay) this.process.kill();
  }

  private sendSignals(): void {
    for (const [signal, tasks] of this.signals)
      this.process.send(`signal ${signal.slice('SIG'.length)} ${tasks.join(' ')}`);
    this.signals.clear();
  }

  private sayIsSilent(seconds: number): void {
    if (!this.ready || this.isDying) return;
    this.context.say(
      `the worker on ${this.host} has not answered for ${duration(seconds)}. If Slurm finds the node dead, its steps run again elsewhere.`,
    );
  }
}

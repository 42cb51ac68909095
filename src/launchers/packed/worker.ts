import type { Node } from '../../allocation/allocation.ts';
import { addTo } from '../../base/lists.ts';
import { duration } from '../../base/words.ts';
import type { Signal } from '../../engine/ports.ts';
import type { ExitReason } from '../blame.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { failureOfWorker } from './failure.ts';
import { Heartbeat } from './heartbeat.ts';
import { Lanes } from './lanes.ts';
import { NodeView } from './node-view.ts';
import { type Framing, type Stream, secondsOf, unquoted } from './protocol.ts';
import type { WorkerSite } from './site.ts';
import { StepSignals } from './step-signals.ts';
import type { Task, TaskHost } from './task.ts';
import { TaskProcesses } from './task-processes.ts';
import type { TaskStream } from './task-stream.ts';
import { WorkerProcess } from './worker-process.ts';

export interface WorkerOptions {
  site: WorkerSite;
  /** How long it stays with nothing to run. */
  idleSeconds: number;
  /** It runs one task only, to find out whether that task is what kills workers. */
  isAlone: boolean;
}

/** A worker that has not answered for this long cannot be left to kill a task. */
const UNRESPONSIVE_SECONDS = 10;
const NUL = Buffer.of(0);
const TASK_FRAMES = new Set(['up', 'exit', 'pinned']);
const STREAM_FRAMES = new Set(['text', 'piece', 'waits', 'closed']);

/** One long-lived shell on a node, and the tasks that run in it. */
export class Worker implements TaskHost {
  readonly site: WorkerSite;
  readonly process: WorkerProcess;
  readonly heartbeat: Heartbeat;
  readonly processes: TaskProcesses;
  readonly taskFraming: Framing;
  /** Settles when its process has ended, and with it all its tasks. */
  readonly gone: Promise<void>;
  readonly proven = new Set<string>();
  takesTasks = true;
  private readonly host: string;
  private readonly stepSignals: StepSignals;
  private readonly tasks = new Set<Task>();
  /** By lane. A task stays until both its streams are closed, which may be after its end. */
  private readonly inLane: (Task | undefined)[] = [];
  private readonly facts = new Map<string, string[]>();
  private ready?: { view: NodeView; lanes: Lanes; clockOffset: number };
  /** Present between a `piece` and its `sent`. */
  private piece?: { stream?: TaskStream };
  private idleTimer?: NodeJS.Timeout;
  private isDying = false;

  /** Throws a system error when nothing could be started. */
  constructor(
    spec: RunSpec,
    private readonly context: RunContext,
    private readonly options: WorkerOptions,
  ) {
    this.site = options.site;
    this.host = spec.placement.hosts[0] ?? '';
    this.process = new WorkerProcess(spec, this.site, context, {
      frame: (words) => this.hear(words),
      bytes: (bytes) => {
        this.piece?.stream?.write(bytes);
        return this.piece !== undefined;
      },
      cancelled: () => this.die(),
    });
    const { send, taskFraming, ended } = this.process;
    this.taskFraming = taskFraming;
    this.heartbeat = new Heartbeat({
      send,
      beat: () => this.beat(),
      silent: (seconds) => this.sayIsSilent(seconds),
    });
    this.processes = new TaskProcesses(send, context.say);
    this.stepSignals = new StepSignals(this.heartbeat);
    this.gone = ended.then((reason) => {
      this.takesTasks = false;
      this.heartbeat.stop();
      this.processes.saySwept();
      clearTimeout(this.idleTimer);
      for (const task of [...this.tasks]) task.end(this.failure(reason));
    });
  }

  get isBusy(): boolean {
    return this.tasks.size > 0;
  }

  add(task: Task): void {
    clearTimeout(this.idleTimer);
    this.tasks.add(task);
    if (this.options.isAlone) this.takesTasks = false;
    if (this.ready) this.dispatch(task, this.ready);
  }

  /** It takes no more tasks, and leaves once it has none. */
  retire(): void {
    this.takesTasks = false;
    if (this.tasks.size > 0) return;
    clearTimeout(this.idleTimer);
    this.heartbeat.stop();
    if (this.site.isSlurm && !this.isDying) this.process.send('sweep', 'all');
    // An srun may still be waiting for its step, and reads no input until then.
    if (this.ready || !this.site.isSlurm) this.process.close();
    else this.process.kill();
  }

  interruption(): ExitReason | undefined {
    return this.isDying ? this.failure(this.process.reasonSoFar()) : undefined;
  }

  release(task: Task): void {
    this.tasks.delete(task);
    this.freeLaneOf(task);
    if (this.tasks.size > 0) return;
    if (!this.takesTasks) this.retire();
    else this.idleTimer = setTimeout(() => this.retire(), this.options.idleSeconds * 1000);
  }

  private failure(reason: ExitReason): ExitReason {
    const { isOutOfMemory, complaint } = this.process;
    const { host, options, ready } = this;
    return failureOfWorker(reason, {
      host,
      wasReady: Boolean(ready),
      isAlone: options.isAlone,
      isOutOfMemory,
      complaint,
    });
  }

  private dispatch(task: Task, { view, lanes }: { view: NodeView; lanes: Lanes }): void {
    task.start(() => {
      const lane = lanes.take(task.firstCore);
      this.inLane[lane.number] = task;
      return lane;
    }, view);
  }

  private freeLaneOf(task: Task): void {
    const { lane } = task;
    if (!lane || this.inLane[lane.number] !== task || this.tasks.has(task) || !task.isLaneClean) return;
    this.inLane[lane.number] = undefined;
    this.ready?.lanes.give(lane, task.firstCore);
  }

  private hear([type = '', first = '', ...rest]: string[]): void {
    if (TASK_FRAMES.has(type)) this.hearOfTask(type, this.inLane[Number(first)], rest);
    else if (STREAM_FRAMES.has(type)) this.hearOfStream(type, this.inLane[Number(first)], rest);
    else this.hearOfWorker(type, first, rest);
  }

  private hearOfTask(
    type: string,
    task: Task | undefined,
    [value = '', clock, ticks, left, kills]: string[],
  ): void {
    if (!task?.lane) return;
    const at = secondsOf(clock) + (this.ready?.clockOffset ?? 0);
    if (type === 'pinned') task.lane.cpus = value;
    else if (type === 'up') task.begin(Number(value), at);
    else {
      const cpuSeconds = task.lane.takeCpuSeconds(Number(ticks));
      const memoryKillsBefore = kills ? Number(kills) : undefined;
      task.exit({ code: Number(value), at, cpuSeconds, killedLeftovers: left === '1', memoryKillsBefore });
    }
  }

  private hearOfStream(type: string, task: Task | undefined, [number, ...words]: string[]): void {
    const stream = task?.streams[Number(number) as Stream] as TaskStream | undefined;
    if (type === 'piece') this.piece = { stream };
    if (!task || !stream) return;
    const hasNul = type === 'piece' && words.shift() === '1';
    stream.write(unquoted(words));
    if (hasNul) stream.write(NUL);
    if (type === 'waits') stream.relayWaits();
    if (type !== 'closed') return;
    stream.close();
    this.freeLaneOf(task);
  }

  private hearOfWorker(type: string, first: string, rest: string[]): void {
    switch (type) {
      case 'sent':
        this.piece = undefined;
        break;
      case 'fact':
        addTo(this.facts, first, rest.join(' '));
        break;
      case 'ready':
        this.begin(secondsOf(first) - secondsOf(rest[0]));
        break;
      case 'synced':
      case 'alive':
        this.heartbeat.answered(Number(first), Number(rest[0] ?? 0));
        break;
      case 'signalled':
        // A program that exits 0 on this signal has not finished its work.
        if (first === 'TERM') this.die();
        this.stepSignals.hear(`SIG${first}` as Signal, rest[0] as 'first' | 'all', [...this.tasks]);
        break;
      case 'left':
        this.processes.noteSwept(unquoted([first, ...rest]).toString());
        break;
      case 'lost':
        this.die();
    }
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
    if (this.ready && this.tasks.size === 0) this.retire();
  }

  private beat(): void {
    if (!this.ready) return;
    this.processes.sweep();
    for (const task of this.tasks) task.tellWitness();
    const isInTheWay =
      this.heartbeat.silentSeconds >= UNRESPONSIVE_SECONDS && [...this.tasks].some((task) => task.isKilled);
    if (isInTheWay) this.process.kill();
  }

  private sayIsSilent(seconds: number): void {
    if (!this.ready || this.isDying) return;
    const outlook = this.site.isSlurm ? ' If Slurm finds the node dead, its steps run again elsewhere.' : '';
    this.context.say(`the worker on ${this.host} has not answered for ${duration(seconds)}.${outlook}`);
  }
}

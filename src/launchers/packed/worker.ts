import type { Node } from '../../allocation/allocation.ts';
import { addTo } from '../../base/lists.ts';
import { duration } from '../../base/words.ts';
import type { Signal } from '../../engine/ports.ts';
import type { ExitReason } from '../blame.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { clockSeconds } from '../reports.ts';
import { Heartbeat, SETTLE_MS } from './heartbeat.ts';
import { Lane } from './lane.ts';
import { NodeView } from './node-view.ts';
import { quotedBytes } from './protocol.ts';
import type { Task, TaskHost } from './task.ts';
import { TaskProcesses } from './task-processes.ts';
import type { TaskStream } from './task-stream.ts';
import { WorkerProcess } from './worker-process.ts';

/** A worker that has not answered for this long cannot be left to kill a task. */
const UNRESPONSIVE_SECONDS = 10;
const NUL = Buffer.of(0);

/** One long-lived shell on a node, and the tasks that run in it. */
export class Worker implements TaskHost {
  readonly isSlurm: boolean;
  readonly process: WorkerProcess;
  readonly identities: string[];
  readonly heartbeat: Heartbeat;
  readonly processes: TaskProcesses;
  /** Settles when its process has ended, and with it all its tasks. */
  readonly gone: Promise<void>;
  readonly tasks = new Set<Task>();
  takesTasks = true;
  /** By lane. A task stays until both its streams are closed, which may be after its end. */
  private readonly inLane: (Task | undefined)[] = [];
  private readonly idleLanes: Lane[] = [];
  private readonly facts = new Map<string, string[]>();
  /** Present once the worker is ready. */
  private view?: NodeView;
  private clockOffset = 0;
  /** Present between a `piece` and its `sent`. */
  private piece?: { stream?: TaskStream };
  /** How often each signal has reached all its processes, less the times that this was taken into account. */
  private readonly signalsToAll = new Map<Signal, number>();
  private idleTimer?: NodeJS.Timeout;
  private isDying = false;

  /**
   * It stays for `idleSeconds` with nothing to run. With `isAlone` it runs one task only, to find out whether that task
   * is what kills workers. Throws a system error when nothing could be started.
   */
  constructor(
    spec: RunSpec,
    private readonly context: RunContext,
    readonly idleSeconds: number,
    private readonly isAlone: boolean,
  ) {
    this.isSlurm = spec.allocation.kind !== 'local';
    this.process = new WorkerProcess(spec, context, {
      frame: (words) => this.hear(words),
      bytes: (bytes) => {
        this.piece?.stream?.write(bytes);
        return this.piece !== undefined;
      },
      cancelled: () => this.die(),
      awaitsMore: () => this.tasks.size > 0,
    });
    const { send, ended, identities } = this.process;
    this.identities = identities;
    this.heartbeat = new Heartbeat({
      send,
      beat: () => this.beat(),
      silent: (seconds) => this.sayIsSilent(seconds),
    });
    this.processes = new TaskProcesses(send, context.say);
    this.gone = ended.then(() => {
      this.takesTasks = false;
      this.heartbeat.stop();
      this.processes.saySwept();
      clearTimeout(this.idleTimer);
      for (const task of [...this.tasks]) task.end(this.failure());
    });
  }

  add(task: Task): void {
    clearTimeout(this.idleTimer);
    this.tasks.add(task);
    if (this.isAlone) this.takesTasks = false;
    if (this.view) task.start(this.view);
  }

  /** There are only as many lanes as there have been tasks at once. Pinning costs a process, so one on `cpus` is preferred. */
  takeLane(task: Task, cpus: string): Lane {
    const at = this.idleLanes.findLastIndex(({ pinnedTo }) => pinnedTo === cpus);
    const [idle] = this.idleLanes.splice(Math.max(0, at), 1);
    const lane = idle ?? new Lane(this.inLane.length, this.view?.cpus ?? '', this.process.send);
    this.inLane[lane.number] = task;
    lane.pin(cpus);
    return lane;
  }

  /** It takes no more tasks, and leaves once it has none. */
  retire(): void {
    this.takesTasks = false;
    if (this.tasks.size > 0) return;
    clearTimeout(this.idleTimer);
    this.heartbeat.stop();
    if (this.isSlurm && !this.isDying) this.process.send('sweep', 'all');
    // An srun may still be waiting for its step, and reads no input until then.
    if (this.view || !this.isSlurm) this.process.close();
    else this.process.terminate();
  }

  interruption(): ExitReason | undefined {
    return this.isDying ? this.failure() : undefined;
  }

  release(task: Task): void {
    this.tasks.delete(task);
    this.freeLaneOf(task);
    if (this.tasks.size > 0) return;
    if (!this.takesTasks) this.retire();
    else this.idleTimer = setTimeout(() => this.retire(), this.idleSeconds * 1000);
  }

  private failure(): ExitReason {
    return this.process.failure(this.view !== undefined, this.isAlone);
  }

  private freeLaneOf(task: Task): void {
    const { lane } = task;
    if (!lane || this.inLane[lane.number] !== task || this.tasks.has(task) || !task.isLaneClean) return;
    this.inLane[lane.number] = undefined;
    this.idleLanes.push(lane);
  }

  private hear([type, first = '', ...rest]: string[]): void {
    const task = this.inLane[Number(first)];
    const [value = '', clock, ticks, leftovers, kills] = rest;
    switch (type) {
      case 'up':
        task?.begin(Number(value), clockSeconds(clock) + this.clockOffset);
        break;
      case 'exit':
        task?.exit({
          code: Number(value),
          at: clockSeconds(clock) + this.clockOffset,
          cpuSeconds: task.lane?.takeCpuSeconds(Number(ticks)) ?? 0,
          killedLeftovers: leftovers === '1',
          memoryKillsBefore: kills ? Number(kills) : undefined,
        });
        break;
      case 'pinned':
        if (task?.lane) task.lane.cpus = value;
        break;
      case 'text':
      case 'piece':
      case 'waits':
      case 'closed':
        this.hearOfStream(type, task, rest);
        break;
      case 'sent':
        this.piece = undefined;
        break;
      case 'fact':
        addTo(this.facts, first, rest.join(' '));
        break;
      case 'ready':
        this.begin(clockSeconds(first) - clockSeconds(value));
        break;
      case 'synced':
      case 'alive':
        this.heartbeat.answered(Number(first), Number(value));
        break;
      case 'signalled':
        this.hearSignal(`SIG${first}` as Signal, value === 'all');
        break;
      case 'left':
        this.processes.noteSwept(quotedBytes([first, ...rest]).toString());
        break;
      case 'lost':
        this.die();
    }
  }

  private hearOfStream(type: string, task: Task | undefined, [descriptor, ...words]: string[]): void {
    const stream = task?.streams[Number(descriptor) - 1] as TaskStream | undefined;
    if (type === 'piece') this.piece = { stream };
    if (!task || !stream) return;
    const hasNul = type === 'piece' && words.shift() === '1';
    stream.write(quotedBytes(words));
    if (hasNul) stream.write(NUL);
    if (type === 'waits') stream.relayWaits();
    if (type !== 'closed') return;
    stream.close();
    this.freeLaneOf(task);
  }

  /**
   * Slurm has signalled the step, as for `#SBATCH --signal` with no `B:`. Under proctrack/cgroup only the worker's first
   * process gets the signal, so it is forwarded. Elsewhere it reaches all, and the tasks have had it already.
   */
  private hearSignal(signal: Signal, hasReachedAll: boolean): void {
    // A program that exits 0 on this signal has not finished its work.
    if (signal === 'SIGTERM') this.die();
    const { signalsToAll } = this;
    const tasks = [...this.tasks];
    const forward = () => {
      const times = signalsToAll.get(signal) ?? 0;
      if (times > 0) signalsToAll.set(signal, times - 1);
      else for (const task of tasks) task.forwardOutsideSignal(signal);
    };
    for (const task of tasks) task.noteOutsideSignal(signal);
    if (hasReachedAll) signalsToAll.set(signal, (signalsToAll.get(signal) ?? 0) + 1);
    else setTimeout(() => this.heartbeat.sync(forward), SETTLE_MS);
  }

  private begin(clockOffset: number): void {
    this.view = new NodeView(this.context.nodeSet.node(this.process.host) as Node, this.facts);
    // Where the clock is the time of day already, the difference is only that of the two readings.
    if (clockOffset > 60) this.clockOffset = clockOffset;
    for (const task of [...this.tasks]) task.start(this.view);
  }

  /** The tasks have been signalled, by Slurm or by a worker that has lost a lane. */
  private die(): void {
    this.isDying = true;
    this.takesTasks = false;
    if (this.view) this.retire();
  }

  private beat(): void {
    if (!this.view) return;
    this.processes.sweep();
    for (const task of this.tasks) task.tellWitness();
    const isInTheWay =
      this.heartbeat.silentSeconds >= UNRESPONSIVE_SECONDS && [...this.tasks].some((task) => task.isKilled);
    if (isInTheWay) this.process.terminate();
  }

  private sayIsSilent(seconds: number): void {
    if (!this.view || this.isDying) return;
    const outlook = this.isSlurm ? ' If Slurm finds the node dead, its steps run again elsewhere.' : '';
    this.context.say(
      `the worker on ${this.process.host} has not answered for ${duration(seconds)}.${outlook}`,
    );
  }
}

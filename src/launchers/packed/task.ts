import { EXIT } from '../../base/errors.ts';
import { signalCode } from '../../base/signals.ts';
import type { AttemptEvent, Ending, Signal, Witness } from '../../engine/ports.ts';
import { usesGpus } from '../../placement/shape.ts';
import type { Stream } from '../../process/tail.ts';
import { endAttempt } from '../attempt-end.ts';
import { type ExitReason, ownExit } from '../blame.ts';
import type { LaunchedAttempt, RunContext, RunSpec } from '../launcher.ts';
import { outputsOf } from '../outputs.ts';
import { isUnderShell } from '../shell-line.ts';
import { OUT_OF_MEMORY } from '../srun/message-reader.ts';
import { StepOutput } from '../step-output.ts';
import type { Heartbeat } from './heartbeat.ts';
import type { Lane } from './lane.ts';
import type { NodeView } from './node-view.ts';
import { TaskPipe } from './task-pipe.ts';
import type { TaskProcesses } from './task-processes.ts';
import { taskScript } from './task-script.ts';
import { TaskStream } from './task-stream.ts';
import { taskVariables } from './task-variables.ts';
import type { WorkerProcess } from './worker-process.ts';

/** What a task needs of its worker. */
export interface TaskHost {
  /**
   * As in a Slurm step, a task's processes are all that carry its claim, it is pinned to its cores, and what it
   * leaves running is killed. Otherwise a task is its process group, as a local step is.
   */
  readonly isSlurm: boolean;
  readonly process: WorkerProcess;
  readonly heartbeat: Heartbeat;
  readonly processes: TaskProcesses;
  takeLane(task: Task, cpus: string): Lane;
  /** Present once the worker is being ended, since no exit is a task's own from then on. */
  interruption(): ExitReason | undefined;
  /** The task has no further use for the worker. */
  release(task: Task): void;
}

/** What its lane saw of a task's end. */
interface TaskExit {
  code: number;
  /** By the node's clock. */
  at: number;
  cpuSeconds: number;
  killedLeftovers: boolean;
  /** How many processes of the worker's cgroup the kernel had killed for memory when it started, if SIGKILL ended it. */
  memoryKillsBefore?: number;
}

/** What the task left behind is killed when its pipes are still open this long after its end. */
const SWEEP_MS = 200;
/** To look for what a task left running takes milliseconds, so after shorter ones that waits for the worker's end. */
const WORTH_A_SWEEP_SECONDS = 1;
/** A task that ran this long may have saved its work on a signal, so the worker is asked whether one came. */
const WORTH_A_SYNC_SECONDS = 0.25;
/** The kernel counts CPU time in hundredths of a second, which says little of a shorter task. */
const MEASURABLE_SECONDS = 0.5;

/** One attempt at a packed step. */
export class Task implements LaunchedAttempt {
  readonly output: StepOutput;
  /** Its standard output and error. */
  readonly streams: (TaskStream | TaskPipe)[] = [];
  stepId?: string;
  lane?: Lane;
  witness?: Witness;
  isKilled = false;
  private view?: NodeView;
  private gpus?: string[];
  private program?: string;
  private wasSignalled = false;
  private hasExited = false;
  private usage?: Ending['usage'];
  private killedLeftovers = false;
  /** How its first process ended, once that is known to be its own doing. */
  private result?: ExitReason;
  private hasEnded = false;
  private isWitnessTold = false;
  private readonly pendingSignals: Signal[] = [];
  private timer?: NodeJS.Timeout;

  /** Throws a system error when it can make no pipe. */
  constructor(
    readonly spec: RunSpec,
    readonly context: RunContext,
    private readonly host: TaskHost,
    readonly emit: (event: AttemptEvent) => void,
  ) {
    this.output = new StepOutput(this, outputsOf(spec));
    try {
      for (const name of ['out', 'err'] as const) this.streams.push(this.newStream(name));
    } catch (error) {
      this.streams[0]?.complete();
      throw error;
    }
  }

  /** Nothing of this task can reach the next one in its lane. */
  get isLaneClean(): boolean {
    return this.streams.every((stream) => stream instanceof TaskPipe || stream.isSpent);
  }

  start(view: NodeView): void {
    const { spec, host, output } = this;
    const { step, placement } = spec;
    const gpus = usesGpus(step.shape) ? view.gpusOf(spec) : { variables: {}, physical: [] };
    if ('fault' in gpus) {
      this.end({ code: EXIT.notExecutable, cause: { kind: 'not-executed', reason: gpus.fault } });
      return;
    }
    const cpus = host.isSlurm ? view.cpusOf(placement.shares[0]?.cores ?? [], step.shape) : view.cpus;
    [this.lane, this.view, this.gpus] = [host.takeLane(this, cpus), view, gpus.physical];
    if (host.isSlurm) this.stepId = view.stepId;
    output.prepare();
    output.open();
    const pipes = this.streams.filter((stream) => stream instanceof TaskPipe);
    const piping = pipes.length > 0 ? `exec ${pipes.map((pipe) => pipe.redirection).join(' ')}||exit;` : '';
    const { setup, text, program } = taskScript(spec, taskVariables(spec, gpus.variables), output, view);
    this.program = program;
    this.lane.run(setup, piping + text);
  }

  begin(pid: number, start: number): void {
    const { host = '', onlineCpus = '' } = this.view ?? {};
    this.witness = { rank: 0, host, pid, start, cpus: this.lane?.cpus ?? '', onlineCpus, gpus: this.gpus };
    this.emit({ type: 'begun', stepId: this.stepId, output: this.output.path() });
    for (const signal of this.pendingSignals.splice(0)) this.signal(signal);
  }

  /** The witness goes with the task's end. A long task's is told meanwhile too. */
  tellWitness(): void {
    if (!this.witness || !this.spec.watched.witness || this.isWitnessTold) return;
    this.isWitnessTold = true;
    this.emit({ type: 'witnessed', ranks: [this.witness] });
  }

  exit({ code, at, cpuSeconds, killedLeftovers, memoryKillsBefore }: TaskExit): void {
    const { heartbeat, processes, isSlurm } = this.host;
    const seconds = at - (this.witness?.start ?? at);
    [this.hasExited, this.killedLeftovers] = [true, killedLeftovers];
    if (this.witness) this.witness.end = at;
    if (this.program && code !== EXIT.notFound && code !== EXIT.notExecutable)
      this.view?.proven.add(this.program);
    if (seconds >= MEASURABLE_SECONDS) this.usage = { cpuSeconds };
    if (isSlurm && (seconds > WORTH_A_SWEEP_SECONDS || usesGpus(this.spec.step.shape)))
      processes.markForSweep(this.spec.watched.claim);
    const drain = (wasForMemory = false) => this.drain(wasForMemory ? OUT_OF_MEMORY : ownExit(code));
    // The worker may be being killed with it, a process at a time.
    if (code > 128 && !this.wasSignalled) heartbeat.confirm(memoryKillsBefore, drain);
    else if (isSlurm && seconds >= WORTH_A_SYNC_SECONDS) heartbeat.sync(() => drain());
    else drain();
  }

  signal(signal: Signal): void {
    if (this.hasEnded) return;
    this.wasSignalled = true;
    if (!this.lane) this.end(ownExit(signalCode(signal)));
    else if (this.witness) this.host.processes.signal(signal, this.allProcesses(this.witness.pid));
    else this.pendingSignals.push(signal);
  }

  noteOutsideSignal(signal: Signal): void {
    if (this.lane && !this.result) this.emit({ type: 'signalled', signal });
  }

  /** Slurm would have signalled only the program. Where that runs under a line's shell, only its group reaches it. */
  forwardOutsideSignal(signal: Signal): void {
    if (!this.witness || this.hasExited) return;
    this.host.processes.signal(signal, `${isUnderShell(this.spec) ? '-' : ''}${this.witness.pid}`);
  }

  kill(): void {
    this.isKilled = true;
    for (const stream of this.streams) stream.drop();
    this.output.stopWaiting();
    this.signal('SIGKILL');
  }

  end(reason: ExitReason): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    clearTimeout(this.timer);
    for (const stream of this.streams) stream.complete();
    this.host.release(this);
    const { witness, usage, killedLeftovers } = this;
    const ranks = witness && this.spec.watched.witness ? [witness] : undefined;
    void endAttempt(this.output, { ...reason, ranks, usage, killedLeftovers });
  }

  private newStream(name: Stream): TaskStream | TaskPipe {
    const { host, output } = this;
    const completed = () => this.endIfDrained();
    if (!host.isSlurm) return new TaskPipe(name, output, { lingered: () => this.killLeftovers(), completed });
    const send = (verb: 'more' | 'end') => this.lane?.send(verb, name === 'out' ? '1' : '2');
    return new TaskStream(name, output, host.process.taskFraming, { send, completed });
  }

  private allProcesses(pid: number): string {
    return this.host.isSlurm ? `${this.hasExited ? '' : pid}:${this.spec.watched.claim}` : `-${pid}`;
  }

  private endIfDrained(): void {
    if (this.result && this.streams.every((stream) => stream.isComplete)) this.end(this.result);
  }

  private drain(result: ExitReason): void {
    if (this.hasEnded) return;
    this.result = this.host.interruption() ?? result;
    this.emit({ type: 'exited' });
    this.endIfDrained();
    if (this.hasEnded) return;
    for (const stream of this.streams) stream.drain();
    if (this.host.isSlurm) this.timer = setTimeout(() => this.killLeftovers(), SWEEP_MS);
  }

  /** Without Slurm, what was left in its process group has had only SIGTERM. */
  private killLeftovers(): void {
    const { processes, isSlurm } = this.host;
    if (isSlurm) {
      processes.markForSweep(this.spec.watched.claim);
      processes.sweep();
    } else if (this.killedLeftovers) processes.signal('SIGKILL', `-${this.witness?.pid}`);
  }
}

import { EXIT } from '../../base/errors.ts';
import { signalCode } from '../../base/signals.ts';
import type { AttemptEvent, Ending, Signal, Witness } from '../../engine/ports.ts';
import { usesGpus } from '../../placement/shape.ts';
import { AttemptEnd } from '../attempt-end.ts';
import { blame, type ExitReason } from '../blame.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { type Outputs, outputsOf, perRankOf, rankFactsOf } from '../outputs.ts';
import { isUnderShell } from '../shell-line.ts';
import { OUT_OF_MEMORY } from '../srun/message-reader.ts';
import type { StepOutput } from '../step-output.ts';
import type { Heartbeat } from './heartbeat.ts';
import type { Lane } from './lanes.ts';
import type { NodeView } from './node-view.ts';
import type { Framing, Stream } from './protocol.ts';
import type { WorkerSite } from './site.ts';
import type { SignalledTask } from './step-signals.ts';
import { TaskPipe } from './task-pipe.ts';
import type { TaskProcesses } from './task-processes.ts';
import { taskScript } from './task-script.ts';
import { TaskStream } from './task-stream.ts';

/** What a task needs of its worker. */
export interface TaskHost {
  readonly site: WorkerSite;
  readonly heartbeat: Heartbeat;
  readonly processes: TaskProcesses;
  readonly taskFraming: Framing;
  /** The programs that its tasks have started. */
  readonly proven: Set<string>;
  /** Present once the worker is being ended, since no exit is a task's own from then on. */
  interruption(): ExitReason | undefined;
  /** The task has no further use for the worker. */
  release(task: Task): void;
}

/** What its lane saw of a task's end. */
export interface TaskExit {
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
export class Task implements SignalledTask {
  readonly output: StepOutput;
  readonly streams: Record<Stream, TaskStream | TaskPipe>;
  lane?: Lane;
  witness?: Witness;
  isKilled = false;
  private readonly files: Outputs;
  private readonly attemptEnd: AttemptEnd;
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
    private readonly spec: RunSpec,
    context: RunContext,
    private readonly host: TaskHost,
    private readonly emit: (event: AttemptEvent) => void,
  ) {
    this.files = outputsOf(spec);
    this.attemptEnd = new AttemptEnd(spec, this.files, context, emit);
    this.output = this.attemptEnd.output;
    const out = this.newStream(1);
    try {
      this.streams = { 1: out, 2: this.newStream(2) };
    } catch (error) {
      out.complete();
      throw error;
    }
  }

  get firstCore(): number {
    return this.spec.placement.shares[0]?.cores[0] ?? -1;
  }

  get opensOwnFiles(): boolean {
    return Boolean(this.files.out?.perRank || this.files.err?.perRank);
  }

  /** Nothing of this task can reach the next one in its lane. */
  get isLaneClean(): boolean {
    return this.streams[1].isSpent && this.streams[2].isSpent;
  }

  start(takeLane: () => Lane, view: NodeView): void {
    const { spec } = this;
    const { step, placement } = spec;
    const { site } = this.host;
    const gpus = usesGpus(step.shape) ? site.taskGpus(spec, view) : { variables: {}, physical: [] };
    if ('fault' in gpus) {
      this.end({ code: EXIT.notExecutable, cause: { kind: 'not-executed', reason: gpus.fault } });
      return;
    }
    const lane = takeLane();
    [this.lane, this.view, this.gpus] = [lane, view, gpus.physical];
    const stepId = site.isSlurm ? view.stepId : undefined;
    this.attemptEnd.stepId = stepId;
    this.output.prepare(placement);
    this.output.open(stepId);
    if (site.isSlurm) lane.pin(view.cpusOf(placement.shares[0]?.cores ?? [], step.shape));
    const script = taskScript(spec, {
      variables: site.taskVariables(spec),
      gpus: gpus.variables,
      pipes: Object.values(this.streams).flatMap((stream) => (stream instanceof TaskPipe ? stream.path : [])),
      files: perRankOf(this.files),
      facts: rankFactsOf(placement, 0, stepId),
      hasBashEnv: view.hasBashEnv,
      proven: this.host.proven,
    });
    this.program = script.program;
    lane.send('run', script.text);
  }

  begin(pid: number, start: number): void {
    const { host = '', onlineCpus = '' } = this.view ?? {};
    this.witness = { rank: 0, host, pid, start, cpus: this.lane?.cpus ?? '', onlineCpus, gpus: this.gpus };
    this.emit({ type: 'begun', stepId: this.attemptEnd.stepId, output: this.attemptEnd.outputPath() });
    for (const signal of this.pendingSignals.splice(0)) this.signal(signal);
  }

  /** The witness goes with the task's end. A long task's is told meanwhile too. */
  tellWitness(): void {
    if (!this.witness || !this.spec.watched.witness || this.isWitnessTold) return;
    this.isWitnessTold = true;
    this.emit({ type: 'witnessed', ranks: [this.witness] });
  }

  exit({ code, at, cpuSeconds, killedLeftovers, memoryKillsBefore }: TaskExit): void {
    const { heartbeat, processes, proven, site } = this.host;
    const seconds = at - (this.witness?.start ?? at);
    [this.hasExited, this.killedLeftovers] = [true, killedLeftovers];
    if (this.witness) this.witness.end = at;
    if (this.program && code !== EXIT.notFound && code !== EXIT.notExecutable) proven.add(this.program);
    if (seconds >= MEASURABLE_SECONDS) this.usage = { cpuSeconds };
    if (site.isSlurm && (seconds > WORTH_A_SWEEP_SECONDS || usesGpus(this.spec.step.shape)))
      processes.markForSweep(this.spec.watched.claim);
    const drain = (wasForMemory = false) => this.drain(wasForMemory ? OUT_OF_MEMORY : exited(code));
    // The worker may be being killed with it, a process at a time.
    if (code > 128 && !this.wasSignalled) heartbeat.confirm(memoryKillsBefore, drain);
    else if (site.isSlurm && seconds >= WORTH_A_SYNC_SECONDS) heartbeat.sync(() => drain());
    else drain();
  }

  signal(signal: Signal): void {
    if (this.hasEnded) return;
    this.wasSignalled = true;
    if (!this.lane) this.end(exited(signalCode(signal)));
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
    for (const stream of Object.values(this.streams)) stream.drop();
    this.attemptEnd.stopWaiting();
    this.signal('SIGKILL');
  }

  end(reason: ExitReason): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    clearTimeout(this.timer);
    this.streams[1].complete();
    this.streams[2].complete();
    this.host.release(this);
    const { witness, usage, killedLeftovers } = this;
    const ranks = witness && this.spec.watched.witness ? [witness] : undefined;
    void this.attemptEnd.finish({ ...reason, ranks, usage, killedLeftovers });
  }

  private newStream(number: Stream): TaskStream | TaskPipe {
    const name = number === 1 ? 'out' : 'err';
    const completed = () => this.endIfDrained();
    if (!this.host.site.isSlurm)
      return new TaskPipe(name, this.output, { lingered: () => this.killLeftovers(), completed });
    return new TaskStream(name, this.output, this.host.taskFraming, {
      askForMore: () => this.lane?.send('more', String(number)),
      askForEndMark: () => this.lane?.send('end', String(number)),
      completed,
    });
  }

  private allProcesses(pid: number): string {
    return this.host.site.isSlurm ? `${this.hasExited ? '' : pid}:${this.spec.watched.claim}` : `-${pid}`;
  }

  private endIfDrained(): void {
    if (this.result && this.streams[1].isComplete && this.streams[2].isComplete) this.end(this.result);
  }

  private drain(result: ExitReason): void {
    if (this.hasEnded) return;
    this.result = this.host.interruption() ?? result;
    this.emit({ type: 'exited' });
    this.endIfDrained();
    if (this.hasEnded) return;
    for (const stream of Object.values(this.streams)) stream.drain();
    if (this.host.site.isSlurm) this.timer = setTimeout(() => this.killLeftovers(), SWEEP_MS);
  }

  /** Without Slurm, what was left in its process group has had only SIGTERM. */
  private killLeftovers(): void {
    const { processes, site } = this.host;
    if (site.isSlurm) {
      processes.markForSweep(this.spec.watched.claim);
      processes.sweep();
    } else if (this.killedLeftovers) processes.signal('SIGKILL', `-${this.witness?.pid}`);
  }
}

function exited(code: number): ExitReason {
  return { ...blame({ ranks: 1, code, failures: [] }), suspectsNode: false };
}

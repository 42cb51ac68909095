import { EXIT } from '../../base/errors.ts';
import { signalCode } from '../../base/signals.ts';
import { now } from '../../base/timers.ts';
import type { AttemptEvent, Signal, Witness } from '../../engine/ports.ts';
import { usesGpus } from '../../placement/shape.ts';
import { blame, type ExitReason } from '../blame.ts';
import { LastLines } from '../last-lines.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { type Outputs, outputsOf, pathOf, perRankOf, type RankFacts } from '../outputs.ts';
import { StepOutput } from '../step-output.ts';
import { OUT_OF_MEMORY } from './failure.ts';
import type { Lane } from './lanes.ts';
import type { NodeView } from './node-view.ts';
import type { Stream } from './protocol.ts';
import { taskScript } from './task-script.ts';
import { TaskStream } from './task-stream.ts';

/** What a task needs of its worker. */
export interface TaskHost {
  /** With no `pid`, only what the task left behind is meant. */
  signal(signal: Signal, claim: string, pid?: number): void;
  /** Calls back if the worker still lives a moment from now, and says whether the kernel killed for memory. */
  confirm(wasKilled: boolean, then: (wasForMemory: boolean) => void): void;
  /** Present once the worker is being ended, since no exit is a task's own from then on. */
  interruption(): ExitReason | undefined;
  /** The task has no further use for the worker. */
  release(task: Task): void;
}

/** What the task left behind is killed when its pipes are still open this long after its end. */
const SWEEP_MS = 200;
/** A process that even that did not end keeps them open, and is not waited for. */
const FLUSH_MS = 1000;

/** One attempt at a packed step. */
export class Task {
  readonly output: StepOutput;
  readonly streams: Record<Stream, TaskStream>;
  lane?: Lane;
  witness?: Witness;
  begunAt?: number;
  private wasSignalled = false;
  isKilled = false;
  private readonly files: Outputs;
  private view?: NodeView;
  private gpus?: string[];
  private hasExited = false;
  /** How its first process ended, once that is known to be its own doing. */
  private result?: ExitReason;
  private hasEnded = false;
  private isWitnessTold = false;
  private readonly pendingSignals: Signal[] = [];
  private timer?: NodeJS.Timeout;
  private stopWaitingForOutput?: () => void;

  constructor(
    readonly spec: RunSpec,
    context: RunContext,
    private readonly host: TaskHost,
    private readonly emit: (event: AttemptEvent) => void,
  ) {
    this.files = outputsOf(spec);
    const prefix = context.lone ? '' : context.prefixOf(spec.step);
    this.output = new StepOutput(context.sinks, this.files, prefix, () => emit({ type: 'output-lost' }));
    const review = () => this.review();
    this.streams = {
      1: new TaskStream('out', this.output, () => this.lane?.send('more', '1'), review),
      2: new TaskStream('err', this.output, () => this.lane?.send('more', '2'), review),
    };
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

  start(lane: Lane, view: NodeView): void {
    const { step, placement } = this.spec;
    const { cores = [], gpus: ids = [] } = placement.shares[0] ?? {};
    const gpus = usesGpus(step.shape) ? view.gpusOf(ids) : { variables: {}, physical: [] };
    if ('fault' in gpus) {
      this.end({ code: EXIT.notExecutable, cause: { kind: 'not-executed', reason: gpus.fault } });
      return;
    }
    [this.lane, this.view, this.gpus] = [lane, view, gpus.physical];
    this.output.prepare(placement);
    this.output.open(view.stepId);
    lane.pin(view.cpusOf(cores, step.shape));
    lane.run(taskScript(this.spec, gpus.variables, perRankOf(this.files), this.facts()));
  }

  begin(pid: number, start: number): void {
    const { host = '', onlineCpus = '', stepId } = this.view ?? {};
    this.witness = { rank: 0, host, pid, start, cpus: this.lane?.cpus ?? '', onlineCpus, gpus: this.gpus };
    this.begunAt = now();
    this.emit({ type: 'begun', stepId, output: this.outputPath() });
    for (const signal of this.pendingSignals.splice(0)) this.signal(signal);
  }

  /** The witness goes with the task's end. A long task's is told meanwhile too. */
  tellWitness(): void {
    if (!this.witness || !this.spec.watched.witness || this.isWitnessTold) return;
    this.isWitnessTold = true;
    this.emit({ type: 'witnessed', ranks: [this.witness] });
  }

  exit(code: number, at: number): void {
    this.hasExited = true;
    if (this.witness) this.witness.end = at;
    if (code <= 128 || this.wasSignalled) this.drain(exited(code));
    // The worker may be being killed with it, a process at a time.
    else
      this.host.confirm(code === signalCode('SIGKILL'), (wasForMemory) =>
        this.drain(wasForMemory ? OUT_OF_MEMORY : exited(code)),
      );
  }

  signal(signal: Signal): void {
    if (this.hasEnded) return;
    this.wasSignalled = true;
    if (!this.lane) this.end(exited(signalCode(signal)));
    else if (this.hasExited) this.host.signal(signal, this.spec.watched.claim);
    else if (this.witness) this.host.signal(signal, this.spec.watched.claim, this.witness.pid);
    else this.pendingSignals.push(signal);
  }

  kill(): void {
    this.isKilled = true;
    for (const stream of Object.values(this.streams)) stream.drop();
    this.signal('SIGKILL');
    this.stopWaitingForOutput?.();
  }

  end(verdict: ExitReason): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    clearTimeout(this.timer);
    this.streams[1].complete();
    this.streams[2].complete();
    this.host.release(this);
    const written = new Promise<void>((done) => {
      this.stopWaitingForOutput = done;
      void this.output.close().then(done);
      if (this.isKilled) done();
    });
    void written.then(() => {
      const { lost, tail } = this.output;
      const cause = lost ? ({ kind: 'output-lost', ...lost } as const) : verdict.cause;
      const lastLines =
        verdict.code === 0
          ? tail.lines()
          : new LastLines(this.spec.step, tail, this.files).ofFailure(undefined, this.facts());
      const ranks = this.witness && this.spec.watched.witness ? [this.witness] : undefined;
      this.emit({ type: 'ended', ...verdict, ranks, cause, lastLines, output: this.outputPath() });
    });
  }

  private review(): void {
    if (this.result && this.streams[1].isComplete && this.streams[2].isComplete) this.end(this.result);
  }

  private drain(result: ExitReason): void {
    if (this.hasEnded) return;
    this.result = this.host.interruption() ?? result;
    this.emit({ type: 'exited' });
    this.review();
    if (this.hasEnded) return;
    for (const stream of Object.values(this.streams)) stream.release();
    this.timer = setTimeout(() => {
      this.host.signal('SIGKILL', this.spec.watched.claim);
      this.timer = setTimeout(() => this.flush(), FLUSH_MS);
    }, SWEEP_MS);
  }

  private flush(): void {
    for (const number of [1, 2] as const) {
      const stream = this.streams[number];
      if (!stream.isComplete) this.lane?.send('flush', `${number} ${stream.expectMark()}`);
    }
  }

  private outputPath(): string | undefined {
    return this.files.out && this.view && pathOf(this.files.out, this.facts());
  }

  private facts(): RankFacts {
    return { t: 0, n: 0, N: this.view?.host.replace(/\..*/, ''), s: this.view?.stepId };
  }
}

function exited(code: number): ExitReason {
  return { ...blame({ ranks: 1, code, failures: [] }), suspectsNode: false };
}

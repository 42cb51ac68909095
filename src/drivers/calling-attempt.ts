import { EXIT } from '../base/errors.ts';
import { count } from '../base/words.ts';
import type { AttemptEvent, AttemptHandle, Inspection, Signal } from '../engine/ports.ts';
import type { RunSpec, Starter } from '../launchers/launcher.ts';
import type { Call } from './protocol.ts';

/** A line that has called, and still runs. */
export interface OpenLine {
  /** Has it pass the signal on to its ranks. */
  stop(signal: Signal): void;
  /** Ends the connection. */
  drop(): void;
  /** Settles once it is gone, with all its ranks and claims. */
  closed: Promise<void>;
}

/** An attempt under any launcher, whose processes may call srun or mpirun. Its lines stop and end with it. */
export class CallingAttempt implements AttemptHandle {
  /** Those that its lines have caused to be posted in the ledger. They stay until it ends. */
  readonly marks = new Set<string>();
  private readonly handle: AttemptHandle;
  private readonly lines = new Set<OpenLine>();
  /** The rank that first made each call, by its claim and its hash. */
  private readonly callers = new Map<string, number>();
  /** An mpirun that is called by its path is not heard. */
  private mayHaveCalled: boolean;
  private refusal?: string;
  private isStopping = false;

  /** `clear` kills what a stop has left of its processes. */
  constructor(
    starter: Starter,
    readonly spec: RunSpec,
    emit: (event: AttemptEvent) => void,
    clear: () => Promise<void>,
  ) {
    this.mayHaveCalled = Boolean(spec.step.options['calls-mpirun']);
    this.handle = starter.start(spec, (event) => {
      if (event.type !== 'ended' || !this.mayHaveCalled) return emit(event);
      const { refusal: reason } = this;
      const refused = reason && { code: EXIT.refused, cause: { kind: 'not-executed', reason } as const };
      for (const line of this.lines) line.drop();
      const cleared = Promise.all([this.linesClosed(), this.isStopping && clear()]);
      void cleared.then(() => emit({ ...event, ...refused }));
    });
  }

  get processes(): string[] {
    return this.handle.processes;
  }

  get command(): string[] {
    return this.handle.command;
  }

  get isWitnessed(): boolean {
    return this.handle.isWitnessed;
  }

  isQueued(): boolean {
    return Boolean(this.handle.isQueued?.());
  }

  lastOutputAt(): number {
    return this.handle.lastOutputAt();
  }

  /** A line watches its own ranks, and the step only waits for it. */
  async inspect(): Promise<Inspection> {
    return this.lines.size > 0 ? { ok: true, processes: [], countsWrites: false } : this.handle.inspect();
  }

  /** The lines are stopped first: the signal would also reach their sruns, or end the script, and so kill their ranks. */
  signal(signal: Signal): void {
    const isStop = signal === 'SIGTERM' || signal === this.spec.watched.stopOn;
    this.isStopping ||= isStop;
    if (!isStop || this.lines.size === 0) this.handle.signal(signal);
    else {
      for (const line of this.lines) line.stop(signal);
      void this.linesClosed().then(() => this.handle.signal(signal));
    }
  }

  kill(): void {
    this.isStopping = true;
    this.handle.kill();
  }

  /** Whether a call may go on. One that every rank would repeat fails the step. */
  admits(call: Call): boolean {
    this.mayHaveCalled = true;
    const runsOnce = call.claim === this.spec.watched.claim && this.spec.step.options['calls-mpirun'];
    if (call.ranks > 1 && !runsOnce && !this.refusal) this.refuseIfRepeated(call);
    return !this.isStopping;
  }

  add(line: OpenLine): void {
    this.lines.add(line);
    void line.closed.then(() => this.lines.delete(line));
  }

  private refuseIfRepeated({ claim, hash, tool, rank, ranks }: Call): void {
    const earlier = this.callers.get(`${claim} ${hash}`) ?? rank;
    this.callers.set(`${claim} ${hash}`, rank);
    if (tool === 'srun' && earlier === rank) return;
    const repair = tool === 'srun' ? 'add -n1' : 'with room for those ranks, add --calls-mpirun';
    this.refusal = `each of its ${count(ranks, 'rank')} would start the same ${tool}. To run the command once, ${repair}`;
    this.kill();
  }

  private linesClosed(): Promise<unknown> {
    return Promise.all([...this.lines].map(({ closed }) => closed));
  }
}

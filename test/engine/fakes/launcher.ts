import type { LaunchCause } from '../../../src/engine/causes.ts';
import type {
  Assignment,
  AttemptEvent,
  AttemptHandle,
  Clock,
  Inspection,
  Signal,
} from '../../../src/engine/ports.ts';
import type { Shape } from '../../../src/placement/shape.ts';

/** What a fake attempt does when it is left alone. Times are in seconds. */
export interface Behaviour {
  /** Until its ranks begin. */
  launchSeconds?: number;
  /** The launch ends with this, and no rank begins. */
  turnedAway?: LaunchCause;
  /** Without it, the ranks run until the test or the engine ends them. */
  seconds?: number;
  code?: number;
  /** Until a service is ready. Without it, it never is. */
  readySeconds?: number;
  /** From the ranks' exit until the last of their output. */
  drainSeconds?: number;
  /** The code that a signal makes the ranks exit with. By default they die of it. */
  onSignal?: number | 'ignore';
  outlivesKill?: boolean;
  /** It neither writes nor computes. */
  isIdle?: boolean;
}

/** An attempt that is only timers. */
export class FakeAttempt implements AttemptHandle {
  readonly processes = ['fake'];
  readonly isWitnessed = false;
  readonly command = [];
  readonly signals: Signal[] = [];
  readonly launchedAt: number;
  /** As it was at the launch. */
  readonly shape: Shape;
  killedAt?: number;
  endedAt?: number;
  hasBegun = false;
  /** Its ranks exited with 0, and not because of a signal. */
  ranToItsEnd = false;
  private cancelNext = () => {};
  private cancelReady = () => {};

  constructor(
    readonly assignment: Assignment,
    private readonly behaviour: Behaviour,
    private readonly clock: Clock,
    readonly emit: (event: AttemptEvent) => void,
  ) {
    const { launchSeconds = 0, turnedAway } = behaviour;
    this.launchedAt = clock.now();
    this.shape = assignment.step.shape;
    this.next(launchSeconds, () => (turnedAway ? this.end(1, turnedAway, true) : this.begin()));
  }

  get name(): string {
    return this.assignment.step.name;
  }

  get hosts(): string[] {
    return this.assignment.placement.hosts;
  }

  signal(signal: Signal): void {
    const { onSignal = 143 } = this.behaviour;
    this.signals.push(signal);
    if (onSignal !== 'ignore') this.next(0, () => this.exit(onSignal));
  }

  kill(): void {
    this.killedAt = this.clock.now();
    this.next(this.behaviour.outlivesKill ? Infinity : 0, () => this.end(137));
  }

  lastOutputAt(): number {
    return this.behaviour.isIdle ? this.launchedAt : this.clock.now();
  }

  async inspect(): Promise<Inspection> {
    const asleep = { pid: 1, startTick: '1', command: 'app', state: 'S', cpuSeconds: 0, written: 0 };
    return { ok: true, processes: this.hosts.map((host) => ({ ...asleep, host })), countsWrites: false };
  }

  end(code: number, cause: LaunchCause = causeOf(code), suspectsNode = false): void {
    this.cancelNext();
    this.cancelReady();
    this.endedAt = this.clock.now();
    this.emit({ type: 'ended', code, cause, suspectsNode, lastLines: [] });
  }

  private begin(): void {
    const { seconds = Infinity, code = 0 } = this.behaviour;
    this.hasBegun = true;
    this.next(seconds, () => {
      this.ranToItsEnd = code === 0;
      this.exit(code);
    });
    this.emit({ type: 'begun' });
    const { readySeconds } = this.behaviour;
    if (readySeconds !== undefined)
      this.cancelReady = this.clock.after(readySeconds, () => this.emit({ type: 'ready', address: '' }));
  }

  private exit(code: number): void {
    this.next(this.behaviour.drainSeconds ?? 0, () => this.end(code));
    this.emit({ type: 'exited' });
  }

  private next(seconds: number, action: () => void): void {
    this.cancelNext();
    if (seconds < Infinity) this.cancelNext = this.clock.after(seconds, action);
  }
}

function causeOf(code: number): LaunchCause {
  return code === 0 ? { kind: 'completed' } : { kind: 'exited', code };
}

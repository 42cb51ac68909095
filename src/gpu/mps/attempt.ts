import { setTimeout as sleep } from 'node:timers/promises';
import { signalCode } from '../../base/signals.ts';
import { now } from '../../base/timers.ts';
import { OUT_OF_MEMORY_CODE } from '../../engine/causes.ts';
import type { AttemptEvent, AttemptHandle, Ending, Signal, Witness } from '../../engine/ports.ts';
import type { RunSpec, Starter } from '../../launchers/launcher.ts';
import { forwardTo } from '../handles.ts';
import { isOfClaim, rankOf, survivesSignal } from '../processes.ts';
import { clientWords } from './client.ts';
import type { Daemon, DaemonMember, Upset } from './daemon.ts';
import type { Daemons } from './daemons.ts';
import { listClients, terminateClients } from './questions.ts';

const STOP_SIGNALS: readonly Signal[] = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT'];
/** A signal waits no longer than this for a daemon. */
const PATIENCE_MS = 6000;
/** An end waits no longer than this to hear what became of the ranks that ended before it. */
const JUDGING_SECONDS = 3;
const HIGHEST_SIGNAL_CODE = 128 + 64;

/** CUDA's words for the errors that ruin a context, and for a client that has lost its server. */
const FATAL =
  /illegal memory access|illegal instruction was|misaligned address|unspecified launch failure|device-side assert|hardware stack error|invalid program counter|uncorrectable (ECC|NVLink)|ERROR_(ILLEGAL_|LAUNCH_FAILED|MPS_)|cudaError(Illegal|LaunchFailure|Mps)|MPS (server|client|control)/;

/** An attempt under MPS. It starts once its daemons are ready, and its end counts only if nothing upset them meanwhile. */
export class MpsAttempt implements DaemonMember {
  upset?: Upset;
  readonly handle: AttemptHandle;
  private readonly inner: AttemptHandle;
  private joined: Daemon[] = [];
  private ranks: readonly Witness[] = [];
  private hasBegun = false;
  private hasEnded = false;
  /** It has its grace, in which nothing must kill it. */
  private isStopping = false;
  /** None of its processes has GPU work any more, so their deaths harm nobody. */
  private isDetached = false;
  /** A rank had failed before costep sent any signal. */
  private hasFailedFirst = false;
  /** Signals go out in the order in which they were asked for. */
  private signals: Promise<void> = Promise.resolve();

  /** `noteUpset` is told how the attempt has ended, unless that was with no upset. */
  constructor(
    start: Starter['start'],
    private readonly spec: RunSpec,
    private readonly emit: (event: AttemptEvent) => void,
    private readonly daemons: Daemons,
    private readonly noteUpset: (upset: Upset, isOwn: boolean) => void,
  ) {
    spec.watched.prepared = this.join();
    this.inner = start(spec, (event) => this.hear(event));
    this.handle = forwardTo(() => this.inner, {
      signal: (signal) => this.signal(signal),
      kill: () => this.send('SIGKILL', () => this.inner.kill()),
    });
  }

  disbelieve(upset: Upset): void {
    if (this.upset) return;
    this.upset = upset;
    if (!this.isStopping && !this.hasEnded) this.handle.kill();
  }

  private async join(): Promise<void> {
    const { spec, daemons } = this;
    const own = () => daemons.of(spec.placement);
    do await Promise.all(own().map((daemon) => daemons.ready(daemon)));
    while (!this.hasEnded && !own().every(({ isReady }) => isReady));
    if (this.hasEnded) return;
    this.joined = own();
    for (const daemon of this.joined) daemon.members.add(this);
    daemons.watch();
    const pipe = this.joined[0]?.state?.pipe;
    if (!pipe) return;
    spec.watched.mps = { pipe };
    spec.watched.prefix = clientWords(spec, this.joined, daemons.run);
  }

  /** A process that does not catch the signal dies of it at once, so its GPU work is ended first. */
  private signal(signal: Signal): void {
    const isStop = STOP_SIGNALS.includes(signal);
    this.isStopping ||= isStop || signal === this.spec.watched.stopOn;
    this.send(isStop ? signal : undefined, () => this.inner.signal(signal));
  }

  private send(deadly: Signal | undefined, action: () => void): void {
    this.signals = this.signals.then(async () => {
      if (deadly && this.joined.length > 0 && !this.hasEnded)
        await Promise.race([this.detach(deadly), sleep(PATIENCE_MS, undefined, { ref: false })]);
      action();
    });
  }

  private async detach(signal: Signal): Promise<void> {
    const { probes } = this.daemons;
    const all = await listClients(probes, this.joined);
    if (!all) return;
    const own = all.filter(
      (one) => isOfClaim(one, this.spec.watched.claim) || rankOf(one, one.host, this.ranks),
    );
    const dying = own.filter((client) => !survivesSignal(client, signal));
    const haveEnded = await terminateClients(probes, dying);
    this.isDetached ||= haveEnded && dying.length === own.length;
  }

  private hear(event: AttemptEvent): void {
    this.hasBegun ||= event.type === 'begun';
    this.hasFailedFirst ||= event.type === 'rank-failed' && !this.isStopping;
    if (event.type === 'witnessed') this.ranks = event.ranks;
    if (event.type === 'ended') void this.end(event);
    else if (event.type !== 'rank-failed' || !this.upset) this.emit(event);
  }

  private async end(ending: Ending): Promise<void> {
    this.hasEnded = true;
    if (this.hasBegun && this.joined.length > 0) await this.judge(ending);
    for (const daemon of this.joined) daemon.members.delete(this);
    const doubt = this.upset && ending.cause.kind !== 'output-lost' && interruptedBy(this.upset, ending);
    this.emit({ ...ending, ...doubt, type: 'ended' });
  }

  /** Tells the other steps whether this end has harmed them, and learns whether any end before it has harmed this step. */
  private async judge(ending: Ending): Promise<void> {
    await this.signals;
    const suspected = this.harmIn(ending);
    if (suspected) await this.checkDaemons();
    const harm = this.upset ? undefined : suspected;
    for (const daemon of this.joined) {
      daemon.judged.push(this.spec.watched.claim);
      if (harm) daemon.members.delete(this);
      if (harm) daemon.report(harm);
    }
    await this.checkDaemons();
    if (!harm) await this.awaitEarlierEnds();
    // Of a fault it is not known whose it was, so the first step to tell of it runs again too.
    if (harm?.kind === 'fault') this.upset = harm;
    const upset = harm ?? this.upset;
    if (upset) this.noteUpset(upset, harm !== undefined);
  }

  /** The news of a neighbour's death can be slower than this step's own end. */
  private async awaitEarlierEnds(): Promise<void> {
    const unjudged = () => this.joined.flatMap(({ state }) => state?.unjudged ?? []);
    const [earlier, deadline] = [new Set(unjudged()), now() + JUDGING_SECONDS];
    const isAwaited = () => !this.upset && unjudged().some((rank) => earlier.has(rank));
    for (let pause = 10; isAwaited() && now() < deadline; pause *= 1.5) {
      await sleep(pause);
      await this.checkDaemons();
    }
  }

  private checkDaemons(): Promise<unknown> {
    return Promise.all(this.joined.map(this.daemons.check));
  }

  private harmIn({ code, cause, lastLines }: Ending): Upset | undefined {
    if (code === 0 || (this.isDetached && !this.hasFailedFirst)) return undefined;
    if (lastLines.some((line) => FATAL.test(line))) return { kind: 'fault' };
    const { name, shape, options } = this.spec.step;
    const isBySignal =
      (code >= signalCode('SIGHUP') && code <= HIGHEST_SIGNAL_CODE) || code === OUT_OF_MEMORY_CODE;
    // When a rank fails, mpirun kills the others.
    const hasKilledRanks = shape.ranks > 1 && cause.kind === 'exited' && !this.isDetached;
    const isOwnExit = code === options['unfinished-code'] || cause.kind === 'missing-output';
    return (isBySignal || hasKilledRanks) && !isOwnExit ? { kind: 'death', step: name } : undefined;
  }
}

function interruptedBy(upset: Upset, { code }: Ending): Partial<Ending> {
  const cause = { kind: 'interrupted', reason: describeUpset(upset) } as const;
  return { code: code || 1, cause, suspectsNode: false, results: undefined };
}

function describeUpset(upset: Upset): string {
  switch (upset.kind) {
    case 'fault':
      return 'its GPU had a fault, which under MPS reaches every step there';
    case 'death':
      return `${upset.step} was killed on its GPU, which under MPS can spoil the other steps there`;
    case 'killed':
      return 'another costep on its GPU was killed, which under MPS can spoil the other steps there';
    case 'daemon-died':
      return 'its MPS daemon died';
    case 'unreachable':
      return 'its MPS daemon could not be asked whether all was well';
  }
}

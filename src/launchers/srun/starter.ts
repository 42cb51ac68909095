import { closeSync } from 'node:fs';
import { jobIdOn } from '../../allocation/components.ts';
import { batched } from '../../base/batch.ts';
import { groupBy } from '../../base/lists.ts';
import { claimInStepName } from '../../base/step-names.ts';
import { ask } from '../../base/tool.ts';
import type { AttemptEvent, AttemptHandle, Signal } from '../../engine/ports.ts';
import { closing } from '../../process/child.ts';
import { takePipe } from '../../process/pipes.ts';
import { handsOn } from '../../request/srun-options.ts';
import { readSrunMessage } from '../../slurm/messages.ts';
import { readRunningSteps } from '../../slurm/queries.ts';
import { SLURM_LINE_BYTES } from '../held-output.ts';
import type { Launch, RunContext, RunSpec, Starter } from '../launcher.ts';
import { Ranks, type Wiring } from '../ranks.ts';
import { srunLaunch } from './command.ts';
import { Testimony } from './testimony.ts';

/** `srun --immediate` is refused within a second. One that has lived longer without a word has its step. */
const SILENT_START_SECONDS = 1.5;
/** A signal waits this long for the ranks that have yet to start, since it cannot be sent to them alone. */
const STRAGGLER_SECONDS = 2;
/** srun gets this long to clear its ranks away before it is killed itself. */
const CLEARING_SECONDS = 10;

/** Builds the command line. `ranksStderr` is the path for `--error` that keeps the ranks' text apart from srun's. */
type Build = (spec: RunSpec, ranksStderr?: string) => Launch;

export function srunStarter(context: RunContext, build: Build = srunLaunch): Starter {
  const scancel = batched(async (orders: { signal: Signal; id: string }[]) => {
    const answers = await Promise.all(
      [...groupBy(orders, ({ signal }) => signal)].map(([signal, alike]) =>
        ask('scancel', [`--signal=${signal.slice('SIG'.length)}`, ...alike.map(({ id }) => id)]),
      ),
    );
    // scancel complains of steps that have just ended, so only its absence counts as failure.
    return answers.every((answer) => answer.ok || !answer.missing);
  });
  const runningSteps = batched(async ([jobId]: string[]) => (await readRunningSteps(jobId ?? '')) ?? []);
  return {
    start: (spec, emit) => new SrunAttempt(spec, context, emit, { build, scancel, runningSteps }).handle,
    async close() {},
  };
}

interface Tools {
  build: Build;
  scancel: (order: { signal: Signal; id: string }) => Promise<boolean>;
  runningSteps: (jobId: string) => Promise<NonNullable<Awaited<ReturnType<typeof readRunningSteps>>>>;
}

class SrunAttempt {
  readonly handle: AttemptHandle;
  private readonly ranks: Ranks;
  private readonly testimony: Testimony;
  private unsent: Signal[] = [];

  constructor(
    private readonly spec: RunSpec,
    private readonly context: RunContext,
    private readonly emit: (event: AttemptEvent) => void,
    private readonly tools: Tools,
  ) {
    const { shape, options } = spec.step;
    const needsTerminal = context.lone && handsOn(options['launcher-arg'] ?? [], 'pty');
    const output = needsTerminal ? 'inherit' : 'fifo';
    const wiring: Wiring = {
      stdio: [output, output],
      needsTerminal,
      cost: { files: 5, processes: 8 },
      isKept: false,
      heldBytes: 2 * SLURM_LINE_BYTES * shape.ranks,
    };
    // srun opens it by this name itself, so it need not pass through a site's wrapper as a descriptor.
    const { reader, writeEnd } = takePipe();
    this.testimony = new Testimony(shape.ranks, options['unfinished-code']);
    try {
      this.ranks = new Ranks(spec, tools.build(spec, `/proc/${process.pid}/fd/${writeEnd}`), context, emit);
      this.ranks.start(wiring);
    } catch (error) {
      closeSync(writeEnd);
      reader.destroy();
      throw error;
    }
    const { ranks } = this;
    ranks.listen(ranks.children[0]?.streams[2], 'launcher', 'srun', (line) => this.hearSrun(line));
    ranks.listen(reader, 'err', 'slurmstepd', (line) => this.hearSlurmstepd(line));
    ranks.onReport = () => this.sendOnceStarted();
    if (ranks.launch.reports === 'none') ranks.later(SILENT_START_SECONDS, () => this.assumeBegun());
    const drained = ranks.exits().then(() => {
      closeSync(writeEnd);
      return closing(reader).then(() => new Promise(setImmediate));
    });
    void ranks.finish(([exit]) => this.testimony.verdict(exit?.code ?? 1), drained);
    this.handle = ranks.handle(wiring, { signal: (signal) => this.signal(signal), kill: () => this.kill() });
  }

  /** Returns whether the line is kept from the user. */
  private hearSrun(line: string): boolean {
    const message = readSrunMessage(line);
    const { testimony } = this;
    if (message.type === 'refused' && this.ranks.started.length > 0) return false;
    testimony.hear(message);
    const unfinishedCode = this.spec.step.options['unfinished-code'];
    if (message.type === 'rank-failed') {
      this.ranks.begin();
      // Its last words may be waiting in the other pipes.
      setImmediate(() => this.ranks.lastLines.noteFailure(message.rank));
      // With an unfinished code srun is told to leave the others running, since they may still be saving.
      const stopIn = unfinishedCode && this.spec.step.shape.ranks > 1 ? 0 : undefined;
      if (message.code !== unfinishedCode) this.emit({ type: 'rank-failed', stopIn });
    }
    if (message.type === 'refused' || message.type === 'interconnect-full') return true;
    const isNews =
      message.type === 'other' || message.type === 'node-failure' || message.type === 'unreachable';
    return !isNews && (!this.context.lone || testimony.isEnding);
  }

  /** slurmstepd writes among the ranks' own text, so only a line about this very step counts. */
  private hearSlurmstepd(line: string): boolean {
    const message = readSrunMessage(line);
    if (message.type !== 'cancelled' || (this.ranks.stepId ?? message.step) !== message.step) return false;
    // A rank's failure that came before it may be waiting in srun's other pipe.
    setImmediate(() => this.testimony.hear(message));
    return !this.context.lone || this.testimony.isEnding;
  }

  private assumeBegun(): void {
    if (!this.testimony.isTurnedAway) this.ranks.begin(SILENT_START_SECONDS);
    this.sendOnceStarted();
  }

  /** srun itself cannot be trusted with a signal: it answers SIGTERM by killing the ranks. */
  private signal(signal: Signal): void {
    this.testimony.isEnding ||= signal === 'SIGTERM';
    this.unsent.push(signal);
    this.sendOnceStarted();
  }

  private sendOnceStarted(): void {
    const { ranks } = this;
    if (this.unsent.length === 0 || !ranks.hasBegun) return;
    const haveAllStarted =
      ranks.launch.reports === 'none' || ranks.started.length >= this.spec.step.shape.ranks;
    if (haveAllStarted) void this.send();
    else ranks.later(STRAGGLER_SECONDS, () => void this.send());
  }

  private async send(): Promise<void> {
    const signals = this.unsent.splice(0);
    const id = signals.length > 0 ? await this.slurmId() : undefined;
    for (const signal of signals) {
      const wasSent = id !== undefined && (await this.tools.scancel({ signal, id }));
      if (!wasSent && signal === 'SIGTERM') this.kill();
    }
  }

  private async slurmId(): Promise<string | undefined> {
    const { allocation, placement, watched } = this.spec;
    if (this.ranks.stepId) return `${jobIdOn(allocation, placement.hosts[0])}.${this.ranks.stepId}`;
    const steps = await this.tools.runningSteps(allocation.job?.id ?? '');
    const pid = this.ranks.children[0]?.pid;
    const own = steps.find(({ name }) => claimInStepName(name) === watched.claim);
    return (own ?? steps.find(({ srun }) => srun?.pid === pid))?.id;
  }

  private kill(): void {
    this.testimony.isEnding = true;
    this.ranks.signalChildren('SIGTERM');
    this.ranks.later(CLEARING_SECONDS, () => this.ranks.signalChildren('SIGKILL'));
  }
}

import { closeSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import { drainOf } from '../../process/child.ts';
import { takePipe } from '../../process/pipes.ts';
import { handsOn } from '../../request/options/srun.ts';
import { mpiAbortCodeIn, readSrunMessage } from '../../slurm/messages.ts';
import { readJobDetail } from '../../slurm/queries.ts';
import { blame, type ExitReason, wasKilled } from '../blame.ts';
import type { RunContext, RunSpec, Starter } from '../launcher.ts';
import { Ranks, type Wiring } from '../ranks.ts';
import { cutShortBy } from '../shell-line.ts';
import { srunLaunch, stopsOtherRanks } from './command.ts';
import { containerOf, exitWithoutBash, NO_BASH, needsBash } from './container.ts';
import { allowForHeldOutput, SLURM_LINE_BYTES } from './held-output.ts';
import { secondLevelNote } from './layout.ts';
import { SrunMessageReader } from './message-reader.ts';
import { SILENT_START_SECONDS, StepSignals } from './signals.ts';

export function srunStarter(context: RunContext): Starter {
  const withoutBash = new Set<string>();
  const said = new Set<string>();
  return {
    start(spec, emit) {
      const note = secondLevelNote(spec);
      if (note && !said.has(note)) context.say(`${spec.step.name}: ${note}`);
      if (note) said.add(note);
      const container = containerOf(spec.step, spec.env) ?? '';
      const known = withoutBash.has(container) && !needsBash(spec) ? { ...spec, lacksBash: true } : spec;
      return new SrunAttempt(known, context, emit, () => withoutBash.add(container)).handle;
    },
  };
}

class SrunAttempt {
  readonly handle: AttemptHandle;
  private readonly ranks: Ranks;
  private readonly srunMessages: SrunMessageReader;
  private readonly signals: StepSignals;
  private mpiAbortCode?: number;

  constructor(
    private readonly spec: RunSpec,
    private readonly context: RunContext,
    private readonly emit: (event: AttemptEvent) => void,
    private readonly onNoBash: () => void,
  ) {
    const { shape, options } = spec.step;
    const needsTerminal = context.lone && handsOn(options['launcher-arg'] ?? [], 'pty');
    const output = needsTerminal ? 'inherit' : 'fifo';
    const wiring: Wiring = { stdio: [output, output], needsTerminal, cost: { files: 5, processes: 8 } };
    // srun opens it by this name itself, so it need not pass through a site's wrapper as a descriptor.
    const { reader, writeEnd } = takePipe();
    this.srunMessages = new SrunMessageReader(shape.ranks, options['unfinished-code']);
    try {
      this.ranks = new Ranks(spec, srunLaunch(spec, `/proc/${process.pid}/fd/${writeEnd}`), context, emit);
      this.ranks.start(wiring);
    } catch (error) {
      closeSync(writeEnd);
      reader.destroy();
      throw error;
    }
    const { ranks } = this;
    this.signals = new StepSignals(ranks, this.srunMessages);
    ranks.listen(ranks.children[0]?.streams[2], 'launcher', 'srun', (line) => this.hearSrun(line));
    ranks.listen(reader, 'err', 'slurmstepd', (line) => this.hearSlurmstepd(line));
    ranks.onReport = () => this.signals.sendOnceStarted();
    if (ranks.launch.reports === 'none') ranks.later(SILENT_START_SECONDS, () => this.assumeBegun());
    const drain = drainOf(reader);
    const drained = ranks.exits().then(async ([exit]) => {
      closeSync(writeEnd);
      await Promise.all([drain(), ranks.children[0]?.drained]);
      if (this.srunMessages.mayBeMpiAbort) this.mpiAbortCode = await this.findMpiAbort(exit?.code ?? 1);
    });
    void ranks.finish(([exit]) => this.exitReason(exit?.code ?? 1), drained);
    const handle = ranks.handle(wiring, this.signals);
    const withHeld = allowForHeldOutput(2 * SLURM_LINE_BYTES * shape.ranks);
    this.handle = { ...handle, inspect: async () => withHeld(await handle.inspect(), handle.lastOutputAt()) };
  }

  /** The program's code, if it has ended its step by itself. */
  private async findMpiAbort(code: number): Promise<number | undefined> {
    // slurmstepd's line is heard a turn late.
    await nextTurn();
    if (!this.srunMessages.mayBeMpiAbort) return undefined;
    // A rank that scancel kills cannot choose its code.
    const isChosen = code !== 0 && !wasKilled(code);
    const said = mpiAbortCodeIn(this.ranks.output.tail.allLines());
    if (said !== undefined) return isChosen ? code : said || 1;
    if (!isChosen) return undefined;
    // The end of the whole job begins with SIGTERM, on which a rank may choose its code too.
    const { state, isPreempted } = await readJobDetail(this.spec.allocation.job?.id ?? '');
    return state === 'RUNNING' && !isPreempted ? code : undefined;
  }

  private exitReason(code: number): ExitReason {
    if (this.mpiAbortCode !== undefined) {
      const failures = this.srunMessages.failures.filter((failure) => failure.code === this.mpiAbortCode);
      const reason = blame({ ranks: this.spec.step.shape.ranks, code: this.mpiAbortCode, failures });
      return { ...reason, suspectsNode: false };
    }
    const { started, launch, output } = this.ranks;
    const isUnheard = code !== 0 && started.length === 0 && launch.reports !== 'none';
    if (!isUnheard || !output.tail.allLines().some((line) => NO_BASH.test(line)))
      return this.srunMessages.verdict(code);
    this.onNoBash();
    return exitWithoutBash(this.spec, code);
  }

  /** Returns whether the line is kept from the user. */
  private hearSrun(line: string): boolean {
    const message = readSrunMessage(line);
    const { srunMessages } = this;
    if (message.type === 'refused' && this.ranks.started.length > 0) return false;
    srunMessages.hear(message);
    const unfinishedCode = this.spec.step.options['unfinished-code'];
    if (message.type === 'rank-failed') {
      this.ranks.beginOnceReported();
      // Its last words may be waiting in the other pipes.
      setImmediate(() => this.ranks.output.lastLines.noteFailure(message.rank));
      // After Slurm's own SIGTERM, the other ranks have Slurm's time in which to save their work.
      const hasSaved = srunMessages.wasEndedFirst && cutShortBy(message.code, this.spec);
      const stopIn =
        stopsOtherRanks(this.spec) && this.spec.step.shape.ranks > 1 && !hasSaved ? 0 : undefined;
      if (message.code !== unfinishedCode) this.emit({ type: 'rank-failed', stopIn });
    }
    if (message.type === 'refused' || message.type === 'interconnect-full') return true;
    // srun goes on to complain of the step that it could not reach.
    if (srunMessages.lacksPort) return true;
    const isNews =
      message.type === 'other' || message.type === 'node-failure' || message.type === 'unreachable';
    return !isNews && (!this.context.lone || srunMessages.isEnding);
  }

  /** slurmstepd writes among the ranks' own text, so only a line about this very step counts. */
  private hearSlurmstepd(line: string): boolean {
    const message = readSrunMessage(line);
    // A step that one of its ranks started has another number.
    if (message.type === 'over-memory' && line.includes(`.${this.ranks.stepId} `))
      this.srunMessages.hear(message);
    if (message.type !== 'cancelled' || (this.ranks.stepId ?? message.step) !== message.step) return false;
    // A rank's failure that came before it may be waiting in srun's other pipe.
    setImmediate(() => {
      this.srunMessages.hear(message);
      if (this.srunMessages.wasEndedFirst) this.emit({ type: 'signalled', signal: 'SIGTERM' });
    });
    return !this.context.lone || this.srunMessages.isEnding;
  }

  private assumeBegun(): void {
    if (!this.srunMessages.isTurnedAway) this.ranks.begin(SILENT_START_SECONDS);
    this.signals.sendOnceStarted();
  }
}

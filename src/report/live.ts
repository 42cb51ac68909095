import type { Ora } from 'ora';
import { statOf } from '../base/processes.ts';
import { after, now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import { duration, number } from '../base/words.ts';
import type { EngineEvent } from '../engine/events.ts';
import type { Step } from '../placement/step.ts';
import type { RunOptions } from '../request/options/table.ts';
import { describeEvent, describeLeftovers, type Level, levelOf } from './events.ts';
import { type Screen, screenOf } from './layout.ts';
import { LONG_RUN_STEPS, LongRunLog } from './long-run.ts';
import type { Tally } from './tally.ts';

const FRAME_MS = 200;
/** So many steps with leftover processes get a line each, and the rest share one at the end. */
const LEFTOVER_LINES = 5;

/** Tells of a run as it goes: live progress on a terminal, and in a log a line an event, or for a long run now and then. */
export class LiveReport {
  readonly screen: Screen = screenOf(process.stderr);
  private readonly waited = new Set<Step>();
  private readonly startedAt = now();
  private readonly isLive: boolean;
  private readonly toldNeeds = new Set<number>();
  private readonly withLeftovers: Pick<Step, 'name'>[] = [];
  private submitted = 0;
  /** Steps that ended unfinished, and have not failed. */
  private unfinished = 0;
  private tally?: Tally;
  private longRun?: LongRunLog;
  private cancelProgress?: () => void;
  private spinner?: Ora;
  private ticker?: NodeJS.Timeout;
  private isClosed = false;

  constructor(
    private readonly run: {
      lone: boolean;
      options: Pick<RunOptions, 'quiet' | 'verbose'>;
      resumeCommand: string;
    },
  ) {
    // On a terminal that was given no size, ora would clear lines for ever.
    this.isLive =
      process.stderr.columns > 0 && process.env.TERM !== 'dumb' && !run.lone && !run.options.quiet;
  }

  start(tally: Tally): void {
    this.tally = tally;
    if (this.isLive) void this.spin(tally);
  }

  tell(event: EngineEvent): void {
    if (event.type === 'submitted') this.noteSubmitted(event.steps.length);
    if (
      event.type === 'ended' &&
      (event.outcome.state === 'stopped' || event.outcome.cause.kind === 'needs-time')
    )
      this.unfinished++;
    const level = levelOf(event);
    if (level && this.isWorthSaying(event, level))
      this.say(describeEvent(event, this.run.resumeCommand), level);
    if (event.type === 'ended' && event.killedLeftovers && event.outcome.cause.kind === 'completed')
      this.noteLeftovers(event.step);
  }

  say(text: string, level: Level = 'notice'): void {
    const { paint } = this.screen;
    say({ detail: paint.dim, routine: String, notice: paint.yellow, failure: paint.red }[level](text));
  }

  close(): void {
    this.isClosed = true;
    clearInterval(this.ticker);
    this.cancelProgress?.();
    if (this.spinner?.isSpinning) this.spinner.stop();
    const untold = this.withLeftovers.splice(LEFTOVER_LINES);
    if (untold.length > 0) this.say(describeLeftovers(untold));
  }

  private noteLeftovers({ name }: Step): void {
    if (this.withLeftovers.push({ name }) <= LEFTOVER_LINES) this.say(describeLeftovers([{ name }]));
  }

  private noteSubmitted(steps: number): void {
    const { quiet, verbose } = this.run.options;
    this.submitted += steps;
    if (this.longRun || verbose || this.submitted <= LONG_RUN_STEPS) return;
    this.longRun = new LongRunLog();
    if (this.isLive || quiet) return;
    this.say(
      `with over ${LONG_RUN_STEPS} steps, only failures, waits and progress are logged; -v logs every step`,
      'routine',
    );
    this.logProgress(this.longRun);
  }

  private logProgress(log: LongRunLog): void {
    this.cancelProgress = after(log.nextPause(), () => {
      if (this.tally) this.say(this.progress(this.tally), 'routine');
      this.logProgress(log);
    });
  }

  /** It says nothing that an earlier line has not. */
  private isRepeat(event: EngineEvent): boolean {
    if (event.type !== 'ended') return this.longRun?.isRepeatedWait(event, now()) ?? false;
    const { cause } = event.outcome;
    if (cause.kind !== 'needs-time') return false;
    const isTold = this.toldNeeds.has(cause.seconds);
    this.toldNeeds.add(cause.seconds);
    return isTold;
  }

  private isWorthSaying(event: EngineEvent, level: Level): boolean {
    const { lone, options } = this.run;
    if (lone && event.type === 'waiting') this.waited.add(event.step);
    if (options.verbose) return true;
    if (level === 'notice') return !this.isRepeat(event);
    // Whoever was told of a wait is told of its end.
    if (event.type === 'begun' && this.waited.delete(event.assignment.step)) return true;
    if (level !== 'failure')
      return level === 'routine' && !lone && !this.isLive && !options.quiet && !this.longRun;
    if (!lone || event.type !== 'ended' || event.retry) return true;
    // A lone program's own failure speaks for itself, through its exit code.
    const { cause } = event.outcome;
    return cause.kind !== 'exited' || cause.rank !== undefined;
  }

  private progress({ submitted, succeeded, elsewhere, shortfalls, running }: Tally): string {
    const done = succeeded + elsewhere;
    const failed = shortfalls.size - this.unfinished;
    const parts = [
      `${number(done)} done`,
      ...(failed > 0 ? [this.screen.paint.red(`${number(failed)} failed`)] : []),
      ...(this.unfinished > 0 ? [`${number(this.unfinished)} unfinished`] : []),
      `${number(running.size)} running`,
      `${number(submitted - done - shortfalls.size - running.size)} waiting`,
    ];
    return `${parts.join(', ')} (${duration(Math.floor(now() - this.startedAt))})`;
  }

  /** ora steps aside by itself whenever something else is written to the terminal. */
  private async spin(tally: Tally): Promise<void> {
    const { default: ora } = await import('ora');
    if (this.isClosed) return;
    const spinner = ora({ discardStdin: false, hideCursor: false, isEnabled: true, interval: FRAME_MS });
    this.spinner = spinner;
    // This timer is shorter than ora's own, so after Ctrl-Z and bg it runs first.
    const draw = () => {
      spinner.text = this.progress(tally);
      if (isInForeground() === spinner.isSpinning) return;
      if (spinner.isSpinning) spinner.stop();
      else spinner.start();
    };
    this.ticker = setInterval(draw, FRAME_MS / 2);
    draw();
  }
}

function isInForeground(): boolean {
  const self = statOf(process.pid);
  return !self || self.terminalGroup < 0 || self.terminalGroup === self.group;
}

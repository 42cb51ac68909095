import type { Ora } from 'ora';
import { present } from '../base/lists.ts';
import { after, now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import { duration, number } from '../base/words.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import type { Step } from '../placement/step.ts';
import { isInForeground } from '../process/terminal.ts';
import type { RunOptions } from '../request/options/table.ts';
import { describeEvent, describeLeftovers, type Level, levelOf } from './events.ts';
import { screenOf } from './layout.ts';
import type { Tally } from './tally.ts';
import { WorthSaying } from './worth-saying.ts';

const FRAME_MS = 200;
/** A log's lines of progress come ever more rarely. */
const PROGRESS_SECONDS = { first: 10, longest: 1800 };

/** Tells of a run as it goes: live progress on a terminal, and in a log a line an event, or for a sweep now and then. */
export class LiveReport {
  private readonly paint = screenOf(process.stderr).paint;
  private readonly startedAt = now();
  private readonly isLive: boolean;
  private readonly worth: WorthSaying;
  private readonly withLeftovers: Pick<Step, 'name'>[] = [];
  /** Steps that ended unfinished, and have not failed. */
  private unfinished = 0;
  private tally?: Tally;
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
    this.worth = new WorthSaying({ ...run.options, lone: run.lone, isLive: this.isLive });
  }

  start(tally: Tally): void {
    this.tally = tally;
    if (this.isLive) void this.spin(tally);
  }

  tell(event: EngineEvent): void {
    if (event.type === 'submitted') this.noteSubmitted(event.steps);
    if (event.type === 'ended') this.noteEnded(event);
    const level = levelOf(event);
    if (level && this.worth.isWorthALine(event, level))
      this.say(describeEvent(event, this.run.resumeCommand), level);
  }

  say(text: string, level: Level = 'notice'): void {
    const { paint } = this;
    say({ detail: paint.dim, routine: String, notice: paint.yellow, failure: paint.red }[level](text));
  }

  close(): void {
    this.isClosed = true;
    clearInterval(this.ticker);
    this.cancelProgress?.();
    if (this.spinner?.isSpinning) this.spinner.stop();
    if (this.withLeftovers.length > 0) this.say(describeLeftovers(this.withLeftovers));
  }

  private noteSubmitted(steps: readonly Step[]): void {
    const { quiet, verbose } = this.run.options;
    this.worth.noteSubmitted(steps);
    if (this.worth.isSummarizing && !this.cancelProgress && !this.isLive && !quiet && !verbose)
      this.logProgress(PROGRESS_SECONDS.first);
  }

  private noteEnded({ step, outcome: { state, cause }, killedLeftovers }: Ended): void {
    if (state === 'stopped' || cause.kind === 'needs-time') this.unfinished++;
    if (killedLeftovers && cause.kind === 'completed') this.withLeftovers.push({ name: step.name });
  }

  private logProgress(seconds: number): void {
    this.cancelProgress = after(seconds, () => {
      if (this.tally) this.say(this.progress(this.tally), 'routine');
      this.logProgress(Math.min(PROGRESS_SECONDS.longest, 2 * seconds));
    });
  }

  private progress({ submitted, succeeded, elsewhere, shortfalls, running }: Tally): string {
    const done = succeeded + elsewhere;
    const failed = shortfalls.size - this.unfinished;
    const parts = present([
      `${number(done)} done`,
      failed > 0 && this.paint.red(`${number(failed)} failed`),
      this.unfinished > 0 && `${number(this.unfinished)} unfinished`,
      `${number(running.size)} running`,
      `${number(submitted - done - shortfalls.size - running.size)} waiting`,
    ]);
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

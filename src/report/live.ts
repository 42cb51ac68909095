import type { Ora } from 'ora';
import { now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import { duration, number } from '../base/words.ts';
import type { Step } from '../placement/step.ts';
import type { RunOptions } from '../request/options.ts';
import type { RunEvent } from '../supervise/events.ts';
import { type Message, messageFor } from './events.ts';
import { type Screen, screenOf } from './layout.ts';

/** Tells of a run as it goes: live progress on a terminal, and a line an event in a log. */
export class LiveReport {
  /** The last output of each step that did not succeed. */
  readonly lastLines = new Map<Step, string[]>();
  readonly screen: Screen = screenOf(process.stderr);
  private readonly running = new Set<Step>();
  private readonly waited = new Set<Step>();
  private readonly ended = { done: 0, failed: 0 };
  private readonly startedAt = now();
  private readonly isLive: boolean;
  private spinner?: Ora;
  private ticker?: NodeJS.Timeout;
  private isClosed = false;

  constructor(
    private readonly run: { total: number; lone: boolean; options: RunOptions; resumeCommand: string },
  ) {
    // On a terminal that was given no size, ora would clear lines for ever.
    this.isLive =
      process.stderr.columns > 0 && process.env.TERM !== 'dumb' && !run.lone && !run.options.quiet;
  }

  start(): void {
    if (this.isLive) void this.spin();
  }

  tell(event: RunEvent): void {
    this.count(event);
    // To quote a whole command line is too much work for a message that is not shown.
    if (event.type === 'launched' && !this.run.options.verbose) return;
    const message = messageFor(event, this.run.resumeCommand);
    if (!this.isWorthSaying(event, message)) return;
    const { paint } = this.screen;
    say(
      { detail: paint.dim, routine: String, notice: paint.yellow, failure: paint.red }[message.level](
        message.text,
      ),
    );
  }

  close(): void {
    this.isClosed = true;
    clearInterval(this.ticker);
    this.spinner?.stop();
  }

  private isWorthSaying(event: RunEvent, { level }: Message): boolean {
    const { lone, options } = this.run;
    if (options.verbose || level === 'notice') return true;
    // Whoever was told of a wait is told of its end.
    if (event.type === 'begun' && this.waited.delete(event.step) && lone) return true;
    if (level !== 'failure') return level === 'routine' && !lone && !this.isLive && !options.quiet;
    if (!lone || event.type !== 'ended' || event.retry) return true;
    // A lone program's own failure speaks for itself, through its exit code.
    return !event.outcome.detail?.startsWith('it exited');
  }

  private count(event: RunEvent): void {
    if (event.type === 'waiting') this.waited.add(event.step);
    if (event.type === 'begun') this.running.add(event.step);
    if (event.type === 'skipped') this.ended.failed += event.steps.length;
    if (event.type !== 'ended') return;
    this.running.delete(event.step);
    if (event.outcome.state !== 'succeeded') this.lastLines.set(event.step, event.lastLines);
    if (!event.retry) this.ended[event.outcome.state === 'succeeded' ? 'done' : 'failed']++;
  }

  private progress(): string {
    const { done, failed } = this.ended;
    const waiting = this.run.total - done - failed - this.running.size;
    const parts = [
      `${number(done)} done`,
      ...(failed ? [this.screen.paint.red(`${number(failed)} failed`)] : []),
      `${this.running.size} running`,
      `${number(waiting)} waiting`,
    ];
    return `${parts.join(', ')} (${duration(Math.floor(now() - this.startedAt))})`;
  }

  /** ora steps aside by itself whenever something else is written to the terminal. */
  private async spin(): Promise<void> {
    const { default: ora } = await import('ora');
    if (this.isClosed) return;
    const spinner = ora({
      text: this.progress(),
      discardStdin: false,
      hideCursor: false,
      isEnabled: true,
      interval: 200,
    }).start();
    this.spinner = spinner;
    this.ticker = setInterval(() => {
      spinner.text = this.progress();
    }, 200);
  }
}

import { EXIT, isSystemError, Refusal, reasonOf } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { BASH } from '../base/shell.ts';
import { after } from '../base/timers.ts';
import { number } from '../base/words.ts';
import type { Decision } from '../campaign/decide.ts';
import type { RunFiles } from '../files/run-files.ts';
import { withPrograms } from '../launchers/preflight.ts';
import type { Step } from '../placement/step.ts';
import type { StreamedCommand } from '../request/command-stream.ts';
import type { CommandStream } from '../request/stream.ts';
import type { Attachment, LiveRun } from './live-run.ts';
import { awaitOlderRuns } from './older-runs.ts';
import type { PreparedRun } from './prepare-run.ts';

/** With this many steps queued, the producer is made to wait. */
const MOST_QUEUED = 1000;
const FIRST_NOTICE_SECONDS = 3;

/** Submits each line as it arrives, and keeps the run open until the input has ended. */
export function feedStream(stream: CommandStream, campaign: PreparedRun, files: RunFiles): Attachment {
  return (run) => {
    const feeder = new Feeder(stream, campaign, files, run);
    void feeder.feed().finally(run.keepOpen());
    return () => feeder.close();
  };
}

class Feeder {
  private nextIndex = 0;
  private isClosed = false;
  private noticeSeconds = FIRST_NOTICE_SECONDS;
  private cancelNotice?: () => void;
  private wake?: () => void;

  constructor(
    private readonly stream: CommandStream,
    private readonly campaign: PreparedRun,
    private readonly files: RunFiles,
    private readonly run: LiveRun,
  ) {
    run.subscribe(({ type }) => {
      this.wake?.();
      if (type === 'ended') this.noticeIdleness();
    });
  }

  async feed(): Promise<void> {
    const { stream } = this;
    this.noticeIdleness();
    try {
      for await (const command of stream.commands()) if (!(await this.take(command))) return;
      if (this.nextIndex === 0 && !this.isClosed) this.run.say(`${stream.name} ended with no command`);
    } catch (error) {
      if (this.isClosed) return;
      if (!isSystemError(error)) throw error;
      await this.submit([this.failing('input', `cannot read ${stream.name}: ${reasonOf(error)}.`)]);
    }
  }

  close(): void {
    this.isClosed = true;
    this.cancelNotice?.();
    this.stream.close();
  }

  /** Returns whether there is place for another command. */
  private async take(command: StreamedCommand): Promise<boolean> {
    const steps = this.stepsOf(command);
    if (this.nextIndex + steps.length > LIMITS.steps) {
      const why = `${command.place}: this is past the limit of ${number(LIMITS.steps)} steps, so no more is read. Split the run.`;
      this.run.say(why);
      await this.submit([this.failing(command.label, why)]);
      return false;
    }
    await this.submit(steps);
    this.noticeIdleness();
    while (this.run.engine.queued >= MOST_QUEUED)
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    return !this.isClosed;
  }

  private stepsOf(command: StreamedCommand): Step[] {
    try {
      const steps = this.stream.expand(command);
      return withPrograms(this.run.admit?.(steps) ?? [], this.run.env);
    } catch (error) {
      if (error instanceof Refusal) return [this.failing(command.label, error.message)];
      throw error;
    }
  }

  /** A step that says why and fails, so that it is counted, recorded and reported as any other failure is. */
  private failing(name = 'line', why: string): Step {
    const { values, templates, templateDigest, ...sample } = (this.run.samples ?? [])[0] as Step;
    const { reads, writes, checkpoint, output, error, ...options } = sample.options;
    const command = [BASH, '--norc', '-c', `printf '%s\\n' "$0" >&2; exit ${EXIT.refused}`, why];
    return { ...sample, name, command, options: { ...options, retries: 0 } };
  }

  private async submit(steps: Step[]): Promise<void> {
    const { campaign, run } = this;
    const added = steps.map((step) => this.decide({ ...step, index: this.nextIndex++ }));
    await awaitOlderRuns(campaign, added);
    if (this.isClosed) return;
    run.recorder.add(added.map(({ identity }) => identity));
    const { amendments, renames } = campaign.decisions.amender.take();
    this.files.rename(renames);
    if (amendments.length > 0) run.journal.add({ type: 'amended', steps: amendments });
    await run.submit(added.flatMap(({ step, action }) => (action === 'run' ? [step as Step] : [])));
  }

  private decide(step: Step): Decision {
    const { decisions } = this.campaign;
    try {
      return decisions.add(step);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return decisions.add({ ...this.failing(step.name, error.message), index: step.index });
    }
  }

  /** Says so when nothing runs and no line comes, each time after a longer while. */
  private noticeIdleness(): void {
    this.cancelNotice?.();
    if (this.isClosed) return;
    this.cancelNotice = after(this.noticeSeconds, () => {
      const { engine, tally } = this.run;
      if (engine.queued > 0 || tally.running.size > 0) return;
      this.run.say(`nothing is running; waiting for the next line of ${this.stream.name}, or its end`);
      this.noticeSeconds *= 10;
      this.noticeIdleness();
    });
  }
}

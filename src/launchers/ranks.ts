import type { Readable } from 'node:stream';
import { isatty } from 'node:tty';
import { sum } from '../base/lists.ts';
import type { AttemptEvent, AttemptHandle, Witness } from '../engine/ports.ts';
import { inspect } from '../probe/inspect.ts';
import type { Exit, Stdio } from '../process/child.ts';
import type { Cost } from '../process/headroom.ts';
import type { Writer } from '../process/lines.ts';
import { type MessageSource, StderrFilter } from '../process/stderr-filter.ts';
import type { Stream } from '../process/tail.ts';
import { aroundSuspension, isInForeground, relayInput } from '../process/terminal.ts';
import { endAttempt } from './attempt-end.ts';
import type { ExitReason } from './blame.ts';
import { Children, faultIn } from './children.ts';
import { writeLaunchFiles } from './launch-files.ts';
import type { Launch, LaunchedAttempt, RunContext, RunSpec } from './launcher.ts';
import { parseReport, type RankReport } from './reports.ts';
import { StepOutput } from './step-output.ts';

export interface Wiring {
  /** Of standard output and error, and any descriptor after them. */
  stdio: Stdio[];
  needsTerminal?: boolean;
  /** Of one command. */
  cost: Cost;
}

const REPORT_LAG_SECONDS = 1;

/** What the launchers that start processes have in common: the children's output, and the ranks' reports. */
export class Ranks extends Children implements LaunchedAttempt {
  readonly output: StepOutput;
  stepId?: string;
  /** Those that have reported. */
  readonly started: { rank: number; pid: number }[] = [];
  hasBegun = false;
  /** Hears each report after it has been noted here. */
  onReport?: (report: RankReport) => void;
  /** Of each rank that has told it. */
  private readonly cpuSeconds: number[] = [];
  /** Known from the launcher's word alone. */
  private hasRun = false;
  private hasLeftovers = false;
  private readonly witnesses: Witness[] = [];
  private toldWitnesses = 0;
  private readonly streams: Readable[] = [];
  private tidyFiles?: (stepId?: string) => void;
  private endInput?: () => void;

  constructor(
    readonly spec: RunSpec,
    readonly launch: Launch,
    context: RunContext,
    readonly emit: (event: AttemptEvent) => void,
  ) {
    super(context);
    this.output = new StepOutput(this, launch.outputs);
  }

  /** Throws a system error when nothing could be started. Standard output is carried; the caller reads the rest. */
  start({ stdio, needsTerminal, cost }: Wiring): void {
    const { launch, spec } = this;
    const input = this.input(needsTerminal);
    const env = { ...spec.env, ...launch.env };
    this.tidyFiles = writeLaunchFiles(launch.files, spec.hostfile);
    this.output.prepare();
    this.spawn(launch.commands, { env, cwd: launch.cwd, stdio: [input, ...stdio], needsTerminal }, cost);
    for (const { streams } of this.children) this.carry(streams[1]);
    // Ctrl-Z does not reach a rank in a session of its own, which would go on reading the terminal.
    if (input === 'inherit' && isatty(0) && !needsTerminal)
      this.endInput = aroundSuspension(
        () => this.signalChildren('SIGSTOP'),
        () => this.signalChildren('SIGCONT'),
      );
  }

  /** Reads a stream that may carry reports, and the lines of the program `messagesOf`. `isTaken` says which of those are not output. */
  listen(
    stream: Readable | undefined,
    to: 'err' | 'launcher',
    messagesOf: MessageSource = 'none',
    isTaken = (_: string) => false,
  ): void {
    if (!stream) return;
    const writer = this.writerOf(stream, to);
    const filter = new StderrFilter(this.spec.watched.claim, messagesOf, {
      report: (fields) => this.report(fields),
      message: (line) => isTaken(line) || writer.write(Buffer.from(`${line}\n`)),
      output: writer.write,
    });
    stream.on('data', (bytes: Buffer) => filter.write(bytes));
    stream.on('close', () => {
      filter.end();
      writer.end();
    });
  }

  begin(secondsAgo?: number): void {
    if (this.hasBegun) return;
    this.hasBegun = true;
    this.output.open();
    // Only now, since a launch that Slurm turns away would take the input with it.
    const inputs = this.children.flatMap(({ stdin }) => stdin ?? []);
    if (inputs.length > 0) this.endInput = relayInput(inputs);
    const { out } = this.launch.outputs;
    const output = out?.perRank ? out.text : this.output.path();
    this.emit({ type: 'begun', stepId: this.stepId, secondsAgo, output });
  }

  /** The launcher has said that a rank failed. That can overtake the rank's own report, which has the step's number. */
  beginOnceReported(): void {
    if (this.hasBegun || this.hasRun) return;
    this.hasRun = true;
    if (this.launch.reports === 'none') this.begin();
    else this.later(REPORT_LAG_SECONDS, () => this.begin(REPORT_LAG_SECONDS));
  }

  /** The handle, with the two things that only the launcher knows how to do. */
  handle({ stdio }: Wiring, own: Pick<AttemptHandle, 'signal' | 'kill'>): AttemptHandle {
    const { spec, launch, output, started: ranks } = this;
    const { out, err } = launch.outputs;
    const { placement, step, watched } = spec;
    const isLeftToLauncher = Boolean(step.options.output ?? step.options.error) && !out && !err;
    const countsWrites = stdio.includes('inherit') || isLeftToLauncher || output.ranksFiles.length > 0;
    return {
      processes: this.identities,
      isWitnessed: launch.reports === 'witness',
      command: launch.commands[0] ?? [],
      signal: own.signal,
      kill: () => {
        own.kill();
        void this.exits().then(() => this.later(1, () => this.dropOutput()));
      },
      lastOutputAt: () => output.lastActive,
      inspect: () => inspect(this.context.probe, { claim: watched.claim, placement, ranks, countsWrites }),
    };
  }

  /** Waits for the children and all their output, and ends the attempt as `judge` says. */
  async finish(judge: (exits: Exit[]) => ExitReason, alsoDrained?: Promise<unknown>): Promise<void> {
    const exits = await this.exits();
    this.emit({ type: 'exited' });
    const [, ...drains] = await Promise.all([alsoDrained, ...this.children.map(({ drained }) => drained)]);
    const reason = faultIn(exits) ?? judge(exits);
    if (this.hasRun || reason.cause.kind === 'completed' || 'rank' in reason.cause) this.begin();
    const cpuSeconds = Math.round(100 * sum(this.cpuSeconds, (seconds) => seconds)) / 100;
    const facts = {
      ...reason,
      usage: this.cpuSeconds.length === this.spec.step.shape.ranks ? { cpuSeconds } : undefined,
      killedLeftovers: this.hasLeftovers || (this.areRanks && drains.some((drain) => drain.hadLeftovers)),
    };
    await endAttempt(this.output, facts, () => this.release());
  }

  protected override release(): void {
    super.release();
    this.endInput?.();
    this.tellWitnesses();
    this.tidyFiles?.(this.stepId);
  }

  /** The children are the ranks, and no launcher with helpers of its own. */
  private get areRanks(): boolean {
    return this.spec.step.launcher === 'local';
  }

  private input(needsTerminal = false): Stdio {
    if (!this.context.lone) return 'ignore';
    if (this.launch.commands.length > 1) return 'pipe';
    if (!isatty(0)) return 'inherit';
    if (!needsTerminal && !this.areRanks) return 'pipe';
    // In the background, a step must not take what is typed at the shell.
    return isInForeground() ? 'inherit' : 'ignore';
  }

  private carry(out?: Readable): void {
    if (!out) return;
    const writer = this.writerOf(out, 'out');
    out.on('data', (bytes: Buffer) => {
      if (this.launch.reports === 'none') this.begin();
      writer.write(bytes);
    });
    out.on('close', writer.end);
  }

  private writerOf(source: Readable, to: Stream | 'launcher'): Writer {
    const { children } = this;
    this.streams.push(source);
    // Where each rank has a command of its own, its streams are its own too.
    const rank =
      children.length > 1 ? children.findIndex(({ streams }) => streams.includes(source)) : undefined;
    return this.output.writer(to, source, rank);
  }

  private report(fields: string): void {
    const { step, allocation } = this.spec;
    const report = parseReport(fields, step.shape, allocation.kind === 'local');
    if (!report) return;
    if (report.type === 'up') {
      this.started.push(report);
      if (report.witness) this.witnesses.push(report.witness);
      if (allocation.kind === 'slurm') this.stepId ??= report.stepId;
      this.begin();
      if (this.witnesses.length === step.shape.ranks) this.tellWitnesses();
    }
    if (report.type === 'exit' && report.code !== 0) this.output.lastLines.noteFailure(report.rank);
    if (report.type === 'cpu') this.cpuSeconds.push(report.seconds);
    else if (report.type === 'leftovers') this.hasLeftovers = true;
    else this.onReport?.(report);
  }

  private tellWitnesses(): void {
    if (this.witnesses.length === this.toldWitnesses) return;
    this.toldWitnesses = this.witnesses.length;
    this.emit({ type: 'witnessed', ranks: this.witnesses.toSorted((a, b) => a.rank - b.rank) });
  }

  private dropOutput(): void {
    for (const stream of this.streams) stream.destroy();
    this.output.stopWaiting();
  }
}

import type { Readable } from 'node:stream';
import { isatty } from 'node:tty';
import { sum } from '../base/lists.ts';
import { identify } from '../base/processes.ts';
import type { LaunchCause } from '../engine/causes.ts';
import type { AttemptEvent, AttemptHandle, Witness } from '../engine/ports.ts';
import { inspect } from '../probe/inspect.ts';
import { type Child, type Exit, type Stdio, startChild } from '../process/child.ts';
import type { Cost } from '../process/headroom.ts';
import { type MessageSource, StderrFilter } from '../process/stderr-filter.ts';
import type { Stream } from '../process/tail.ts';
import { aroundSuspension, isInForeground, relayInput } from '../process/terminal.ts';
import { AttemptEnd } from './attempt-end.ts';
import type { ExitReason } from './blame.ts';
import { underUsersFileLimit } from './file-limit.ts';
import { allowForHeldOutput } from './held-output.ts';
import type { LastLines } from './last-lines.ts';
import { LaunchFiles } from './launch-files.ts';
import type { Launch, RunContext, RunSpec } from './launcher.ts';
import { parseReport, type RankReport } from './reports.ts';
import type { StepOutput } from './step-output.ts';

export interface Wiring {
  /** Of standard output and error, and any descriptor after them. */
  stdio: Stdio[];
  needsTerminal?: boolean;
  /** Of one command. */
  cost: Cost;
  /** The launcher may hold back this much of what the ranks write. */
  heldBytes?: number;
}

const REPORT_LAG_SECONDS = 1;

/** What the launchers that start processes have in common: the children, their output, and the ranks' reports. */
export class Ranks {
  readonly output: StepOutput;
  readonly lastLines: LastLines;
  children: Child[] = [];
  /** Those that have reported. */
  readonly started: { rank: number; pid: number }[] = [];
  hasBegun = false;
  /** Hears each report after it has been noted here. */
  onReport: (report: RankReport) => void = () => {};
  private readonly end: AttemptEnd;
  private readonly files: LaunchFiles;
  /** Of each rank that has told it. */
  private readonly cpuSeconds: number[] = [];
  /** Known from the launcher's word alone. */
  private hasRun = false;
  private hasLeftovers = false;
  private readonly witnesses: Witness[] = [];
  private toldWitnesses = 0;
  private readonly streams: Readable[] = [];
  private readonly timers: NodeJS.Timeout[] = [];
  private giveBack = () => {};
  private endInput?: () => void;

  constructor(
    readonly spec: RunSpec,
    readonly launch: Launch,
    private readonly context: RunContext,
    private readonly emit: (event: AttemptEvent) => void,
  ) {
    this.end = new AttemptEnd(spec, launch.outputs, context, emit);
    this.files = new LaunchFiles(launch.files, spec.hostfile);
    this.output = this.end.output;
    this.lastLines = this.end.lastLines;
  }

  get stepId(): string | undefined {
    return this.end.stepId;
  }

  set stepId(stepId: string | undefined) {
    this.end.stepId = stepId;
  }

  /** Throws a system error when nothing could be started. Standard output is carried; the caller reads the rest. */
  start({ stdio, needsTerminal, cost }: Wiring): void {
    const { launch, context } = this;
    const count = launch.commands.length;
    const input = this.input(needsTerminal);
    this.giveBack = context.headroom.reserve({
      files: cost.files * count,
      processes: cost.processes * count,
    });
    try {
      this.files.write();
      context.reaper.start();
      const options = {
        env: { ...this.spec.env, ...launch.env },
        cwd: launch.cwd,
        stdio: [input, ...stdio],
        needsTerminal,
      };
      const limit = underUsersFileLimit();
      for (const command of launch.commands) this.adopt(startChild([...limit, ...command], options));
    } catch (error) {
      this.signalChildren('SIGKILL');
      context.reaper.release(this.children);
      this.giveBack();
      this.files.tidy(this.stepId);
      throw error;
    }
    // Ctrl-Z does not reach a rank in a session of its own, which would go on reading the terminal.
    if (input === 'inherit' && isatty(0) && !needsTerminal)
      this.endInput = aroundSuspension(
        () => this.signalChildren('SIGSTOP'),
        () => this.signalChildren('SIGCONT'),
      );
    this.output.prepare(this.spec.placement);
  }

  /** Reads a stream that may carry reports, and the lines of the program `messagesOf`. `isTaken` says which of those are not output. */
  listen(
    stream: Readable | undefined,
    to: 'err' | 'launcher',
    messagesOf: MessageSource = 'none',
    isTaken = (_: string) => false,
  ): void {
    if (!stream) return;
    this.streams.push(stream);
    const writer = this.output.writer(to, stream);
    const filter = new StderrFilter(this.spec.watched.claim, messagesOf, {
      report: (fields) => this.report(fields),
      message: (line) => isTaken(line) || writer.write(Buffer.from(`${line}\n`)),
      output: this.noting(stream, 'err', writer.write),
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
    this.output.open(this.stepId);
    // Only now, since a launch that Slurm turns away would take the input with it.
    const inputs = this.children.flatMap(({ stdin }) => stdin?.on('error', () => {}) ?? []);
    if (inputs.length > 0) this.endInput = relayInput(inputs);
    const { out } = this.launch.outputs;
    const output = out?.perRank ? out.text : this.end.outputPath();
    this.emit({ type: 'begun', stepId: this.stepId, secondsAgo, output });
  }

  /** The launcher has said that a rank failed. That can overtake the rank's own report, which has the step's number. */
  beginOnceReported(): void {
    if (this.hasBegun || this.hasRun) return;
    this.hasRun = true;
    if (this.launch.reports === 'none') this.begin();
    else this.later(REPORT_LAG_SECONDS, () => this.begin(REPORT_LAG_SECONDS));
  }

  /** Runs `action` later, unless the attempt has ended by then. */
  later(seconds: number, action: () => void): void {
    this.timers.push(setTimeout(action, seconds * 1000));
  }

  signalChildren(signal: NodeJS.Signals): void {
    for (const child of this.children) child.signal(signal);
  }

  /** The handle, with the two things that only the launcher knows how to do. */
  handle({ stdio, heldBytes = 0 }: Wiring, own: Pick<AttemptHandle, 'signal' | 'kill'>): AttemptHandle {
    const { spec, launch, output } = this;
    const { out, err } = launch.outputs;
    const isLeftToLauncher = Boolean(spec.step.options.output ?? spec.step.options.error) && !out && !err;
    const countsWrites =
      stdio.includes('inherit') || isLeftToLauncher || Boolean(out?.perRank || err?.perRank);
    const subject = {
      claim: spec.watched.claim,
      placement: spec.placement,
      ranks: this.started,
      countsWrites,
    };
    const withHeldOutput = allowForHeldOutput(heldBytes);
    return {
      processes: this.children.flatMap(({ pid }) => (pid ? [identify(pid)] : [])),
      isWitnessed: launch.reports === 'witness',
      command: launch.commands[0] ?? [],
      signal: own.signal,
      kill: () => {
        own.kill();
        void this.exits().then(() => this.later(1, () => this.dropOutput()));
      },
      lastOutputAt: () => output.lastActive,
      inspect: async () => withHeldOutput(await inspect(this.context.probe, subject), output.lastActive),
    };
  }

  exits(): Promise<Exit[]> {
    return Promise.all(this.children.map(({ exited }) => exited));
  }

  /** Waits for the children and all their output, and ends the attempt as `judge` says. */
  async finish(judge: (exits: Exit[]) => ExitReason, alsoDrained?: Promise<unknown>): Promise<void> {
    const exits = await this.exits();
    this.emit({ type: 'exited' });
    const [, ...drains] = await Promise.all([alsoDrained, ...this.children.map(({ drained }) => drained)]);
    const fault = exits.find((exit) => exit.fault);
    const reason = fault ? { code: fault.code, cause: causeOfFault(fault) } : judge(exits);
    if (this.hasRun || reason.cause.kind === 'completed' || 'rank' in reason.cause) this.begin();
    const cpuSeconds = Math.round(100 * sum(this.cpuSeconds, (seconds) => seconds)) / 100;
    const facts = {
      ...reason,
      usage: this.cpuSeconds.length === this.spec.step.shape.ranks ? { cpuSeconds } : undefined,
      killedLeftovers: this.hasLeftovers || (this.areRanks && drains.some((drain) => drain.hadLeftovers)),
    };
    await this.end.finish(facts, () => this.release());
  }

  /** The children are the ranks, and no launcher with helpers of its own. */
  private get areRanks(): boolean {
    return this.spec.step.launcher === 'local';
  }

  private release(): void {
    for (const timer of this.timers) clearTimeout(timer);
    this.endInput?.();
    this.context.reaper.release(this.children);
    this.giveBack();
    this.tellWitnesses();
    this.files.tidy(this.stepId);
  }

  private input(needsTerminal = false): Stdio {
    if (!this.context.lone) return 'ignore';
    if (this.launch.commands.length > 1) return 'pipe';
    if (!isatty(0)) return 'inherit';
    if (!needsTerminal && !this.areRanks) return 'pipe';
    // In the background, a step must not take what is typed at the shell.
    return isInForeground() ? 'inherit' : 'ignore';
  }

  private adopt(child: Child): void {
    this.children.push(child);
    this.context.reaper.guard([child]);
    const [, out] = child.streams;
    if (!out) return;
    this.streams.push(out);
    const writer = this.output.writer('out', out);
    const write = this.noting(out, 'out', writer.write);
    out.on('data', (bytes: Buffer) => {
      if (this.launch.reports === 'none') this.begin();
      write(bytes);
    });
    out.on('close', writer.end);
  }

  /** Where each rank has a command of its own, its streams are its own too. */
  private noting(source: Readable, stream: Stream, write: (bytes: Buffer) => void): (bytes: Buffer) => void {
    if (this.launch.commands.length === 1) return write;
    const rank = this.children.findIndex(({ streams }) => streams.includes(source));
    return (bytes) => {
      this.lastLines.hear(rank, bytes, stream);
      write(bytes);
    };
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
    if (report.type === 'exit' && report.code !== 0) this.lastLines.noteFailure(report.rank);
    if (report.type === 'cpu') this.cpuSeconds.push(report.seconds);
    else if (report.type === 'leftovers') this.hasLeftovers = true;
    else this.onReport(report);
  }

  private tellWitnesses(): void {
    if (this.witnesses.length === this.toldWitnesses) return;
    this.toldWitnesses = this.witnesses.length;
    this.emit({ type: 'witnessed', ranks: this.witnesses.toSorted((a, b) => a.rank - b.rank) });
  }

  private dropOutput(): void {
    for (const stream of this.streams) stream.destroy();
    this.end.stopWaiting();
  }
}

function causeOfFault({ fault }: Exit): LaunchCause {
  return ulimitCause(fault?.code) ?? { kind: 'not-executed', reason: fault?.reason ?? '' };
}

export function ulimitCause(code: string | undefined): LaunchCause | undefined {
  if (code === 'EMFILE' || code === 'ENFILE') return { kind: 'ulimit', resource: 'files' };
  return code === 'EAGAIN' ? { kind: 'ulimit', resource: 'processes' } : undefined;
}

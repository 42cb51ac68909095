import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Readable } from 'node:stream';
import { isatty } from 'node:tty';
import { EXIT, reasonOf } from '../base/errors.ts';
import { statOf } from '../base/processes.ts';
import { after, now } from '../base/timers.ts';
import type { Launch, LaunchSpec } from '../launchers/launcher.ts';
import { parseReport, type Witness } from '../launchers/reports.ts';
import { isMpirun, type Step } from '../placement/step.ts';
import { type Child, type Stdio, startChild } from '../process/child.ts';
import type { Sinks } from '../process/sinks.ts';
import { StderrFilter } from '../process/stderr-filter.ts';
import { StepOutput } from '../process/step-output.ts';
import type { Outcome } from '../record/entries.ts';
import { handsOn } from '../request/srun-options.ts';
import { type RankFailure, readSrunMessage } from '../slurm/messages.ts';
import { type Ending, outcomeOf } from './outcome.ts';

export type Result = {
  outcome: Outcome;
  refusal?: { reason: string; passing: boolean };
  suspectsNode: boolean;
};

export interface AttemptListener {
  begun: () => void;
  /** Every rank has reported. */
  witnessed: () => void;
  /** The step must be stopped: a rank failed and its launcher leaves the others running, or output was lost. */
  mustStop: (verdict?: Outcome) => void;
}

/** `srun --immediate` is refused within a second. One that has lived longer without a word has its step. */
const SILENT_START_SECONDS = 1.5;
/** mpirun gets this long to end a run by itself, with its own explanation. */
const MPIRUN_PATIENCE_SECONDS = 2;

/** One launch of a step: its processes, what they report, and how it ends. */
export class Attempt {
  readonly step: Step;
  readonly launchedAt = now();
  readonly witnesses: Witness[] = [];
  readonly output: StepOutput;
  children: Child[] = [];
  begunAt?: number;
  stepId?: string;
  private readonly ending: Omit<Ending, 'code'>;
  private refusal: Result['refusal'];
  private readonly timers: (() => void)[] = [];

  constructor(
    readonly claim: string,
    readonly order: LaunchSpec,
    readonly launch: Launch,
    private readonly console: { sinks: Sinks; prefix: string; transparent: boolean },
    private readonly listener: AttemptListener,
  ) {
    this.step = order.step;
    this.ending = { ranks: order.step.shape.ranks, failures: [] };
    this.output = new StepOutput(console.sinks, launch.outputs, console.prefix, (path, error) =>
      listener.mustStop({
        state: 'failed',
        code: EXIT.cannotWrite,
        detail: `cannot write ${path}: ${reasonOf(error)}`,
      }),
    );
  }

  /** Throws when the hostfile cannot be written. Nothing has started then. */
  start(): Promise<Result> {
    for (const { path, lines, executable } of this.launch.files) {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      writeFileSync(path, `${lines.join('\n')}\n`, { mode: executable ? 0o700 : 0o600 });
    }
    const env = { ...this.order.env, ...this.launch.env };
    const needsTerminal = this.console.transparent && handsOn(this.step.options['launcher-arg'] ?? [], 'pty');
    const stdio = this.stdio(needsTerminal);
    this.output.prepare(this.order);
    this.children = this.launch.commands.map((command) =>
      startChild(command, { env, cwd: this.launch.cwd, stdio, needsTerminal }),
    );
    for (const [rank, child] of this.children.entries()) this.connect(child, rank);
    if (this.step.launcher === 'local') queueMicrotask(() => this.begin());
    else if (!this.launch.witnessed) this.later(SILENT_START_SECONDS, () => this.begin());
    return this.finish();
  }

  /** Remembers who ended it. The first reason stands, and a rank that had already failed comes before any. */
  condemn(verdict: Outcome): void {
    if (this.ending.failures.length === 0) this.ending.verdict ??= verdict;
  }

  /** Runs `action` later, unless the attempt has ended by then. */
  later(seconds: number, action: () => void): void {
    this.timers.push(after(seconds, action));
  }

  private stdio(needsTerminal: boolean): Stdio[] {
    const isLocal = this.step.launcher === 'local';
    const output = this.order.watched?.piped && !needsTerminal ? 'fifo' : 'inherit';
    const self = this.console.transparent && isatty(0) && statOf(process.pid);
    // In the background, a step must not take what is typed at the shell.
    const hasInput = this.console.transparent && !(self && self.terminalGroup !== self.group);
    const input = !hasInput ? 'ignore' : this.launch.commands.length > 1 ? 'pipe' : 'inherit';
    return [input, output, output, ...(isLocal && this.launch.witnessed ? (['fifo'] as const) : [])];
  }

  private connect(child: Child, rank: number): void {
    const [, out, err, reports] = child.streams;
    if (child.stdin) process.stdin.pipe(child.stdin.on('error', () => {}));
    if (out) {
      const writer = this.output.writer('out', out);
      out.on('data', (bytes: Buffer) => {
        if (!this.launch.witnessed) this.begin();
        writer.write(bytes);
      });
      out.on('close', writer.end);
    }
    for (const stream of [err, reports]) if (stream) this.tap(stream);
    if (this.step.launcher !== 'local') return;
    void child.exited.then(({ code }) => code !== 0 && this.rankFailed({ rank: String(rank), code }));
  }

  private tap(stream: Readable): void {
    const writer = this.output.writer('err', stream);
    const tap = new StderrFilter(this.claim, this.step.launcher === 'srun', {
      report: (fields) => this.onReport(fields),
      message: (line) => this.onMessage(line),
      output: writer.write,
    });
    stream.on('data', (bytes: Buffer) => tap.write(bytes));
    stream.on('close', () => {
      tap.end();
      writer.end();
    });
  }

  private onReport(fields: string): void {
    const report = parseReport(fields, this.step.shape, this.order.allocation.kind === 'local');
    if (report?.type === 'exit' && report.code !== 0) {
      this.rankFailed({
        rank: String(report.rank),
        host: this.order.placement.hosts[report.rank],
        code: report.code,
      });
    }
    if (report?.type !== 'up') return;
    this.witnesses.push(report.witness);
    if (this.order.allocation.kind === 'slurm') this.stepId ??= report.stepId;
    this.begin();
    if (this.witnesses.length === this.step.shape.ranks) this.listener.witnessed();
  }

  private onMessage(line: string): void {
    const message = readSrunMessage(line);
    const isOurs = message.type !== 'refused' || this.witnesses.length === 0;
    if (message.type === 'refused' && isOurs) {
      this.refusal = message;
      return;
    }
    if (message.type === 'rank-failed' && !this.ending.verdict) this.ending.failures.push(message);
    if (message.type === 'cancelled' && (this.stepId ?? message.step) === message.step)
      this.ending.cancelled = message;
    if (message.type === 'node-trouble') this.ending.trouble ??= message.reason;
    const isNews = !isOurs || message.type === 'other' || message.type === 'node-trouble';
    if (isNews || (this.console.transparent && !this.ending.verdict)) this.output.remark(line);
  }

  private rankFailed(failure: RankFailure): void {
    if (this.ending.verdict || this.ending.failures.push(failure) > 1 || this.step.shape.ranks === 1) return;
    if (this.step.options['launcher-arg']?.includes('--kill-on-bad-exit=0')) return;
    this.later(isMpirun(this.step) ? MPIRUN_PATIENCE_SECONDS : 0, () => this.listener.mustStop());
  }

  private begin(): void {
    if (this.begunAt !== undefined || this.refusal) return;
    this.begunAt = now();
    this.output.open(this.stepId);
    this.listener.begun();
  }

  private async finish(): Promise<Result> {
    const exits = await Promise.all(this.children.map(({ exited }) => exited));
    await Promise.all(this.children.map(({ drained }) => drained));
    const { failures, verdict } = this.ending;
    // mpirun may exit 0 after costep has stopped the ranks that outlived a failed one.
    const code =
      (this.step.launcher === 'local' ? 0 : exits[0]?.code) ||
      (this.step.launcher === 'srun' ? 0 : (failures[0]?.code ?? 0));
    if (code === 0 || failures.length > 0) this.begin();
    await this.output.close();
    for (const cancel of this.timers) cancel();
    for (const { stdin } of this.children) if (stdin) process.stdin.unpipe(stdin);
    if (isMpirun(this.step)) rmSync(this.order.scratch, { recursive: true, force: true });

    const fault = exits.find((exit) => exit.fault);
    const refusal = code !== 0 && !verdict ? this.refusal : undefined;
    const detail = refusal
      ? `Slurm refused it: ${refusal.reason}`
      : fault && `it could not be started: ${fault.fault}`;
    const outcome = detail
      ? { state: 'failed' as const, code: fault?.code ?? code, detail }
      : outcomeOf({ ...this.ending, code });
    const isExplained =
      failures.length > 0 && !this.ending.trouble && !this.ending.cancelled?.why && outcome.code !== 137;
    return { outcome, refusal, suspectsNode: outcome.state === 'failed' && !isExplained };
  }
}

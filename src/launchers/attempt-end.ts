import type { AttemptEvent, Ending } from '../engine/ports.ts';
import type { ExitReason } from './blame.ts';
import { LastLines } from './last-lines.ts';
import type { RunContext, RunSpec } from './launcher.ts';
import { type Outputs, rankFactsOf } from './outputs.ts';
import { cutShortBy } from './shell-line.ts';
import { StepOutput } from './step-output.ts';

/** What a launcher saw of an attempt's end. */
export interface EndFacts extends ExitReason, Pick<Ending, 'ranks' | 'usage'> {
  killedLeftovers?: boolean;
}

/** Carries an attempt's output, and decides from its launcher's facts how it ended. Every launcher ends through it. */
export class AttemptEnd {
  readonly output: StepOutput;
  readonly lastLines: LastLines;
  /** Slurm's number for the step, once the launcher knows it. */
  stepId?: string;
  private isWaiting = true;
  private onStopWaiting?: () => void;

  constructor(
    private readonly spec: RunSpec,
    private readonly outputs: Outputs,
    private readonly context: RunContext,
    private readonly emit: (event: AttemptEvent) => void,
  ) {
    const prefix = context.lone ? '' : context.prefixOf(spec.step);
    const onLost = () => emit({ type: 'output-lost' });
    this.output = new StepOutput(context.sinks, outputs, prefix, onLost, spec.step.options.result);
    this.output.onOutput = spec.watched.onOutput;
    this.lastLines = new LastLines(spec.step, this.output.tail, outputs);
  }

  /** The file that a rank's standard output goes to. */
  outputPath(rank = 0): string | undefined {
    const { out } = this.outputs;
    return out?.path(rankFactsOf(this.spec.placement, rank, this.stepId));
  }

  /** The attempt was killed, so its end does not wait for a slow reader. */
  stopWaiting(): void {
    this.isWaiting = false;
    this.onStopWaiting?.();
  }

  /** Waits until the output is written, calls `release`, and emits `ended`. */
  async finish({ ranks, usage, killedLeftovers, ...seen }: EndFacts, release?: () => void): Promise<void> {
    await new Promise<void>((done) => {
      this.onStopWaiting = done;
      void this.output.close(this.spec.placement, this.stepId).then(done);
      if (!this.isWaiting) done();
    });
    release?.();
    if (seen.code === 0) await this.context.hearSignals?.();
    const reason = this.decide(seen);
    const rank = seen.cause.kind === 'exited' ? seen.cause.rank : undefined;
    const facts = () => rankFactsOf(this.spec.placement, rank ?? 0, this.stepId);
    this.emit({
      type: 'ended',
      ...reason,
      lastLines: reason.code === 0 ? this.output.tail.lines() : this.lastLines.ofFailure(rank, facts()),
      output: this.outputPath(rank),
      ranks,
      usage,
      results: this.output.results,
      killedLeftovers: (killedLeftovers && !this.spec.watched.isStopped) || undefined,
    });
  }

  /** An attempt is `completed` only if its ranks ran to their own end, and their output is written. */
  private decide(seen: ExitReason): ExitReason {
    const { lost } = this.output;
    const reason = withCutLine(seen, this.spec);
    return lost ? { ...reason, cause: { kind: 'output-lost', ...lost } } : reason;
  }
}

/**
 * A signal cut a line short though its program had exited 0. If that was costep's own stop, the program has saved its
 * work. Otherwise the line has died of the signal, as it does under plain bash.
 */
function withCutLine(reason: ExitReason, spec: RunSpec): ExitReason {
  const cut = cutShortBy(reason.code, spec);
  if (!cut) return reason;
  if (reason.cause.kind !== 'exited') return { ...reason, code: cut.code };
  if (spec.watched.isStopped) return { code: 0, cause: { kind: 'completed' } };
  return { code: cut.code, cause: { ...reason.cause, ...cut }, suspectsNode: true };
}

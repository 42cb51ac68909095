import type { Ending } from '../engine/ports.ts';
import type { ExitReason } from './blame.ts';
import type { RunSpec } from './launcher.ts';
import { cutShortBy } from './shell-line.ts';
import type { StepOutput } from './step-output.ts';

/** What a launcher saw of an attempt's end. */
interface EndFacts extends ExitReason, Pick<Ending, 'ranks' | 'usage'> {
  killedLeftovers: boolean;
}

/**
 * Every launcher ends its attempts through this. It waits until the output is written, calls `release`, and emits
 * `ended`. An attempt is `completed` only if its ranks ran to their own end, and their output is written.
 */
export async function endAttempt(output: StepOutput, facts: EndFacts, release?: () => void): Promise<void> {
  const { spec, context, emit } = output.attempt;
  const { ranks, usage, killedLeftovers, ...seen } = facts;
  await output.close();
  release?.();
  if (seen.code === 0) await context.hearSignals();
  const reason = withCutLine(seen, spec);
  const rank = seen.cause.kind === 'exited' ? seen.cause.rank : undefined;
  emit({
    type: 'ended',
    ...reason,
    cause: output.lost ? { kind: 'output-lost', ...output.lost } : reason.cause,
    lastLines:
      reason.code === 0 ? output.tail.lines() : output.lastLines.ofFailure(rank, output.factsOf(rank)),
    output: output.path(rank),
    ranks,
    usage,
    results: output.results,
    killedLeftovers: (killedLeftovers && !spec.watched.isStopped) || undefined,
  });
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

import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import type { Stdio } from '../../process/child.ts';
import { canFill, sharesOutput } from '../../process/sinks.ts';
import type { RankFailure } from '../../slurm/messages.ts';
import { blame } from '../blame.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { Ranks, type Wiring } from '../ranks.ts';
import { localLaunch } from './command.ts';

export function startLocally(
  spec: RunSpec,
  context: RunContext,
  emit: (event: AttemptEvent) => void,
): AttemptHandle {
  const { options, shape } = spec.step;
  const launch = localLaunch(spec);
  const ranks = new Ranks(spec, launch, context, emit);
  const isWatched =
    Boolean(
      options.output || options.error || options.stall || options['stall-output'] || options.result?.length,
    ) || options['on-stall'] === 'kill';
  const outputs: Stdio[] = context.lone && !isWatched ? loneOutputs() : ['fifo', 'fifo'];
  const wiring: Wiring = { stdio: [...outputs, 'fifo'], cost: { files: 4, processes: 4 } };
  ranks.start(wiring);

  const failures: RankFailure[] = [];
  const unfinishedCode = options['unfinished-code'];
  const killsOthers = shape.ranks > 1 && !options['launcher-arg']?.includes('--kill-on-bad-exit=0');
  for (const [rank, { streams, exited }] of ranks.children.entries()) {
    for (const stream of streams.slice(2)) ranks.listen(stream, 'err');
    void exited.then(({ code }) => {
      if (code === 0) return;
      failures.push({ rank, code });
      if (code !== unfinishedCode) emit({ type: 'rank-failed', stopIn: killsOthers ? 0 : undefined });
    });
  }
  if (ranks.children.every(({ pid }) => pid)) queueMicrotask(() => ranks.begin());
  void ranks.finish(() => {
    const { code = 0 } = failures.find((failure) => failure.code !== unfinishedCode) ?? failures[0] ?? {};
    return blame({ ranks: shape.ranks, code, failures, unfinishedCode });
  });
  return ranks.handle(wiring, {
    signal: (signal) => ranks.signalChildren(signal),
    kill: () => ranks.signalChildren('SIGKILL'),
  });
}

/** A lone step keeps costep's own terminal or pipe. What goes to a file passes through costep, which then knows that it was written. */
function loneOutputs(): Stdio[] {
  if (canFill(1) && sharesOutput()) return ['fifo', 'stdout'];
  return [1, 2].map((descriptor) => (canFill(descriptor) ? 'fifo' : 'inherit'));
}

import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import type { RankFailure } from '../../slurm/messages.ts';
import { blame } from '../blame.ts';
import type { RunContext, RunSpec, Starter } from '../launcher.ts';
import { Ranks, type Wiring } from '../ranks.ts';
import { localLaunch } from './command.ts';

export function localStarter(context: RunContext): Starter {
  return { start: (spec, emit) => start(spec, context, emit), async close() {} };
}

function start(spec: RunSpec, context: RunContext, emit: (event: AttemptEvent) => void): AttemptHandle {
  const { options, shape } = spec.step;
  const launch = localLaunch(spec);
  const ranks = new Ranks(spec, launch, context, emit);
  // A lone step keeps costep's own streams, and so its terminal, unless costep has to see its output.
  const isPiped =
    !context.lone ||
    Boolean(options.output || options.error || options.stall) ||
    options['on-stall'] === 'kill';
  const output = isPiped ? 'fifo' : 'inherit';
  const wiring: Wiring = {
    stdio: [output, output, ...(launch.reports === 'none' ? [] : (['fifo'] as const))],
    cost: { files: 4, processes: 4 },
    isKept: true,
  };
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

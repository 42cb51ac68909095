import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import type { RankFailure } from '../../slurm/messages.ts';
import { blame } from '../blame.ts';
import type { RunContext, RunSpec, Starter } from '../launcher.ts';
import type { Wiring } from '../ranks.ts';
import type { RankReport } from '../reports.ts';
import { callOfStep } from './call.ts';
import { Mpiruns } from './mpiruns.ts';

/** mpirun gets this long to end a run by itself after a rank has failed, with its own explanation. */
const PATIENCE_SECONDS = 2;
const WIRING: Wiring = { stdio: ['fifo', 'fifo'], cost: { files: 4, processes: 12 } };

export function mpirunStarter(context: RunContext): Starter {
  const mpiruns = new Mpiruns(context);
  return { start: (spec, emit) => start(spec, mpiruns, emit) };
}

function start(spec: RunSpec, mpiruns: Mpiruns, emit: (event: AttemptEvent) => void): AttemptHandle {
  const { shape, options } = spec.step;
  const unfinishedCode = options['unfinished-code'];
  const hosts = [...spec.placement.hosts];
  const failures: RankFailure[] = [];
  const hear = (report: RankReport) => {
    if (report.type === 'up' && report.host) hosts[report.rank] = report.host;
    if (report.type === 'up' || report.code === 0) return;
    failures.push({ rank: report.rank, host: hosts[report.rank], code: report.code });
    if (report.code !== unfinishedCode)
      emit({ type: 'rank-failed', stopIn: shape.ranks > 1 ? PATIENCE_SECONDS : undefined });
  };
  const { ranks, signalRanks, kill, finish } = mpiruns.start(spec, callOfStep(spec.step), WIRING, emit, hear);
  // mpirun may exit 0 after costep has stopped the ranks that outlived a failed one.
  finish((code) =>
    blame({ ranks: shape.ranks, code: code || (failures[0]?.code ?? 0), failures, unfinishedCode }),
  );
  return ranks.handle(WIRING, { signal: signalRanks, kill });
}

import type { AttemptEvent } from '../../engine/ports.ts';
import type { Launch, RunContext, RunSpec } from '../launcher.ts';
import { Ranks } from '../ranks.ts';

/** mpirun gets this long to clear its ranks away before it is killed itself. */
const CLEARING_SECONDS = 10;

/** Where mpirun orders the ranks, only their own word tells where they are. `isWitnessed` puts that on record. */
export function ranksOfMpirun(
  spec: RunSpec,
  launch: Launch,
  context: RunContext,
  emit: (event: AttemptEvent) => void,
  isWitnessed: boolean,
): Ranks {
  const ranks = new Ranks(spec, launch, context, (event) => {
    if (isWitnessed || event.type !== 'witnessed') emit(event);
  });
  ranks.onReport = (report) => {
    if (report.type === 'up') report.host = report.witness?.host;
  };
  return ranks;
}

/** At SIGKILL, mpirun would leave the ranks on its own node running. */
export function killMpirun(ranks: Ranks): void {
  ranks.signalChildren('SIGTERM');
  ranks.later(CLEARING_SECONDS, () => ranks.signalChildren('SIGKILL'));
}

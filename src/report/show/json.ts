import type { LiveRanks } from '../../control/live-ranks.ts';
import type { StepDetail } from '../../control/step-detail.ts';
import { describeProcessState, mergeStacks } from '../processes.ts';

export function detailJson({ step, live }: StepDetail): object {
  return {
    version: 1,
    name: step.name,
    state: step.state,
    ...liveJson(live ?? { ranks: [], processes: [], failures: new Map() }),
  };
}

function liveJson({ ranks, processes, failures }: LiveRanks): object {
  return {
    ranks: ranks.map(({ rank, host, pid, command, state, cpuUse, cpuSeconds, gpus }) => ({
      rank: rank ?? null,
      host,
      pid,
      program: command,
      state: describeProcessState(state),
      cpuUse: Number(cpuUse.toFixed(2)),
      cpuSeconds: Number(cpuSeconds.toFixed(2)),
      gpus: gpus.map(({ gpu, utilization = null, usedMiB = null }) => ({ gpu, utilization, usedMiB })),
    })),
    stacks: mergeStacks(processes).map((group) => ({ ...group, fault: group.fault ?? null })),
    unreached: [...failures].map(([host, reason]) => ({ host, reason })),
  };
}

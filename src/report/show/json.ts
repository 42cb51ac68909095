import { toThousandths } from '../../base/units.ts';
import type { LiveRanks } from '../../control/live-ranks.ts';
import type { StepDetail } from '../../control/step-detail.ts';
import { describeProcessState, mergeStacks } from '../processes.ts';
import { attemptsOf, totalSecondsOf } from './attempts.ts';
import { describeStanding } from './text.ts';

export function detailJson(detail: StepDetail): object {
  const { step, state, command, folder, program, modules, inputs, outputs, goneOutputs, live } = detail;
  const gone = new Set(goneOutputs);
  return {
    version: 1,
    name: step.name,
    state: step.state,
    stands: state.kind === 'done' && !step.isSupport,
    standing: state.kind,
    why: describeStanding(detail) ?? null,
    waiting: detail.waiting?.waiting?.reason ?? null,
    command: command ?? null,
    values: step.values ?? {},
    folder: folder ?? null,
    program: program ?? null,
    modules: modules ?? [],
    inputs: inputs.map(({ name, isStated, now = null }) => ({ name, stated: isStated, now })),
    outputs: outputs.map((path) => ({ path, missing: gone.has(path) })),
    results: step.last?.results ?? {},
    attempts: attemptsOf(detail),
    seconds: toThousandths(totalSecondsOf(detail)),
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

import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import type { Environment } from '../../base/tool.ts';
import { removing } from '../../slurm/leaked-variables.ts';
import { bindingsOf } from '../bindings.ts';
import { exportsOf, stepVariables } from '../environment.ts';
import type { Launch, LaunchSpec } from '../launcher.ts';
import { outputsOf, perRankOf } from '../outputs.ts';
import { hidingGpus, wrap } from '../wrapper.ts';
import { localGpuVariables } from './gpus.ts';

/** Cores are counted but not pinned: other people may use them too. */
export function localLaunch(spec: LaunchSpec): Launch {
  const { step, watched } = spec;
  const reports = watched?.witness ? 'witness' : 'none';
  const outputs = outputsOf(spec);
  const commands = bindingsOf(spec, { gpus: 'claimed', pins: false }).map((binding, rank) =>
    wrap(spec, {
      rank: [String(rank), String(rank)],
      env: hidingGpus(spec),
      bindings: binding.gpus.length > 0 ? [binding] : undefined,
      outputs: watched ? perRankOf(outputs) : outputs,
      reports,
      reportTo: watched && 3,
      keep: watched && 'timing',
    }),
  );
  return {
    commands,
    env: { ...withheldVariables(spec), ...localGpuVariables(spec), ...stepVariables(spec) },
    cwd: step.options.chdir,
    files: [{ path: spec.hostfile, lines: spec.placement.hosts }],
    outputs,
    reports,
  };
}

/** Removes what `--export` leaves out, and what describes a step that costep itself runs in. */
export function withheldVariables({ step, env }: LaunchSpec): Environment {
  const { only } = exportsOf(step.options);
  const kept = new Set([...(only ?? []), ...GPU_VARIABLES]);
  const unexported = only ? Object.keys(env).filter((name) => !kept.has(name)) : [];
  return {
    ...Object.fromEntries(unexported.map((name) => [name, undefined])),
    ...removing(env, /^(COSTEP_GPU|COSTEP_AFTER|SLURMD_NODENAME)$/),
  };
}

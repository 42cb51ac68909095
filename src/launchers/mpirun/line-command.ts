import type { Environment } from '../../base/tool.ts';
import { removing } from '../../slurm/leaked-variables.ts';
import { bindingsOf } from '../bindings.ts';
import { stepVariables } from '../environment.ts';
import type { Launch, LaunchSpec } from '../launcher.ts';
import { localGpuVariables } from '../local/gpus.ts';
import { outputsOf, perRankOf } from '../outputs.ts';
import { lineOf } from '../shell-line.ts';
import { hidingGpus, wrap } from '../wrapper.ts';
import { OF_ANY_JOB } from './command.ts';

/** Without Slurm there is no shim, and every mpirun would bind its ranks to the machine's first cores. */
const UNBOUND: Environment = {
  OMPI_MCA_hwloc_base_binding_policy: 'none',
  PRTE_MCA_hwloc_default_binding_policy: 'none',
  I_MPI_PIN: 'off',
};

/** Runs a command that calls mpirun, once and on costep's own node. `shim` is the line of shell that sets the shim up. */
export function mpirunLineLaunch(planned: LaunchSpec, shim: string): Launch {
  const { step, allocation, env, watched } = planned;
  const isLocal = allocation.kind === 'local';
  const line = isLocal ? undefined : lineOf(step);
  // In the line's own shell the shim can outlast a module that the line loads.
  const command = line === undefined ? step.command : step.command.with(-1, `${shim}; ${line}`);
  const options = { ...step.options, 'gpu-visibility': 'step' as const };
  const spec = { ...planned, step: { ...step, command, options } };
  const outputs = outputsOf(spec);
  const [binding] = isLocal ? bindingsOf(spec, { gpus: 'claimed', pins: false }) : [];
  const unbound = Object.entries(UNBOUND).filter(([name]) => env[name] === undefined);
  return {
    commands: [
      wrap(spec, {
        rank: ['0', '0'],
        env: hidingGpus(spec),
        prelude: isLocal || line !== undefined ? undefined : shim,
        bindings: binding?.gpus.length ? [binding] : undefined,
        outputs: watched ? perRankOf(outputs) : outputs,
        reports: 'none',
      }),
    ],
    env: {
      ...(isLocal && {
        ...removing(env, OF_ANY_JOB),
        ...localGpuVariables(spec),
        ...Object.fromEntries(unbound),
      }),
      ...stepVariables(spec),
    },
    cwd: step.options.chdir,
    files: [],
    outputs,
    reports: 'none',
  };
}

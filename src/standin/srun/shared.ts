import { bindingsOf } from '../../launchers/bindings.ts';
import type { LaunchSpec } from '../../launchers/launcher.ts';
import { NO_FILES } from '../../launchers/outputs.ts';
import { restoring } from '../../launchers/srun/variables.ts';
import { hidingGpus, wrap } from '../../launchers/wrapper.ts';
import { gresEntries } from '../../placement/gres.ts';
import { holdOf } from '../../placement/holding.ts';
import { usesGpus } from '../../placement/shape.ts';
import { allGpusFlag, sharedFlags, unboundFlags } from '../../placement/shared-flags.ts';
import { cleaning } from '../../slurm/leaked-variables.ts';
import type { LineChange } from './grant.ts';
import type { LineResources } from './rules.ts';

/** The options whose work costep has done. */
const PLACED = `ntasks nodes ntasks-per-node ntasks-per-core ntasks-per-socket nodelist exclude distribution
  cpus-per-task cpus-per-gpu tres-per-task exact exclusive whole gpus gpus-per-node gpus-per-task gres mem-per-cpu
  mem-per-gpu mem`.split(/\s+/);
const CPU_BINDING = ['cpu-bind', 'cpu_bind', 'hint', 'threads-per-core'];

/** Before 22.05 Slurm shares no GPU, so it goes on picking those. */
export function asShared(resources: LineResources): LineResources {
  const { shape, allocation } = resources;
  if (!allocation.release.sharesAll && usesGpus(shape)) return resources;
  return { ...resources, shape: { ...shape, ...holdOf({ shape, sharedBecause: 'inside' }, allocation) } };
}

export function sharedChange({ shape }: LineResources, spec: LaunchSpec): LineChange {
  const { allocation, placement, nodeSet } = spec;
  const hosts = placement.shares.map(({ host }) => host);
  const gpus = usesGpus(shape) ? allGpusFlag(hosts, nodeSet, allocation) : '';
  const gres = [...(gpus.match(/gpu:.*/) ?? []), ...gresEntries(placement)];
  const pins = !shape.allCpus;
  return {
    drops: [...PLACED, ...(pins ? CPU_BINDING : []), ...(shape.allGpus ? [] : ['gpu-bind', 'tres-bind'])],
    flags: [
      ...['--distribution=arbitrary', `--ntasks=${shape.ranks}`],
      ...sharedFlags(allocation),
      ...(pins ? unboundFlags(allocation) : []),
      `--gres=${gres.join(',') || 'none'}`,
    ],
    // --cpu-bind and a hint exclude each other.
    env: { ...cleaning(spec.env), ...(pins && { SLURM_HINT: undefined }), SLURM_HOSTFILE: spec.hostfile },
    restored: restoring(spec),
    hostfile: placement.hosts,
  };
}

/** The rank's command, behind a shell that takes the rank's own cores and GPUs if the line is a shared one. */
export function withinClaim(spec: LaunchSpec, { shape, gpus }: LineResources, command: string[]): string[] {
  if (shape.hold !== 'shared') return command;
  const options = { ...spec.step.options, 'gpu-visibility': gpus.confinesRanks ? 'rank' : 'step' } as const;
  const choices = { gpus: shape.allGpus ? 'bound' : 'claimed', pins: !shape.allCpus } as const;
  return wrap(spec, {
    rank: ['$SLURM_PROCID', '$SLURM_LOCALID'],
    env: hidingGpus(spec),
    bindings: bindingsOf({ ...spec, step: { ...spec.step, options } }, choices),
    outputs: NO_FILES,
    reports: 'none',
    command,
  });
}

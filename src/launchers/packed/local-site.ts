import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { exportsOf } from '../environment.ts';
import { localGpuVariables } from '../local/gpus.ts';
import { physicalGpus } from '../reports.ts';
import { narrowedGpuVariables } from './node-view.ts';
import type { WorkerSite } from './site.ts';

/** Without Slurm the worker is costep's own child, and its tasks get what the local launcher gives a rank. */
export const LOCAL_SITE: WorkerSite = {
  isSlurm: false,
  workerKey: ({ step }) => exportsOf(step.options).only?.join(',') ?? 'ALL',
  launcherWords: () => [],
  workerEnvironment({ step, env }) {
    const { only } = exportsOf(step.options);
    const names = only ? [...only, ...GPU_VARIABLES] : Object.keys(env);
    return {
      ...Object.fromEntries(names.map((name) => [name, env[name]])),
      SLURMD_NODENAME: undefined,
      COSTEP_AFTER: undefined,
    };
  },
  // Without the worker's mark, a daemon that a step starts outlives the run, as it does unpacked.
  taskVariables: ({ env }) => ({ COSTEP_WORKER: env.COSTEP_WORKER }),
  taskGpus(spec) {
    const { placement, nodeSet, env } = spec;
    const { host = '', gpus: ids = [] } = placement.shares[0] ?? {};
    const all = localGpuVariables(spec);
    const positions = ids.map((id) => nodeSet.node(host)?.gpus.findIndex((gpu) => gpu.id === id) ?? -1);
    const own = narrowedGpuVariables(positions, (name) => (name in all ? all : env)[name]);
    if ('fault' in own) return own;
    return { variables: { ...all, ...own.variables }, physical: physicalGpus(own.visible, [], true) };
  },
};

import { oncePerObject } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { stepIdIn } from './job.ts';

/** What a job's header, or an enclosing step, leaves in the environment for the next srun to take as options. */
export const LEAKED = new RegExp(
  `^(SLURM_(${[
    'NTASKS(_PER_(NODE|GPU|TRES|CORE|SOCKET))?',
    'NPROCS|NNODES|JOB_NUM_NODES',
    'CPUS_PER_(TASK|GPU)',
    'TRES_(PER_TASK|BIND)',
    'GPUS(_PER_(NODE|SOCKET|TASK))?|GPU_BIND|(STEP_)?GRES',
    'MEM_PER_(NODE|CPU|GPU)',
    'DISTRIBUTION|DIST_PLANESIZE|ARBITRARY_NODELIST|HOSTFILE',
    'OVERCOMMIT|OVERLAP|EXACT|EXCLUSIVE|WHOLE',
    'CPU_BIND.*|PTY_.*|OPEN_MODE',
  ].join('|')})|SRUN_CPUS_PER_TASK)(_HET_GROUP_\\d+)?$`,
);

/** How a rank of an enclosing step reaches its own launcher. An MPI program in a new step must not. */
const OF_ENCLOSING_RANK =
  /^(PMI_|PMIX_(?!MCA_)|OMPI_COMM_WORLD_|MPI_LOCAL|COSTEP_(GPU|CLAIM|JOURNAL|AFTER)$)/;

export function removing(env: Environment, pattern: RegExp): Environment {
  return Object.fromEntries(
    Object.keys(env).flatMap((name) => (pattern.test(name) ? [[name, undefined]] : [])),
  );
}

/** The changes that rid `env` of all that would shape a step behind costep's back. */
export const cleaning = oncePerObject((env: Environment): Environment => {
  const isRank = stepIdIn(env) !== undefined || env.COSTEP_CLAIM !== undefined;
  return { ...removing(env, LEAKED), ...(isRank ? removing(env, OF_ENCLOSING_RANK) : {}) };
});

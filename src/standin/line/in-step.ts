import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { type Caller, callRun, isInStep } from '../../drivers/caller.ts';
import type { Call, Welcome } from '../../drivers/protocol.ts';
import { LEAKED } from '../../slurm/leaked-variables.ts';
import type { RealTool } from './real-tool.ts';

/** What Slurm says of a step or a rank. The job's own script has other values, or none. */
const OF_STEP =
  /^SLURM_(STEP_.*|STEPID|PROCID|LOCALID|NODEID|GTIDS|TASK_PID|TASKS_PER_NODE|(JOB_)?NODELIST|JOB_CPUS_PER_NODE|(CPUS|GPUS)_ON_NODE|JOB_NAME|EXPORT_ENV|LABELIO|HINT|THREADS_PER_CORE)$/;
/** No rank of costep's starts with these, so its script has set them. */
const OF_SCRIPT = /^(SLURM_(HOSTFILE|DISTRIBUTION)|SRUN_CPUS_PER_TASK)$/;
const OF_RANK = new RegExp(
  `^(PMI_|PMIX_(?!MCA_)|OMPI_COMM_WORLD_|MPI_LOCAL|COSTEP_GPU$|CUDA_MPS_)|(${GPU_VARIABLES.join('|')})$`,
);

/**
 * Calls the run of the step that this line is in, if there is one. The line then has the variables that it would have
 * in the job's script. Where it goes to the plain tool, it overlaps the step, for which it would otherwise wait for ever.
 */
export async function callFromStep(
  tool: RealTool,
  kind: Call['tool'],
  words: string[],
): Promise<Caller | undefined> {
  if (!isInStep(tool.env)) return undefined;
  const caller = await callRun(kind, words, tool.env);
  if (!caller) {
    if (kind === 'mpirun' && Number(tool.env.SLURM_STEP_NUM_TASKS) > 1)
      throw new Refusal("each of this step's ranks would start the same mpirun. Add --calls-mpirun.");
    say(
      `this node cannot reach the step's costep run, so ${tool.name} may share other steps' cores and GPUs.`,
    );
  } else if (caller.welcome.allocation.kind === 'slurm') {
    for (const env of [tool.env, process.env]) leaveStep(env, caller.welcome);
  }
  return caller;
}

/** The plain tool, made to run beside the step that it is called from, and not within that step's limits. */
export function besideStep(tool: RealTool): RealTool {
  if (!isInStep(tool.env) || !tool.env.SLURM_JOB_ID) return tool;
  const ownDaemon = { OMPI_MCA_ras_base_launch_orted_on_hn: '1', PRTE_MCA_ras_base_launch_orted_on_hn: '1' };
  return { ...tool, env: { ...tool.env, SLURM_OVERLAP: '1', ...(tool.name !== 'srun' && ownDaemon) } };
}

function leaveStep(env: Environment, { jobVariables, stepVariables }: Welcome): void {
  for (const name of Object.keys({ ...env, ...jobVariables })) {
    const isSlurms = (LEAKED.test(name) || OF_STEP.test(name)) && !(OF_SCRIPT.test(name) && name in env);
    const isMade = name in stepVariables && env[name] === stepVariables[name];
    if (!isSlurms && !isMade && !OF_RANK.test(name)) continue;
    if (name in jobVariables) env[name] = jobVariables[name];
    else delete env[name];
  }
}

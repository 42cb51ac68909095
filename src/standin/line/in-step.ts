import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { hetGroupFlags } from '../../allocation/components.ts';
import { Refusal } from '../../base/errors.ts';
import { commandLine } from '../../base/shell.ts';
import { slurmStepName } from '../../base/step-names.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { type Caller, callRun, isInStep } from '../../drivers/caller.ts';
import type { Call, Welcome } from '../../drivers/protocol.ts';
import { NodeSet } from '../../placement/node-set.ts';
import { allGpusFlag, sharedFlags, unboundFlags } from '../../placement/shared-flags.ts';
import { isolatedBash } from '../../shim/become.ts';
import { cleaning, LEAKED } from '../../slurm/leaked-variables.ts';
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
 * in the job's script.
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

/** The plain tool, made to overlap the step that it is called from, for which it would otherwise wait for ever. */
export function besideStep(tool: RealTool): RealTool {
  return isInStep(tool.env) && tool.env.SLURM_JOB_ID
    ? { ...tool, env: { ...tool.env, SLURM_OVERLAP: '1' } }
    : tool;
}

/** Open MPI forks the ranks of its own node, so a plain line gets a step with all that the job has there. */
export function withWholeNode(mpirun: RealTool, words: string[], { allocation }: Welcome): RealTool {
  const { env } = besideStep(mpirun);
  const here = env.SLURMD_NODENAME ?? '';
  const srun = [
    ...['srun', '--nodes=1', '--ntasks=1', `--nodelist=${here}`, '--mpi=none', '--export=ALL'],
    ...hetGroupFlags(allocation, here),
    ...sharedFlags(allocation),
    ...unboundFlags(allocation),
    allGpusFlag([here], new NodeSet(allocation.nodes), allocation),
    `--job-name=${slurmStepName(mpirun.name, env.COSTEP_CLAIM ?? '')}`,
  ];
  const asInJob = Object.keys(env).flatMap((name) => (isSlurms(name) ? `${name}=${env[name]}` : []));
  const line = ['/usr/bin/env', '-u', 'SLURM_OVERCOMMIT', ...asInJob, ...mpirun.command, ...words];
  // As one word, since srun would take a lone ":" for its own.
  const command = [...srun, ...isolatedBash(`exec ${commandLine(line)}`)];
  return { ...mpirun, command, env: { ...env, ...cleaning(env) } };
}

function isSlurms(name: string): boolean {
  return LEAKED.test(name) || OF_STEP.test(name);
}

function leaveStep(env: Environment, { jobVariables, stepVariables }: Welcome): void {
  for (const name of Object.keys({ ...env, ...jobVariables })) {
    const isSteps = isSlurms(name) && !(OF_SCRIPT.test(name) && name in env);
    const isMade = name in stepVariables && env[name] === stepVariables[name];
    if (!isSteps && !isMade && !OF_RANK.test(name)) continue;
    if (name in jobVariables) env[name] = jobVariables[name];
    else delete env[name];
  }
}

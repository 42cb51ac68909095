import type { Allocation } from '../allocation/allocation.ts';
import { isNewerThanKnown, NEWEST, seriesOf } from '../allocation/slurm-release.ts';
import { maxOf, present, sum } from '../base/lists.ts';
import { count, listed } from '../base/words.ts';
import { type Check, problem, warning } from './check.ts';
import type { NodeKind } from './facts.ts';

const OLDEST_BASH = [4, 2] as const;

/** What the job, and the site's release, settings and nodes show. Only what needs attention is a check. */
export function siteChecks(
  allocation: Allocation,
  settings: Record<string, string>,
  kinds: NodeKind[],
): Check[] {
  return present([
    enclosingStepCheck(allocation),
    lopsidedCheck(allocation),
    releaseCheck(allocation),
    switchCheck(settings),
    ...kinds.map(bashCheck),
    ...kinds.map(variablesCheck),
  ]);
}

function enclosingStepCheck({ inside, release }: Allocation): Check | undefined {
  if (!inside?.stepId || inside.claim) return undefined;
  return warning(
    'enclosing-step',
    `this shell runs inside step ${inside.stepId}, as after "srun --pty bash". That step holds the job's resources, so a plain srun waits for it for ever.`,
    `Get the shell from salloc instead${release.sharesAll ? ', or use costep run, which makes shared steps here' : ''}.`,
  );
}

function lopsidedCheck({ nodes, header }: Allocation): Check | undefined {
  if (!header) return undefined;
  const gpusPerTask = Math.max(1, Math.floor(sum(nodes, ({ gpus }) => gpus.length) / header.tasks));
  const tasksOn = (gpus: unknown[]) => Math.floor(gpus.length / gpusPerTask);
  const starved = nodes.filter(({ cpus, gpus }) => cpus < tasksOn(gpus) * header.cpusPerTask);
  if (starved.length === 0) return undefined;
  const facts = starved.map(
    ({ name, cpus, gpus }) => `${name} has ${count(gpus.length, 'GPU')} but only ${count(cpus, 'CPU')}`,
  );
  return warning(
    'lopsided',
    `${listed(facts)} in this job, so steps that need all the GPUs run in turn.`,
    `Add "#SBATCH --ntasks-per-node=${maxOf(starved, ({ gpus }) => tasksOn(gpus))}" to the job, or pass --overcommit to costep run.`,
  );
}

function releaseCheck({ release }: Allocation): Check | undefined {
  if (!isNewerThanKnown(release)) return undefined;
  return warning(
    'release',
    `Slurm ${release.version} is newer than any that this costep knows, so costep treats it as ${seriesOf(NEWEST)}.`,
    'Update costep. If a step misbehaves, report it with the output of costep doctor --json.',
  );
}

function switchCheck({ SwitchType: plugin = '' }: Record<string, string>): Check | undefined {
  if (!plugin.includes('slingshot')) return undefined;
  return warning(
    'switch',
    'the Slingshot network allows only a few steps on a node at once, often three. One more plain srun fails with "Error configuring interconnect".',
    'costep learns the limit and makes such a step wait; --steps-per-node states it beforehand. Steps that need no network can pass --network=no_vni, or use --pack.',
  );
}

function bashCheck({ hosts, bash }: NodeKind): Check | undefined {
  const [major = 0, minor = 0] = bash.split('.').map(Number);
  if (major > OLDEST_BASH[0] || (major === OLDEST_BASH[0] && minor >= OLDEST_BASH[1])) return undefined;
  return problem(
    'bash',
    `/bin/bash on ${hosts} is ${bash}, and costep's ranks need ${OLDEST_BASH.join('.')} or later.`,
    'Use other nodes, or ask the site to update it.',
  );
}

/** ROCm applies ROCR_VISIBLE_DEVICES first, and counts the others' entries among the GPUs that are left. */
function variablesCheck({ hosts, gpuVendor, gpuVariables }: NodeKind): Check | undefined {
  const others = gpuVariables.filter((name) => /^(CUDA|HIP|GPU)_/.test(name));
  if (gpuVendor !== 'AMD' || !gpuVariables.includes('ROCR_VISIBLE_DEVICES') || others.length === 0)
    return undefined;
  return warning(
    'gpu-variables',
    `a plain srun's ranks on ${hosts} get ${listed(others)} as well as ROCR_VISIBLE_DEVICES. ROCm applies one after the other, so a rank whose list does not start at 0 may find no GPU.`,
    `Start them with costep run, unset ${listed(others)} in the ranks, or ask the site for Flags=amd_gpu_env in gres.conf.`,
  );
}

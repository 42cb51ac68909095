import type { Allocation } from '../allocation/allocation.ts';
import { isNewerThanKnown, NEWEST, seriesOf } from '../allocation/slurm-release.ts';
import { listed } from '../base/words.ts';
import type { Check } from './check.ts';
import type { NodeKind } from './nodes.ts';

const OLDEST_BASH = [4, 2] as const;

/** What the site's release, settings and nodes show. Only what needs attention is a check. */
export function siteChecks(
  allocation: Allocation,
  settings: Record<string, string>,
  kinds: NodeKind[],
): Check[] {
  return [
    releaseCheck(allocation),
    switchCheck(settings),
    ...kinds.map(bashCheck),
    ...kinds.map(variablesCheck),
  ].filter((check) => check !== undefined);
}

function releaseCheck({ release }: Allocation): Check | undefined {
  if (!isNewerThanKnown(release)) return undefined;
  return {
    code: 'release',
    status: 'warning',
    message: `Slurm ${release.version} is newer than any that this costep knows, so costep treats it as ${seriesOf(NEWEST)}.`,
    cure: 'Update costep. If a step misbehaves, report it with the output of costep doctor --json.',
  };
}

function switchCheck({ SwitchType: plugin = '' }: Record<string, string>): Check | undefined {
  if (!plugin.includes('slingshot')) return undefined;
  return {
    code: 'switch',
    status: 'warning',
    message:
      'the Slingshot network allows only a few steps on a node at once, often three. One more plain srun fails with "Error configuring interconnect".',
    cure: 'costep learns the limit and makes such a step wait; --steps-per-node states it beforehand. Steps that need no network can pass --network=no_vni, or use --pack.',
  };
}

function bashCheck({ hosts, bash }: NodeKind): Check | undefined {
  const [major = 0, minor = 0] = bash.split('.').map(Number);
  if (major > OLDEST_BASH[0] || (major === OLDEST_BASH[0] && minor >= OLDEST_BASH[1])) return undefined;
  return {
    code: 'bash',
    status: 'problem',
    message: `/bin/bash on ${hosts} is ${bash}, and costep's ranks need ${OLDEST_BASH.join('.')} or later.`,
    cure: 'Use other nodes, or ask the site to update it.',
  };
}

/** ROCm applies ROCR_VISIBLE_DEVICES first, and counts the others' entries among the GPUs that are left. */
function variablesCheck({ hosts, gpuVendor, gpuVariables }: NodeKind): Check | undefined {
  const others = gpuVariables.filter((name) => /^(CUDA|HIP|GPU)_/.test(name));
  if (gpuVendor !== 'AMD' || !gpuVariables.includes('ROCR_VISIBLE_DEVICES') || others.length === 0)
    return undefined;
  return {
    code: 'gpu-variables',
    status: 'warning',
    message: `a plain srun's ranks on ${hosts} get ${listed(others)} as well as ROCR_VISIBLE_DEVICES. ROCm applies one after the other, so a rank whose list does not start at 0 may find no GPU.`,
    cure: `Start them with costep run, unset ${listed(others)} in the ranks, or ask the site for Flags=amd_gpu_env in gres.conf.`,
  };
}

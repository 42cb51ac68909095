import type { Environment } from '../../base/tool.ts';
import type { Step } from '../../placement/step.ts';
import type { ExitReason } from '../blame.ts';
import type { LaunchSpec } from '../launcher.ts';
import { needsWrapperForGpus } from './command.ts';

/** There is no bash to put in front of the ranks, in slurmstepd's words or those of a container's entry point. */
export const NO_BASH = /\/bin\/bash\W+(No such file or directory|not found)/i;

/** What names the step's container, in Pyxis's options or Slurm's own. Steps that give the same have the same image. */
export function containerOf({ options, launcher }: Step, env: Environment): string | undefined {
  const handedOn = options['launcher-arg'] ?? [];
  if (handedOn.some((word) => word.startsWith('--container'))) return handedOn.join(' ');
  if (launcher === 'local') return undefined;
  const all: Environment = options.env ? { ...env, ...Object.fromEntries(options.env) } : env;
  return all.PYXIS_CONTAINER_IMAGE || all.PYXIS_CONTAINER_NAME || all.SLURM_CONTAINER || undefined;
}

/** What the step cannot have without a shell in front of its ranks. */
export function needsBash({ step, allocation }: LaunchSpec): string | undefined {
  if (step.options.torch) return '--torch';
  return needsWrapperForGpus(step, allocation) ? 'GPUs of their own' : undefined;
}

/** The step starts again with no shell in front of its ranks, unless it needs one. */
export function exitWithoutBash(spec: LaunchSpec, code: number): ExitReason {
  const need = needsBash(spec);
  const found = 'its ranks have no /bin/bash';
  if (need)
    return {
      code,
      cause: { kind: 'not-executed', reason: `${found}, which they need for ${need}. Add bash to the image` },
    };
  const reason = `${found}, so they will run unwitnessed, without COSTEP_RANK, and a line of shell under /bin/sh`;
  return { code, cause: { kind: 'interrupted', reason } };
}

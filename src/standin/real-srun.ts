import { EXIT, Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { OPEN_FILES, underUsersFileLimit } from '../launchers/file-limit.ts';
import { findRealSrun, hideShim } from './shim-path.ts';

/** How to start Slurm's own srun as the user's shell would have. */
export interface PlainSrun {
  path: string;
  /** The path, behind whatever gives it the user's limits. */
  command: string[];
  env: Environment;
}

export function plainSrun(given: Environment): PlainSrun {
  const srun = findRealSrun(given);
  if (!srun)
    throw new Refusal('srun is not on PATH. Load the module of Slurm, or use costep run.', EXIT.notFound);
  const { [OPEN_FILES]: _limit, ...env } = given;
  if (/costep/.test(env._ ?? '')) env._ = srun.path;
  if (srun.isScript) hideShim(env);
  return { path: srun.path, command: [...underUsersFileLimit(given), srun.path], env };
}

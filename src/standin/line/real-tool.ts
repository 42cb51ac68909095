import { EXIT, Refusal } from '../../base/errors.ts';
import { findProgram } from '../../base/files.ts';
import type { Environment } from '../../base/tool.ts';
import { isInStep } from '../../drivers/caller.ts';
import { OPEN_FILES, underUsersFileLimit } from '../../launchers/file-limit.ts';
import { CALLED_AS, findRealTool, hideShim } from '../../shim/path.ts';

/** How to start the real srun or mpirun as the user's shell would have. */
export interface RealTool {
  name: string;
  path: string;
  /** The word that starts it. */
  program: string;
  /** That word, behind whatever gives it the user's limits. */
  command: string[];
  env: Environment;
  /** With the shim. */
  givenPath?: string;
  /** It came through a step's shim, in a job that the step submitted and that never asked for one. */
  isUnasked: boolean;
}

/** Finds the tool. From here on, costep's own calls pass the shim by. `repair` is for when there is none. */
export function realTool(name: string, repair: string): RealTool {
  const found = findRealTool(name, process.env);
  if (!found) throw new Refusal(`${name} is not on PATH. ${repair}`, EXIT.notFound);
  const { path, isScript } = found;
  const { [OPEN_FILES]: _limit, [CALLED_AS]: calledAs, ...env } = process.env;
  if (/costep/.test(env._ ?? '')) env._ = path;
  const givenPath = env.PATH;
  hideShim(process.env);
  if (isScript || name !== 'srun') hideShim(env);
  // Open MPI takes a full path for --prefix, and would put that folder first on the ranks' PATH.
  const program = name !== 'srun' && findProgram(name, env.PATH) === path ? name : path;
  const isUnasked = calledAs !== undefined && !isInStep(env);
  return { name, path, program, command: [...underUsersFileLimit(), program], env, givenPath, isUnasked };
}

import { EXIT, Refusal } from '../../base/errors.ts';
import { findProgram } from '../../base/files.ts';
import type { Environment } from '../../base/tool.ts';
import { OPEN_FILES, underUsersFileLimit } from '../../launchers/file-limit.ts';
import { findRealTool, hideShim } from '../../shim/path.ts';

export type MpirunName = 'mpirun' | 'mpiexec';

/** How to start the real srun or mpirun as the user's shell would have. */
export interface RealTool {
  name: 'srun' | MpirunName;
  path: string;
  /** The word that starts it. */
  program: string;
  /** That word, behind whatever gives it the user's limits. */
  command: string[];
  env: Environment;
}

export function realSrun(given: Environment): RealTool {
  const { path, isScript, env } = find('srun', given, 'Load the module of Slurm, or use costep run.');
  if (isScript) hideShim(env);
  return { name: 'srun', path, program: path, command: [...underUsersFileLimit(given), path], env };
}

export function realMpirun(name: MpirunName, given: Environment): RealTool {
  const { path, env } = find(name, given, 'Load an MPI module.');
  hideShim(env);
  // Open MPI takes a full path for --prefix, and would put that folder first on the ranks' PATH.
  const program = findProgram(name, env.PATH) === path ? name : path;
  return { name, path, program, command: [...underUsersFileLimit(given), program], env };
}

function find(name: RealTool['name'], given: Environment, repair: string) {
  const found = findRealTool(name, given);
  if (!found) throw new Refusal(`${name} is not on PATH. ${repair}`, EXIT.notFound);
  const { [OPEN_FILES]: _limit, ...env } = given;
  if (/costep/.test(env._ ?? '')) env._ = found.path;
  return { ...found, env };
}

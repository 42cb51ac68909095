import { closeSync, openSync, readSync } from 'node:fs';
import { resolve } from 'node:path';
import { orUndefined } from '../base/errors.ts';
import { isProgram } from '../base/files.ts';
import type { Environment } from '../base/tool.ts';

/** Starts the name of every folder that holds a shim. shim.sh knows it too. */
export const SHIM_PREFIX = 'costep-shim-';

/** Set by the shim that a step gets, to the name that it was called by. */
export const CALLED_AS = 'COSTEP_CALLED_AS';

export const MPIRUN_NAMES = [
  ...['mpirun', 'mpiexec', 'orterun', 'prterun'],
  ...['mpirun.openmpi', 'mpiexec.openmpi', 'mpirun.mpich', 'mpiexec.mpich', 'mpiexec.hydra'],
];

const hidden = new Set<'srun' | 'mpirun'>();

/** Takes the shim out of PATH, so that no srun or mpirun that costep starts comes back to costep. */
export function hideShim(env: Environment): void {
  const folders = env.PATH?.split(':').filter(isShim) ?? [];
  if (folders.length === 0) return;
  hidden.add('srun');
  if (folders.some((folder) => isProgram(resolve(folder, 'mpirun')))) hidden.add('mpirun');
  env.PATH = foldersOf(env).join(':');
}

/** What the shim stood in for before it was hidden. */
export function shimsThatWereOn(): ('srun' | 'mpirun')[] {
  return [...hidden];
}

/**
 * The first program of that name on PATH that is neither the shim nor a script of the user's that calls costep.
 * Any other script is a site's wrapper, which may itself look for the next one on PATH.
 */
export function findRealTool(
  name: string,
  env: Environment,
): { path: string; isScript: boolean } | undefined {
  for (const folder of foldersOf(env)) {
    const path = resolve(folder, name);
    if (!isProgram(path)) continue;
    const head = headOf(path);
    const isScript = head.startsWith('#!');
    if (!isScript || !/\bcostep\S* +(s?run|mpirun|mpiexec)\b|^_costep_tool=/m.test(head))
      return { path, isScript };
  }
  return undefined;
}

function isShim(folder: string): boolean {
  return folder.includes(`/${SHIM_PREFIX}`);
}

function foldersOf({ PATH = '' }: Environment): string[] {
  return PATH.split(':').filter((folder) => !isShim(folder));
}

function headOf(path: string): string {
  const bytes = Buffer.alloc(4096);
  // A program that may be run and not read is no script.
  orUndefined(() => {
    const descriptor = openSync(path, 'r');
    readSync(descriptor, bytes);
    closeSync(descriptor);
  });
  return bytes.toString('latin1');
}

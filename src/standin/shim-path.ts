import { closeSync, openSync, readSync } from 'node:fs';
import { resolve } from 'node:path';
import { isProgram } from '../base/files.ts';
import type { Environment } from '../base/tool.ts';

/** Starts the name of every folder that holds a shim. shim.sh knows it too. */
export const SHIM_PREFIX = 'costep-shim-';

/** Takes the shim out of PATH, so that no srun that costep or its mpirun starts comes back to costep. */
export function hideShim(env: Environment): void {
  if (env.PATH?.includes(SHIM_PREFIX)) env.PATH = foldersOf(env).join(':');
}

export interface RealSrun {
  path: string;
  /** A site's wrapper, which may itself look for the next srun on PATH. */
  isScript: boolean;
}

/** The first srun on PATH that is neither the shim nor a script of the user's that calls costep. */
export function findRealSrun(env: Environment): RealSrun | undefined {
  for (const folder of foldersOf(env)) {
    const path = resolve(folder, 'srun');
    if (!isProgram(path)) continue;
    const head = headOf(path);
    const isScript = head.startsWith('#!');
    if (!isScript || !/\bcostep\S* +s?run\b/.test(head)) return { path, isScript };
  }
  return undefined;
}

function foldersOf({ PATH = '' }: Environment): string[] {
  return PATH.split(':').filter((folder) => !folder.includes(`/${SHIM_PREFIX}`));
}

function headOf(path: string): string {
  const bytes = Buffer.alloc(4096);
  try {
    const descriptor = openSync(path, 'r');
    readSync(descriptor, bytes);
    closeSync(descriptor);
  } catch {
    // A program that may be run and not read is no script.
  }
  return bytes.toString('latin1');
}

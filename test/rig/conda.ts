import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { CACHE } from './images.ts';

/** Programs that Debian lacks, as packages of conda-forge. */
const ENVIRONMENTS = {
  'bash-4.4': ['bash=4.4'],
  'intel-mpi': ['impi_rt=2021.17'],
  'node-lts': ['nodejs=26'],
  redis: ['redis-server'],
  dask: ['distributed', 'openssl'],
  lammps: ['lammps=2025.07.22=cpu*openmpi*'],
  tracers: ['elfutils', 'py-spy'],
  torch: ['pytorch-cpu', 'lightning', 'jax', 'jaxlib=*=cpu*'],
};
export type CondaName = keyof typeof ENVIRONMENTS;

/** A cluster sees this folder under the same path. */
export const CONDA = join(CACHE, 'conda');

/** Has bin/ and lib/. */
export function prefixOf(name: CondaName): string {
  return join(CONDA, name);
}

/** As old as RHEL 8's. */
export const OLD_BASH = join(prefixOf('bash-4.4'), 'bin/bash');

export function hasConda(name: CondaName): boolean {
  return existsSync(join(prefixOf(name), '.finished'));
}

export async function installConda(name: CondaName): Promise<void> {
  if (hasConda(name)) return;
  console.log(`Installing ${ENVIRONMENTS[name].join(' ')} into ${prefixOf(name)}`);
  mkdirSync(CONDA, { recursive: true });
  // Two test runs may start at once. A prefix cannot be renamed, so a file marks it as finished.
  const create = `[ -e "$0/.finished" ] || { rm -rf "$0" &&
    micromamba create --yes --quiet --prefix "$0" --channel conda-forge "$@" && touch "$0/.finished"; }`;
  await execa('flock', [`${prefixOf(name)}.lock`, 'sh', '-c', create, prefixOf(name), ...ENVIRONMENTS[name]]);
}

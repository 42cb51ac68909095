import { type CondaName, hasConda, installConda } from './conda.ts';
import { installImages, installPrograms, isInstalled, RELEASES, whyNoCluster } from './images.ts';

const PROGRAMS = ['chromium', 'zsh', 'tcsh', 'make', 'python3', 'shellcheck'];
const FROM_CONDA: CondaName[] = ['bash-4.4', 'intel-mpi', 'redis', 'node-lts'];
// It takes gigabytes.
if (process.env.COSTEP_TEST_TORCH) FROM_CONDA.push('torch');
if (process.env.COSTEP_TEST_DASK) FROM_CONDA.push('dask');
if (process.env.COSTEP_TEST_LAMMPS) FROM_CONDA.push('lammps');

/** Installs what the tests need where that can be done, and says which tests are skipped where it cannot. */
export default async function setUp({ provide }) {
  const noCluster = whyNoCluster();
  if (!noCluster) {
    await installPrograms('mmdebstrap', 'bindfs', ...PROGRAMS);
    await installImages(RELEASES);
    if (isInstalled('micromamba')) for (const name of FROM_CONDA) await installConda(name);
  }
  const skipped = [
    ...(noCluster ? [`the tests on real Slurm (test/cluster), because ${noCluster}`] : []),
    ...PROGRAMS.filter((name) => !isInstalled(name)).map(
      (name) => `the tests that need ${name}, because it is not on PATH`,
    ),
    ...FROM_CONDA.filter((name) => !hasConda(name)).map(
      (name) => `the tests that need ${name}, which is installed only as root and with micromamba on PATH`,
    ),
  ];
  if (skipped.length > 0 && process.env.COSTEP_TEST_ALL)
    throw new Error(`COSTEP_TEST_ALL forbids skipping ${skipped.join('; ')}`);
  provide('hasCluster', !noCluster);
  return () => {
    for (const reason of skipped) console.log(`Skipped ${reason}.`);
  };
}

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { expandHosts } from '../../src/base/hostlist.ts';
import type { Folder } from '../rig/folder.ts';
import { buildAllreduce, hasMpi, MPIRUN_SHIM, type Mpi, moduleOf } from '../rig/mpi.ts';
import { PROJECT } from '../rig/project.ts';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';
import { without } from './twin.ts';

/**
 * Open MPI is 4 beside Slurm 22.05, and 5 beside 24.11.
 * By default each takes a part of the cases, and the real MPI program.
 */
const RELEASES = ['22.05', '24.11'] as const;
const MPIS: Mpi[] = ['openmpi', 'mpich', 'intel'];
const CASES_A_JOB = 8;

/** The launchers' own variables, which hold ports, process IDs and places, and those of the rank's GPUs. */
const OF_LAUNCHER =
  /^(OMPI_|PMIX?_|PRTE_|ORTE_|HYDRA_|I_MPI_(?!PERHOST)|MPI_LOCAL|MPIR_CVAR|HFI_|IPATH_|SLURMD?_|SRUN_|ZES_|FI_|GFORTRAN|TMPDIR|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|_=|SHLVL=|OLDPWD=)/;
/** Scripts read these to size their work. */
const OF_HEADER = /^SLURM_(JOB_NAME|JOB_ID|JOB_NODELIST)=/;

const CASES = readFileSync(
  process.env.COSTEP_TEST_TWIN_CASES ?? join(PROJECT, 'test/twin/mpirun-cases.txt'),
  'utf8',
)
  .split('\n')
  .flatMap((text) => {
    const [, hosts, fate, mpis, line] = /^([=~])([ph]) \| (.*?) \| (.*)/.exec(text) ?? [];
    return line ? [{ hasSameHosts: hosts === '=', isPlaced: fate === 'p', mpis: mpis.split(' '), line }] : [];
  });

for (const [turn, release] of RELEASES.entries()) {
  onCluster({ release, confine: true, accounting: false }, (cluster) => {
    for (const [offset, mpi] of MPIS.entries()) {
      const own = CASES.filter(({ mpis }) => mpis.includes(mpi)).filter(
        ({ line }, index) =>
          process.env.COSTEP_TEST_TWINS || isRealMpi(line) || (index + offset) % 4 === 2 * turn,
      );
      describe.skipIf(!hasMpi(mpi))(mpi, () => {
        for (let first = 0; first < own.length; first += CASES_A_JOB) {
          const cases = own.slice(first, first + CASES_A_JOB);
          test(`lines from ${cases[0].line} on are the same under plain mpirun`, async () => {
            const folder = cluster().folder(
              Object.fromEntries(cases.map(({ line }, i) => [`${i}.sh`, line])),
            );
            folder.write('see', readFileSync(join(PROJECT, 'test/twin/see-mpi')));
            expectCode(await cluster().sbatch(HEADER, script(mpi, cases), folder));
            for (const [index, one] of cases.entries()) {
              expect.soft(differences(folder, index, one), one.line).toEqual([]);
              if (isRealMpi(one.line)) expect(folder.read(`plain.${index}/stdout`)).toMatch(/ sum \d/);
            }
          });
        }
      });
    }
  });
}

/** Both runs of a line are in one folder, which is then put aside. Open MPI 5 counts the machine's real cores unless it binds nothing. */
function script(mpi: Mpi, cases: typeof CASES): string {
  return `${moduleOf(mpi)}
    ${cases.some(({ line }) => isRealMpi(line)) ? `${buildAllreduce(mpi)} || exit` : ''}
    export VAR='a b' PRTE_MCA_hwloc_default_binding_policy=none
    observe() {
      mkdir -p work/sub; cp see work; echo hello >work/input; printf '%s\\n' n10 n9 >work/names
      printf '${mpi === 'openmpi' ? '%s slots=2' : '%s:2'}\\n' n9 n10 >work/hosts
      (cd work; COSTEP_RUN_DIR=../record.$1 bash ../$1.sh >stdout 2>stderr; echo $? >code); mv work $2.$1
    }
    for i in {0..${cases.length - 1}}; do observe $i plain; (${MPIRUN_SHIM}; observe $i costep); done`;
}

function isRealMpi(line: string): boolean {
  return line.includes('allreduce');
}

function differences(folder: Folder, index: number, { hasSameHosts, isPlaced }): string[] {
  const [plain, ours] = ['plain', 'costep'].map((side) => factsIn(folder, `${side}.${index}`, hasSameHosts));
  const journal = `record.${index}/journal.jsonl`;
  const entries = folder.has(journal) ? folder.lines(journal).map((line) => JSON.parse(line)) : [];
  const [launched, witnessed] = ['launched', 'witnessed'].map((type) =>
    entries.find((entry) => entry.type === type),
  );
  const planned = witnessed ? expandHosts(launched.hosts) : [];
  const seen = witnessed?.ranks.map(({ host }) => host) ?? [];
  return [
    ...without(plain, ours).map((fact) => `mpirun: ${fact}`),
    ...without(ours, plain).map((fact) => `costep: ${fact}`),
    ...(Boolean(launched) === isPlaced
      ? []
      : [`placed: ${!isPlaced}`, folder.read(`costep.${index}/stderr`)]),
    ...without(seen, planned).map((host) => `a rank was not planned on ${host}`),
  ].slice(0, 12);
}

function factsIn(folder: Folder, side: string, withHosts: boolean): string[] {
  const isLasting = (line: string) =>
    !line.startsWith('costep: ') &&
    (!OF_LAUNCHER.test(line) || OF_HEADER.test(line)) &&
    (withHosts || !line.startsWith('host='));
  return readdirSync(join(folder.path, side))
    .filter((name) => /^(seen\.|code$|std|output$|errors$)/.test(name))
    .flatMap((name) =>
      folder
        .lines(`${side}/${name}`)
        .filter(isLasting)
        .map((line) => `${name}: ${line.replace(/^\[[^,\]]*,/, '[JOB,')}`),
    );
}

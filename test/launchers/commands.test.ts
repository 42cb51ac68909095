import { expect, test } from 'vitest';
import { releaseOf } from '../../src/allocation/slurm-release.ts';
import { flavourOf } from '../../src/launchers/mpirun/flavours.ts';
import { launcherOf } from '../../src/launchers/registry.ts';
import { physicalGpus } from '../../src/launchers/reports.ts';
import { planOf } from '../rig/steps.ts';

async function launchOf(line, { version = '24.11.5', env = {}, ...more } = {}) {
  const { plan, allocation, nodeSet } = await planOf(line, { release: releaseOf(version), ...more });
  const launch = launcherOf(plan.steps[0].step).describe({
    ...plan.steps[0],
    allocation,
    nodeSet,
    env,
    serial: 0,
    port: 15_000,
    hostfile: '/h',
  });
  const [words] = launch.commands;
  return { ...launch, flags: words.slice(0, words.indexOf('/bin/bash')) };
}

test.each([
  ['20.11.2', '--exclusive'],
  ['20.11.9', '--exact'],
  ['23.02.7', '--exact'],
  ['26.05.0', '--exact'],
])('Slurm %s gets the whole shape, with %s', async (version, exact) => {
  const { flags, files } = await launchOf('-n6 --gpus-per-task=1 app', { version });
  expect(flags).toEqual(
    expect.arrayContaining([
      '--distribution=arbitrary',
      '--ntasks=6',
      '--cpus-per-task=1',
      exact,
      '--mem=0',
      '--gpus-per-task=1',
      '--wait=0',
    ]),
  );
  expect(flags.join(' ')).not.toContain('--nodes');
  expect(files[0].lines.join('')).toBe('AAAABB');
});

test("the user's flags come after costep's, and the job's GPU type is repeated", async () => {
  const { flags } = await launchOf('-K0 --gpus-per-task=1 app', {
    header: { tasks: 12, cpusPerTask: 1, gpuType: 'a100' },
  });
  expect(flags.at(-1)).toBe('--kill-on-bad-exit=0');
  expect(flags).toContain('--gpus-per-task=a100:1');
});

test('what the header leaks is removed, and the job is kept', async () => {
  const leaked = [
    'SLURM_MEM_PER_NODE',
    'SLURM_GPUS',
    'SLURM_NTASKS_HET_GROUP_1',
    'SLURM_CPU_BIND_LIST',
    'SRUN_CPUS_PER_TASK',
    'SLURM_TRES_PER_TASK',
  ];
  const { env } = await launchOf('app', {
    env: Object.fromEntries([...leaked, 'SLURM_JOB_ID', 'SLURM_STEPMGR'].map((name) => [name, '1'])),
  });
  expect(
    Object.keys(env)
      .filter((name) => env[name] === undefined)
      .sort(),
  ).toEqual(leaked.sort());
});

test('Intel MPI gets each node once, with its own pinning off', async () => {
  const { flags, files, env } = await launchOf('--launcher mpirun -n6 -m cyclic app', { flavour: 'intel' });
  expect(flags).toEqual(['mpirun', '-n', '6', '-machinefile', '/h', '-bootstrap', 'slurm']);
  expect(files[0].lines).toEqual(['A:1', 'B:1', 'C:1']);
  expect(env.I_MPI_PIN).toBe('off');
});

test.each([
  ['mpirun (Open MPI) 4.1.4', 'openmpi4'],
  ['mpirun (Open MPI) 5.0.7', 'openmpi5'],
  ['HYDRA build details:\n    Version: 4.0.2', 'mpich'],
  ['Intel(R) MPI Library for Linux* OS, Version 2021.9', 'intel'],
  ['mpirun (Open MPI) 2.1.1', undefined],
])('%j is %s', (version, flavour) => {
  expect(flavourOf(version)).toBe(flavour);
});

test('a GPU is known by the device that a rank may open, and not by its index', () => {
  expect(physicalGpus('0', ['2'], false)).toEqual(['nvidia2']);
  expect(physicalGpus('1', ['0', '1', '2', '3'], false)).toEqual(['nvidia1']);
  expect(physicalGpus('0', [], false)).toBeUndefined();
});

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { PROJECT } from '../test/rig/project.ts';
import { type Figure, time, times } from './figure.ts';
import { race } from './race.ts';
import type { Shell } from './shell.ts';

const PROGRAMS = join(PROJECT, 'test/programs/cuda');
const RUNS = 8;
const TRAININGS = ['resnet 1500', 'transformer 1500', 'lstm 2000', 'large 100'];
const WATCHED_SECONDS = 60;

/**
 * Eight runs on one real NVIDIA GPU, with the daemon's start included. It needs nvcc, and python with torchvision.
 * Inside a one-node job with eight CPUs it goes through Slurm.
 */
export function mps(): Promise<Figure[]> {
  return withPrograms(async (shell, folder) => {
    const figures = await compare(shell, 'nbody 4096 8000', `${folder}/nbody 4096 8000`, true);
    const hasTorch = (await shell("python -c 'import torchvision' 2>/dev/null && echo yes; :")) === 'yes';
    if (!hasTorch) console.error('Skipped the trainings: python has no torchvision.');
    for (const training of hasTorch ? TRAININGS : [])
      figures.push(
        ...(await compare(shell, `train.py ${training}`, `python ${PROGRAMS}/train.py ${training} 1`, false)),
      );
    return figures;
  });
}

/** What measuring the GPU adds to the CPU time of costep and its children, without Slurm. */
export function gpuWatch(): Promise<Figure[]> {
  return withPrograms(async (shell, folder) => {
    const cpuSecondsOf = async (flag: string, command: string) => {
      const run = `costep run -Q --local ${flag} ${command} >/dev/null 2>said`;
      const [user = 0, system = 0] = (await shell(`TIMEFORMAT='%U %S'; { time ${run}; } 2>&1`))
        .split(' ')
        .map(Number);
      return user + system;
    };
    const costOf = async (flag: string) =>
      (await cpuSecondsOf(flag, `${folder}/hold 100 ${WATCHED_SECONDS}`)) -
      (await cpuSecondsOf(flag, `${folder}/hold 100 0`));
    const seconds = await costOf('--gpus-per-task=1');
    const part = seconds / WATCHED_SECONDS;
    return [
      {
        work: `CPU time of watching a step's GPU for ${WATCHED_SECONDS} s`,
        costep: time(seconds),
        baseline: '',
        result: `${(part * 100).toFixed(2)}% of a core`,
        goal: { target: 'under 1%', isMet: part < 0.01 },
      },
    ];
  });
}

async function compare(shell: Shell, name: string, command: string, withSerial: boolean): Promise<Figure[]> {
  const srun = process.env.SLURM_JOB_ID ? 'srun -n1' : '';
  const overlapping = srun && `${srun} --overlap`;
  const atOnce = (launcher: string) =>
    `pids=; for i in {1..${RUNS}}; do ${launcher} ${command} & pids+=" $!"; done`;
  const waitAll = 'for pid in $pids; do wait $pid || exit; done';
  const { costep, byHand, serial } = await race(shell, {
    rounds: 3,
    entrants: {
      costep: `costep run -Q --verify=off -n1 -c1 --each i=1..${RUNS} --gpus-per-task=${1 / RUNS} --mps ${command}`,
      byHand: `export CUDA_MPS_PIPE_DIRECTORY=$(mktemp -d) CUDA_MPS_LOG_DIRECTORY=$PWD; nvidia-cuda-mps-control -d
        trap 'echo quit | nvidia-cuda-mps-control; rm -rf $CUDA_MPS_PIPE_DIRECTORY' EXIT
        ${atOnce(overlapping)}; ${waitAll}; echo quit | nvidia-cuda-mps-control`,
      serial: withSerial ? `for i in {1..${RUNS}}; do ${srun} ${command} || exit; done` : ':',
    },
  });
  const figure = (baseline: string, seconds: number, least: number): Figure => ({
    work: `${RUNS} runs of \`${name}\` under \`--mps\``,
    costep: time(costep.seconds),
    baseline: `${baseline} ${time(seconds)}`,
    result: `${times(seconds / costep.seconds)} as fast`,
    goal: { target: `at least ${times(least)}`, isMet: seconds / costep.seconds >= least },
  });
  return [
    ...(withSerial ? [figure(srun ? 'plain srun' : 'one after the other', serial.seconds, 5.5)] : []),
    figure('MPS set up by hand', byHand.seconds, 1 / 1.05),
  ];
}

/** The shell keeps the caller's environment, which has the job, the driver and Python. */
async function withPrograms(measure: (shell: Shell, folder: string) => Promise<Figure[]>): Promise<Figure[]> {
  const folder = mkdtempSync(join(tmpdir(), 'costep-bench-'));
  const env = { PATH: `${folder}:${process.env.PATH}` };
  const shell: Shell = async (script) =>
    (await execa('bash', ['--norc', '-c', script], { cwd: folder, env, stdin: 'ignore' })).stdout;
  try {
    await execa('ln', ['-s', join(PROJECT, 'bin/costep.cjs'), join(folder, 'costep')]);
    for (const name of ['hold', 'nbody'])
      await execa('nvcc', ['-O2', '-arch=native', '-o', join(folder, name), join(PROGRAMS, `${name}.cu`)]);
    return await measure(shell, folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

import { MPIRUN_SHIM, type Mpi, moduleOf } from '../test/rig/mpi.ts';
import { type Figure, time } from './figure.ts';
import type { Shell } from './shell.ts';
import { median, numbersIn } from './srun.ts';

const ROUNDS = 11;
const TARGET_SECONDS = 0.2;

/** Open MPI 5 counts the machine's real cores unless it binds nothing, and 5.0.7 often hangs when its ranks end at once. */
const LINES: [title: string, mpi: Mpi, words: string][] = [
  ['Open MPI, 6 of 12 ranks', 'openmpi', '-np 6 --bind-to none sleep 0.1'],
  ['Open MPI, all 12 ranks', 'openmpi', '-np 12 --bind-to none sleep 0.1'],
  ['MPICH, 6 of 12 ranks', 'mpich', '-np 6 sleep 0.1'],
  ['MPICH, all 12 ranks', 'mpich', '-np 12 sleep 0.1'],
];

/** What a lone line costs under `costep shim --mpirun`, beside plain mpirun. The two take turns in one job. */
export async function mpirunStandIn(shell: Shell): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [title, mpi, words] of LINES) {
    const said = await shell(`${moduleOf(mpi)}; plain=$PATH; ${MPIRUN_SHIM}; shimmed=$PATH; mpirun ${words}
      for round in {1..${ROUNDS}}; do
        for PATH in $shimmed $plain; do echo -n "$EPOCHREALTIME "; mpirun ${words} || exit; done
        echo $EPOCHREALTIME
      done`);
    const rounds = said.trim().split('\n').map(numbersIn);
    const ours = median(rounds.map(([from = 0, to = 0]) => to - from));
    const plain = median(rounds.map(([, from = 0, to = 0]) => to - from));
    figures.push({
      work: `A lone mpirun line under the shim: ${title}`,
      costep: time(ours),
      baseline: `plain mpirun ${time(plain)}`,
      result: `${time(Math.abs(ours - plain))} ${ours > plain ? 'more' : 'less'}`,
      goal: { target: 'at most 200 ms more', isMet: ours - plain <= TARGET_SECONDS },
    });
  }
  return figures;
}

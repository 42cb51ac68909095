import { NODES } from '../test/rig/config.ts';
import { allAtOnce, PARALLEL, SRUN, UNSET } from './by-hand.ts';
import { type Figure, megabytes, time, times } from './figure.ts';
import { lead, race, WEIGHED } from './race.ts';
import type { Shell } from './shell.ts';

export async function reference(shell: Shell): Promise<Figure[]> {
  const step = '-n6 --gpus-per-task=1 sleep 2';
  const { costep, srun } = await race(shell, {
    entrants: {
      costep: `costep run --verify=strict ${step} --and ${step}`,
      srun: `${UNSET}; ${allAtOnce(Array(2).fill(`${SRUN} -n6 sleep 2`))}`,
    },
    rounds: 9,
  });
  const more = costep.seconds - srun.seconds;
  return [
    {
      work: 'The reference case with 2 s steps, verified',
      costep: time(costep.seconds),
      baseline: `hand-written srun ${time(srun.seconds)}`,
      result: `${time(more)} more`,
      goal: { target: 'at most 500 ms more', isMet: more <= 0.5 },
    },
  ];
}

export async function throughput(shell: Shell): Promise<Figure[]> {
  const steps = 240;
  const lanes = NODES.flatMap((node) => Array<string>(4).fill(node));
  const lane = (node: string) =>
    `for i in {1..${steps / lanes.length}}; do ${SRUN} -n1 -N1 -w ${node} true || exit; done`;
  const { costep, srun, parallel } = await race(shell, {
    entrants: {
      costep: `costep run --each i=1..${steps} --gpus-per-task=1 true`,
      srun: `${UNSET}; ${allAtOnce(lanes.map(lane))}`,
      parallel: `${UNSET}; seq ${steps} | ${PARALLEL} -N0 ${SRUN} -n1 -N1 true`,
    },
    rounds: 11,
  });
  const rate = ({ seconds }: { seconds: number }) => `${(steps / seconds).toFixed(1)}/s`;
  const [byHand, byParallel] = [lead(costep, srun), lead(costep, parallel)];
  return [
    {
      work: `${steps} one-rank steps, verified`,
      costep: rate(costep),
      baseline: `hand-placed srun ${rate(srun)}; GNU parallel ${rate(parallel)}`,
      result: [byHand, byParallel]
        .map(({ ratio, margin }) => `${times(ratio)} ± ${margin.toFixed(2)}`)
        .join('; '),
      goal: { target: 'about 0.8× of srun', isMet: byHand.ratio + byHand.margin >= 0.8 },
    },
  ];
}

/** The lines are a solver's, so that the patterns' first letters are common in them. */
export async function results(shell: Shell): Promise<Figure[]> {
  const line = 'Step 1000 Temp 300.15 E_pair -4.5e+03 Force norm 1.2e-05 energy drift 0.003 ok';
  const step = `sh -c 'yes -- ${line} | head -c 1000000000; echo; echo "Final energy: -4.5"'`;
  const run = (flags: string) => `${WEIGHED} run -n1 ${flags} -o /dev/null ${step}`;
  const { plain, ...patterns } = await race(shell, {
    entrants: {
      plain: run(''),
      'once, at the end': run(`--result 'energy=^Final energy: (\\S+)'`),
      'in every line': run(`--result 'temp=Temp (\\S+)'`),
      'nowhere, and has no plain text to look for': run(`--result 'n=^(\\d+)$'`),
    },
    rounds: 3,
  });
  return Object.entries(patterns).map(([where, costep]) => {
    const ratio = costep.seconds / plain.seconds;
    return {
      work: `1 GB of output, with a --result that matches ${where}`,
      costep: `${time(costep.seconds)}, ${megabytes(costep.peakBytes)}`,
      baseline: `no --result ${time(plain.seconds)}, ${megabytes(plain.peakBytes)}`,
      result: times(ratio),
      goal: { target: 'at most 1.1×', isMet: ratio <= 1.1 },
    };
  });
}

export async function output(shell: Shell): Promise<Figure[]> {
  const bytes = 1e9;
  const writing = (share: number) => `sh -c 'yes ${'x'.repeat(79)} | head -c ${bytes * share}'`;
  const arrives = (command: string) => `n=$({ ${command}\n} | wc -c) && ((n >= ${bytes}))`;
  const cases = {
    'one step': [`${WEIGHED} run -n1 ${writing(1)}`, `${SRUN} -n1 -N1 ${writing(1)}`],
    'two steps, each line under its name': [
      `${WEIGHED} run ${writing(0.5)} --and ${writing(0.5)}`,
      allAtOnce(Array(2).fill(`${SRUN} -n1 -N1 ${writing(0.5)}`)),
    ],
  } as const;
  const figures: Figure[] = [];
  for (const [from, [ours, plain]] of Object.entries(cases)) {
    const { costep, srun } = await race(shell, {
      entrants: { costep: arrives(ours), srun: `${UNSET}; ${arrives(plain)}` },
      rounds: 3,
    });
    const ratio = costep.seconds / srun.seconds;
    figures.push({
      work: `1 GB of output from ${from}`,
      costep: `${time(costep.seconds)}, ${megabytes(costep.peakBytes)}`,
      baseline: `plain srun ${time(srun.seconds)}`,
      result: times(ratio),
      goal: { target: 'at most 1.3×; under 150 MB', isMet: ratio <= 1.3 && costep.peakBytes < 150e6 },
    });
  }
  return figures;
}

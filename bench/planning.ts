import { type Figure, megabytes, time, times } from './figure.ts';
import { race, WEIGHED } from './race.ts';
import type { Shell } from './shell.ts';

const BARE_NODE = 'node -e 0';

export async function start(shell: Shell): Promise<Figure[]> {
  const plan = "costep plan --allocation 'n[1-3]' --node-cpus 4 --node-gpus 4 -n6 --gpus-per-task=1 ./a";
  const { costep, node } = await race(shell, { entrants: { costep: plan, node: BARE_NODE }, rounds: 41 });
  const ratio = costep.seconds / node.seconds;
  return [
    {
      work: '`plan` of one step',
      costep: time(costep.seconds),
      baseline: `\`${BARE_NODE}\` ${time(node.seconds)}`,
      result: times(ratio),
      goal: { target: 'at most 4.5×', isMet: ratio <= 4.5 },
    },
  ];
}

export async function scale(shell: Shell): Promise<Figure[]> {
  const stepFile = (steps: number) =>
    `steps:\n${repeat(steps, (i) => `  - { name: s${i}, ntasks: 10, gpus-per-task: 1, command: [./sim, ${i}] }\n`)}`;
  const plan = (size: number, steps: string) =>
    `${WEIGHED} plan --json --allocation 'n[1-${size}]' --node-cpus 16 --node-gpus 8 ${steps}`;
  const sources = {
    'a sweep': (size: number) => `--each i=1..${size} -n10 --gpus-per-task=1 ./sim {i}`,
    'a step file': (size: number) => `-f ${size}.yaml`,
  };
  const figures: Figure[] = [];
  for (const [source, steps] of Object.entries(sources)) {
    const { large, small, node } = await race(shell, {
      entrants: { large: plan(10_000, steps(10_000)), small: plan(1000, steps(1000)), node: BARE_NODE },
      files: { '10000.yaml': stepFile(10_000), '1000.yaml': stepFile(1000) },
      rounds: 7,
    });
    const [growth, ratio] = [large.seconds / small.seconds, large.seconds / node.seconds];
    // A step file's time is mostly the YAML parser's, so only its growth has a target.
    const isSweep = source === 'a sweep';
    figures.push({
      work: `\`plan --json\` of 10,000 ten-rank steps on 10,000 nodes, from ${source}`,
      costep: `${time(large.seconds)}, ${megabytes(large.peakBytes)}`,
      baseline: `1,000 on 1,000 ${time(small.seconds)}; \`${BARE_NODE}\` ${time(node.seconds)}`,
      result: `${times(growth)}; ${times(ratio)}`,
      goal: {
        target: `at most 12×; ${isSweep ? 'at most 60×; ' : ''}under 400 MB`,
        isMet: growth <= 12 && (!isSweep || ratio <= 60) && large.peakBytes < 400e6,
      },
    });
  }
  return figures;
}

export async function verify(shell: Shell): Promise<Figure[]> {
  const at = (seconds: number) => new Date(1.7e12 + seconds * 1000).toISOString().slice(0, 19);
  const table = (rows: number) =>
    `JobID|JobName|State|Start|End|AllocTRES|NodeList\n${repeat(
      rows,
      (i) => `7.${i}|s${i}|COMPLETED|${at(i >> 2)}|${at((i >> 2) + 3 + (i % 5))}|cpu=1,node=1|n${i % 64}\n`,
    )}`;
  const { large, small } = await race(shell, {
    entrants: { large: `${WEIGHED} verify --sacct large`, small: `${WEIGHED} verify --sacct small` },
    files: { large: table(100_000), small: table(10_000) },
    rounds: 5,
  });
  const [slower, larger] = [large.seconds / small.seconds, large.peakBytes / small.peakBytes];
  return [
    {
      work: '`verify` of 100,000 step rows',
      costep: `${time(large.seconds)}, ${megabytes(large.peakBytes)}`,
      baseline: `10,000 rows ${time(small.seconds)}, ${megabytes(small.peakBytes)}`,
      result: `${times(slower)}, ${times(larger)}`,
      goal: { target: 'about linear', isMet: Math.max(slower, larger) <= 12 },
    },
  ];
}

function repeat(count: number, line: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => line(index)).join('');
}

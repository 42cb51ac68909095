import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from '../test/rig/project.ts';
import { type Figure, time, times } from './figure.ts';
import { lead, race } from './race.ts';
import type { Shell } from './shell.ts';

const SWEEPS: [title: string, flags: string][] = [
  ['100 steps', '--each i=1..100'],
  ['1,000 packed steps', '--pack --each i=1..1000'],
];

/** What the shim on every step's PATH costs steps that call no launcher, and what a call costs a step that does. */
export async function drivers(shell: Shell): Promise<Figure[]> {
  const { direct, driven } = await race(shell, {
    entrants: { direct: 'costep run -n1 true', driven: 'costep run -n1 srun -n1 true' },
    rounds: 7,
  });
  const call = {
    work: 'A step that calls `srun -n1 true`',
    costep: time(driven.seconds),
    baseline: `a step of \`true\` ${time(direct.seconds)}`,
    result: `${time(driven.seconds - direct.seconds)} more`,
  };
  return [call, ...(await besideRelease(shell))];
}

/** BENCH_RELEASED names a built copy of the release before. Neither side has its code cache. */
async function besideRelease(shell: Shell): Promise<Figure[]> {
  const released = process.env.BENCH_RELEASED;
  if (!released) return [];
  const bundleIn = (folder: string) => readFileSync(join(folder, 'dist/costep.cjs'), 'utf8');
  const files = { 'now.cjs': bundleIn(PROJECT), 'before.cjs': bundleIn(released) };
  const figures: Figure[] = [];
  for (const [title, flags] of SWEEPS) {
    const run = (bundle: string) => `node ${bundle} run -Q --verify=off ${flags} /bin/true {i}`;
    const entrants = { now: run('now.cjs'), before: run('before.cjs') };
    const { now, before } = await race(shell, { entrants, rounds: 5, files });
    const { ratio, margin } = lead(now, before);
    figures.push({
      work: `${title} that call no launcher`,
      costep: time(now.seconds),
      baseline: `the release before ${time(before.seconds)}`,
      result: `${times(ratio)} ± ${margin.toFixed(2)}`,
      goal: { target: 'no slower, within the margin', isMet: ratio + margin >= 1 },
    });
  }
  return figures;
}

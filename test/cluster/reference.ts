import { expect, test } from 'vitest';
import { expectCode, expectNoGpuHeldTwice, peakOf, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, onCluster, referenceCase } from '../rig/slurm.ts';

const HEADERS = [
  '--gpus=12 -n12',
  '-N3 --gpus=12 -n12',
  '-n12 -c2 --gpus-per-task=1',
  HEADER,
  '-N3 --exclusive --gpus-per-node=4',
];

export function testReferenceCase(release) {
  for (const [confine, threads] of [
    [false, 1],
    [true, 2],
    [true, 1],
    [false, 2],
  ]) {
    onCluster({ release, confine, threads }, (cluster) => {
      const ways = confine === threads > 1 ? ['sbatch', 'salloc'] : [confine ? 'sbatch' : 'salloc'];
      for (const way of ways) {
        for (const header of HEADERS) {
          const isLopsided = release === '22.05' && header.includes('--gpus=12');
          test(`${way} ${header}`, () =>
            (isLopsided ? takesTurns : holds)(cluster()[way].bind(cluster(), header)));
        }
      }
    });
  }
}

async function holds(submit) {
  const ran = await submit(
    Object.keys(LAYOUTS)
      .map(
        (layout) =>
          `costep run --verify=strict --report ${layout}.json ${referenceCase(`-m ${layout}`, layout)}`,
      )
      .join(' &&\n'),
  );
  expectCode(ran);
  for (const [layout, hosts] of Object.entries(LAYOUTS)) {
    expectReference(ranksOf(ran, layout), hosts);
    expect(ran.folder.json(`${layout}.json`)).toMatchObject({
      planHeld: true,
      findings: [],
      jobs: [{ verdict: 'overlapped', peakConcurrency: 2 }],
    });
  }
}

async function takesTurns(submit) {
  const ran = await submit(
    `MEET_STAY=0.3 costep run --verify=strict ${referenceCase('', 'ranks.log', 'meet 0')}`,
  );
  expectCode(ran);
  expect(ran.err).toMatch(/(n10 has|n\[9-10\] each have) 4 GPUs but only \d CPUs? in this job/);
  expect(ran.err).toContain('#SBATCH --ntasks-per-node=4');
  expect(ranksOf(ran)).toHaveLength(12);
  expect(peakOf(ranksOf(ran))).toBeLessThanOrEqual(6);
  expectNoGpuHeldTwice(ranksOf(ran));
}

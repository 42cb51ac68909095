import { expect, test } from 'vitest';
import { makePlan } from '../../src/placement/plan.ts';
import { describeShortage } from '../../src/report/shortage.ts';
import { sh } from '../rig/local.ts';
import { node, planOf } from '../rig/steps.ts';

test.each([
  { line: '-c1 a --and -c1 b --and -c1 c --and -c2 d --and -c2 e', threads: 2, isSaid: true },
  { line: '-c3 a --and -c3 b --and -c1 c', threads: 2, isSaid: true },
  { line: '-c4 a --and -c4 b --and -c2 c', threads: 2, isSaid: false },
  { line: '-c3 a --and -c4 b --and -c2 c', threads: 1, isSaid: false },
])('a wait says that Slurm hands out whole cores only where threads are left idle: %j', async (given) => {
  const { steps, nodeSet } = await planOf(given.line, {
    nodes: [node('A', 8, 0, { threads: given.threads })],
  });
  const plan = makePlan(steps, nodeSet, { positions: steps.map(({ index }) => index) });
  const text = describeShortage(plan.firstWait.step, plan.firstWait.shortage);
  expect(text).toContain('short of CPUs');
  expect(text.includes('Slurm hands out whole cores')).toBe(given.isSaid);
});

test.each([
  ['', 'limit of 65,536 a node'],
  ["--allocation 'n[1-3]' --node-cpus 4", 'limit of 65,536 a node'],
  ["--allocation 'n[1-1000]' --node-cpus 4", 'limit of 100,000'],
])('plan -O -n 10000000 %s is refused, naming the limit', async (allocation, limit) => {
  const { code, out, err } = await sh(
    `${allocation && 'unset COSTEP_LOCAL;'} costep plan ${allocation} -O -n 10000000 true`,
  );
  expect([code, out]).toEqual([125, '']);
  expect(err).toContain(limit);
});

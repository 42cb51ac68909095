import { expect, test } from 'vitest';
import { chooseLauncher } from '../../src/launchers/registry.ts';
import { gresCounts, gresEntries } from '../../src/placement/gres.ts';
import { NodeSet } from '../../src/placement/node-set.ts';
import { place } from '../../src/placement/place.ts';
import { firstMisfit } from '../../src/placement/plan.ts';
import { Pool } from '../../src/placement/pool.ts';
import { resolveSteps } from '../../src/placement/resolve.ts';
import { defaultsNotes } from '../../src/report/defaults.ts';
import { shapeOf } from '../engine/fakes/steps.ts';
import { node, planOf, requestOf } from '../rig/steps.ts';

test.each([
  { line: '-n1 a', header: {}, shape: { gpusPerRank: 4 }, notes: 0 },
  { line: '-n2 a', header: {}, shape: { gpusPerRank: 0, gpusPerNode: 4 }, notes: 1 },
  { line: '-n2 --mem-per-gpu=1G a', header: {}, shape: { memoryPerRank: 0, memoryPerNode: 4096 }, notes: 1 },
  { line: '-n3 --gres=none a', header: { cpusPerTask: 8 }, shape: { cpusPerRank: 2 }, notes: 1 },
  {
    line: '-n2 --mem-per-cpu=1G a',
    header: { cpusPerTask: 8 },
    shape: { memoryPerRank: 4096, gpusPerNode: 4 },
    notes: 2,
  },
  { line: '-n2 --gpus-per-task=4 a', header: {}, shape: { gpusPerRank: 4 }, notes: 0 },
  { line: '-n2 a', header: { gpusPerTask: 4 }, shape: { gpusPerRank: 4 }, notes: 0 },
  { line: '-n9 a', header: {}, shape: { gpusPerRank: 4 }, notes: 0 },
])('only a default gives way, and only where the step then fits: $line under $header', async (given) => {
  const header = { tasks: 1, cpusPerTask: 1, ...given.header };
  const { steps } = await planOf(given.line, { nodes: [node('A', 8)], header });
  expect(steps[0].shape).toMatchObject(given.shape);
  expect(defaultsNotes(steps)).toHaveLength(given.notes);
});

test.each(['-n13', '-N4', '-w D', '-x A,B,C', '-c5', '--gres=gpu:h100:1', '-n13 --ntasks-per-node=4'])(
  'a step with %s that need not fit is marked as too large, and the others are not',
  async (flags) => {
    const { allocation, nodeSet } = await planOf('a', {
      nodes: ['A', 'B', 'C'].map((name) => node(name, 4, 1, { gpus: [{ id: '0', type: 'a100' }] })),
    });
    const launcherFor = (question) => chooseLauncher({ ...question, allocation, flavours: new Map() });
    const context = { allocation, nodeSet, launcherFor, mayMisfit: () => true };
    const steps = resolveSteps(await requestOf(`${flags} large --and small`), context);
    expect(steps.map(({ tooLarge }) => tooLarge)).toEqual([true, undefined]);
    expect(firstMisfit(steps, new Pool(nodeSet))).toBeUndefined();
    const nonsense = await requestOf('-w A -x A a');
    expect(() => resolveSteps(nonsense, context)).toThrow('in both -w and -x');
  },
);

const WITH_NVME = new NodeSet(['A', 'B'].map((name) => node(name, 4, 0, { gres: { nvme: 100 } })));

test.each([
  [['nvme:60', 'nic:1'], { nvme: 60 }],
  [['nvme'], { nvme: 1 }],
  [['nvme:fast:2K', 'gres/nvme:slow'], { nvme: 2049 }],
  [['nvme:0', 'constructor:1'], undefined],
])('--gres=%j claims %j', (entries, counts) => {
  expect(gresCounts(entries, WITH_NVME)).toEqual(counts);
});

test('a generic resource is shared out by node or by rank, and comes back', async () => {
  const { layouts, plan } = await planOf(
    ['a', 'b', 'c'].map((name) => `--gres=nvme:60 ${name}`).join(' --and '),
    {
      nodes: WITH_NVME.nodes,
    },
  );
  expect([layouts, plan.firstWait.shortage.lacking]).toEqual([['A', 'B', 'A'], ['gres']]);
  const placement = place(new Pool(WITH_NVME), shapeOf({ ranks: 5, gresPerRank: { nvme: 30 } }));
  expect([placement.hosts.join(''), gresEntries(placement)]).toEqual(['AAABB', ['nvme:60']]);
});

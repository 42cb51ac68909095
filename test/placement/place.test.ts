import fc from 'fast-check';
import { expect, test } from 'vitest';
import { asRound } from '../../src/placement/deal.ts';
import { NodeSet } from '../../src/placement/node-set.ts';
import { place, placeAll } from '../../src/placement/place.ts';
import { Pool } from '../../src/placement/pool.ts';
import { node, planOf } from '../rig/steps.ts';

const both = (flags) => `-n6 --gpus-per-task=1 ${flags} a --and -n6 --gpus-per-task=1 ${flags} b`;

test.each([
  [both('-m block'), ['AAAABB', 'BBCCCC']],
  [both('-m cyclic'), ['ABCABC', 'ABCABC']],
  ['-n8 -m plane=2 a', ['AABBCCAA']],
  ['-n4 -N3 a', ['AABC']],
  ['--ntasks-per-node=2 a', ['AABBCC']],
  ['-n2 -w C,A a', ['AC']],
  ['-n5 -x A a', ['BBBBC']],
  ['-n2 --mem=8G a --and --mem=1G b', ['AA', 'B']],
])('%s', async (line, layouts) => {
  expect((await planOf(line)).layouts).toEqual(layouts);
});

test('steps take whole cores on SMT nodes', async () => {
  const nodes = [node('A', 4, 0, { threads: 2 }), node('B', 4, 0, { threads: 2 })];
  expect((await planOf('-n3 a --and -n1 b', { nodes })).layouts).toEqual(['AAA', 'B']);
});

test.each([
  ['-n3 a --and -n3 b', ['AAA', 'BBB']],
  ['-n3 a --and -n3 -m block b', ['AAA', 'ABB']],
  ['-n3 a --and -n5 b', ['AAA', 'ABBBB']],
  ['-n2 a --and -n2 b', ['AA', 'AA']],
  ['-n3 a --and -n3 b --and -n3 c --and -n3 d', ['AAA', 'BBB', 'CCC', 'ABC']],
])('beside other steps and with no -m, a step that fits one node is not split: %s', async (line, layouts) => {
  expect((await planOf(line)).layouts).toEqual(layouts);
});

test('on an idle allocation, block fills the nodes in order even where a later one has room for all', async () => {
  const nodes = [node('A', 2, 0), node('B', 8, 0)];
  expect((await planOf('-n4 a', { nodes })).layouts).toEqual(['AABB']);
});

test('steps that only fit together when split over nodes are split', async () => {
  const { steps, nodeSet } = await planOf('-n3 a --and -n3 b --and -n3 c --and -n1 -c2 d');
  const placements = placeAll(
    new Pool(nodeSet),
    steps.map(({ shape }) => shape),
  );
  expect(placements.map(({ hosts }) => hosts.join(''))).toEqual(['AAA', 'ABB', 'BBC', 'C']);
});

const nodes = fc
  .array(
    fc.record({
      cores: fc.integer({ min: 1, max: 8 }),
      threads: fc.constantFrom(1, 2),
      gpus: fc.nat(4),
      memoryMiB: fc.constantFrom(1000, 4000),
    }),
    { minLength: 1, maxLength: 6 },
  )
  .map((all) =>
    all.map(({ cores, threads, gpus, memoryMiB }, i) =>
      node(`n${i}`, cores * threads, gpus, { threads, memoryMiB }),
    ),
  );
const sometimes = (values) => fc.option(values, { nil: undefined, freq: 2 });
const shapes = fc.record({
  ranks: fc.integer({ min: 1, max: 8 }),
  cpusPerRank: fc.constantFrom(1, 1, 2, 3),
  gpusPerRank: fc.constantFrom(0, 0, 1, 2),
  gpusPerNode: fc.constant(0),
  gpuMiB: fc.constant(0),
  memoryPerRank: fc.constantFrom(0, 300),
  memoryPerNode: fc.constantFrom(0, 0, 600),
  nodeCount: sometimes(fc.integer({ min: 1, max: 3 })),
  maxPerNode: sometimes(fc.integer({ min: 1, max: 4 })),
  excluded: sometimes(fc.constant(['n1'])),
  plane: fc.nat(3),
  wraps: sometimes(fc.constant(true)),
  prefersOneNode: sometimes(fc.constant(true)),
  hold: fc.constantFrom('exclusive', 'exclusive', 'shared'),
});

test('placement never overbooks a node or changes a rank count, as steps come and go', () => {
  fc.assert(
    fc.property(nodes, fc.array(fc.tuple(shapes, fc.boolean()), { maxLength: 14 }), (all, arrivals) => {
      const pool = new Pool(new NodeSet(all));
      const held = [];
      for (const [shape, oneLeaves] of arrivals) {
        if (oneLeaves && held.length > 0) pool.remove(held.shift().placement);
        const placement = place(pool, shape);
        const fresh = new Pool(
          pool.nodeSet,
          held.map((one) => one.placement),
        );
        // What the pool remembers of earlier searches changes no answer.
        expect(placement).toEqual(place(fresh, shape));
        if (!placement) continue;
        pool.add(placement);
        held.push({ shape, placement });
        expectLayout(shape, placement);
        for (const one of all) expectWithin(one, held);
      }
    }),
  );
});

function expectLayout(shape, { hosts }) {
  const used = new Set(hosts);
  expect(hosts).toHaveLength(shape.ranks);
  expect(used.size).toBe(shape.nodeCount ?? used.size);
  expect(used.has(shape.excluded?.[0])).toBe(false);
  if (shape.wraps) expect(asRound(hosts)).toBeDefined();
}

function expectWithin({ name, cpus, threads, gpus, memoryMiB }, held) {
  const here = held
    .map(({ shape, placement }) => ({
      ...shape,
      ranks: placement.hosts.filter((host) => host === name).length,
    }))
    .filter(({ ranks }) => ranks);
  const total = (of) => here.reduce((n, step) => n + of(step), 0);
  expect(total(({ ranks, cpusPerRank }) => Math.ceil((ranks * cpusPerRank) / threads))).toBeLessThanOrEqual(
    cpus / threads,
  );
  expect(total((step) => step.ranks * step.memoryPerRank + step.memoryPerNode)).toBeLessThanOrEqual(
    memoryMiB,
  );
  expect(new Set(here.map(({ hold }) => hold)).size).toBeLessThanOrEqual(1);
  for (const { ranks, maxPerNode = ranks } of here) expect(ranks).toBeLessThanOrEqual(maxPerNode);
  const given = held.flatMap(({ placement }) =>
    placement.shares.filter(({ host }) => host === name).flatMap((share) => share.gpus),
  );
  expect(new Set(given).size).toBe(total(({ ranks, gpusPerRank }) => ranks * gpusPerRank));
  expect(given.length).toBeLessThanOrEqual(gpus.length);
}

test('a step with no constraint is placed whenever the nodes have room for its ranks', () => {
  fc.assert(
    fc.property(nodes, shapes, (all, given) => {
      const shape = {
        ...given,
        nodeCount: undefined,
        maxPerNode: undefined,
        excluded: undefined,
        wraps: undefined,
        memoryPerRank: 0,
        memoryPerNode: 0,
      };
      const room = all.reduce(
        (n, { cpus, gpus }) =>
          n +
          Math.floor(
            Math.min(
              cpus / shape.cpusPerRank,
              shape.gpusPerRank ? gpus.length / shape.gpusPerRank : Infinity,
            ),
          ),
        0,
      );
      expect(place(new Pool(new NodeSet(all)), shape) !== undefined).toBe(room >= shape.ranks);
    }),
  );
});

import { expect, test } from 'vitest';
import { parseValue } from '../../src/request/document.ts';
import { Problems } from '../../src/request/problems.ts';
import { readRequest } from '../../src/request/request.ts';
import { scratch, sh } from '../rig/local.ts';

async function stages(after, size = 3000) {
  const text = `steps:
  - { name: "a-{i}", each: { i: 1..${size} }, command: "a {i}" }
  - { name: "b-{j}", each: { j: 1..${size} }, command: "b {j}", ${after} }
  - { name: c, command: c, after: "b-{j}" }`;
  const { path } = scratch({ 's.yaml': text });
  return (await readRequest([], { file: `${path}/s.yaml` }, [])).steps;
}

test.each(['after: "a-{i}"', 'after: "a-*"', 'after: a-1, after-any: "a-*"'])(
  'a stage with %s has one list for all its steps',
  async (after) => {
    const second = (await stages(after)).slice(3000, 6000);
    expect([second[0].after.length, new Set(second.map((step) => step.after)).size]).toEqual([3000, 1]);
    expect(new Set(second.map((step) => step.afterAny)).size).toBe(1);
  },
);

test('steps that share a list are skipped, run and resumed as if each had its own', async () => {
  const run = 'costep run -Q --resume -f s.yaml 2>/dev/null; sort ran | xargs; rm ran';
  const ran = await sh(`${run}; touch mended; ${run}`, {
    's.yaml': `defaults: { each: { i: 1..3 } }
steps:
  - { name: "a-{i}", command: "test {i} != 2 || ls | grep -q ^mend" }
  - { name: "b-{i}", after: "a-*", command: "echo b{i} >>ran" }
  - { name: "c-{i}", after-any: "b-*", command: "echo c{i}:$(grep -c succeeded $COSTEP_AFTER) >>ran" }`,
  });
  expect(ran.out).toBe('c1:0 c2:0 c3:0\nb1 b2 b3 c1:3 c2:3 c3:3\n');
});

test('lists that all differ are refused past the limit', async () => {
  await expect(stages('after: ["a-{j}", "a-*"]')).rejects.toThrow('limit of 5,000,000 links');
});

test('a list past the limit of steps is refused before the rest of its file is parsed', () => {
  expect(() => parseValue(`steps:\n${'- a\n'.repeat(100_005)}- [`, 's.yaml', new Problems())).toThrow(
    's.yaml:2:1: this makes more than the limit of 100,000 steps',
  );
});

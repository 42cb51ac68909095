import fc from 'fast-check';
import { expect, test } from 'vitest';
import { jsonMembers } from '../../src/request/json-text.ts';
import { sh } from '../rig/local.ts';
import { requestOf } from '../rig/steps.ts';

test('a swept value cannot lead an output file out of its folder', async () => {
  const { steps } = await requestOf('--each v=../../x,/etc/y,.. -o logs/{v} app');
  for (const { options } of steps) expect(options.output).toMatch(/^logs\/(?!\.+$)[^/]+$/);
  expect(new Set(steps.map(({ options }) => options.output)).size).toBe(3);
});

const valuesOf = async (words) =>
  (await requestOf([...words, 'app', '{v?}'])).steps.map(({ values }) => values.v);

test.each([
  ['100..400..150', ['100', '250', '400']],
  ['008..013..2', ['008', '010', '012']],
  ['-1..1', ['-1', '0', '1']],
  ['-0.1..0.3..0.15', ['-0.10', '0.05', '0.20']],
  ['0.1..0.3..0.1', ['0.1', '0.2', '0.3']],
  ['@file,a..b', ['@file', 'a..b']],
])('--each v=%s', async (list, values) => {
  expect(await valuesOf(['--each', `v=${list}`])).toEqual(values);
});

test("--each-json keeps each item's text", async () => {
  expect(
    await valuesOf(['--each-json', 'v=[[64, 64],"a,\\"]",1.10,18446744073709551615,{"a":[]},null,""]']),
  ).toEqual(['[64, 64]', 'a,"]', '1.10', '18446744073709551615', '{"a":[]}', 'null', '']);
});

test('the members of any JSON list are found', () => {
  fc.assert(
    fc.property(fc.array(fc.jsonValue()), (items) => {
      expect(jsonMembers(JSON.stringify(items), '[')).toEqual(
        items.map((item) => (typeof item === 'string' ? item : JSON.stringify(item))),
      );
    }),
  );
});

test('--each-file finds files, folders and links, in order', async () => {
  const ran = await sh(
    `mkdir in/c.par; ln -s b.par in/d.par
     for glob in 'in/*.par' "$PWD/in/b*" '**/deep.txt' 'in/*/'; do
       costep plan --json --allocation n1 --each-file "f=$glob" app {f} | grep -o '"command":[^]]*' | cut -d'"' -f6 | sed "s|$PWD|PWD|"
     done`,
    { 'in/b.par': '', 'in/a, 1.par': '', 'in/.hidden.par': '', 'in/x/deep.txt': '' },
  );
  expect(ran.out.split('\n')).toEqual([
    ...['in/a, 1.par', 'in/b.par', 'in/c.par', 'in/d.par'],
    ...['PWD/in/b.par', 'in/x/deep.txt', 'in/c.par', 'in/x', ''],
  ]);
});

test('a dotted name is filled in, and its variable has underscores', async () => {
  const [{ command, options }] = (await requestOf('--each model.lr=0.1 app model.lr={model.lr}')).steps;
  expect([command[1], options.env]).toEqual(['model.lr=0.1', [['COSTEP_EACH_model_lr', '0.1']]]);
});

test.each([
  ['--each v=1..9..0 app', 'stride of 1..9..0 must be more than 0'],
  ['--each v=9..1..2 app', 'Write 1..9..2'],
  ['--each v=0..1..0.0000001 app', 'limit of 100,000 steps'],
  ['--each-json v=[] app', 'not a JSON list with items'],
  ['--each-json v=[a] app', 'not a JSON list with items'],
  ['--each-file v=absent/*.par app', '--each-file: no path matches "absent/*.par"'],
  ['--each a.b=1 --each a-b=2 app', '"a.b" and "a-b" would both be COSTEP_EACH_a_b'],
])('%s is refused', async (line, message) => {
  await expect(requestOf(line)).rejects.toThrow(message);
});

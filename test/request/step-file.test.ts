import { Ajv } from 'ajv';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { stepFileSchema } from '../../scripts/schema.ts';
import { Refusal } from '../../src/base/errors.ts';
import { Problems } from '../../src/request/problems.ts';
import { parseStepFile } from '../../src/request/step-file.ts';
import { expandSteps } from '../../src/request/steps.ts';
import { SetValues } from '../../src/request/sweeps/set-values.ts';

const FILE = `# a comment

defaults: { gpus-per-task: 1 }
steps:
  - name: mesh
    command: [./mesher, 1.10, 007]
  - name: sim-{event}
    each: { event: [C2007, 1.10], seed: 1..2 }
    ntasks: 6
    after: [mesh]
    command: ./solver {event} {seed} | tee log
  - command: [plot]
    after: sim-{event}
`;

function stepsOf(text) {
  const problems = new Problems();
  const { steps, vars = [] } = parseStepFile(text, 'steps.yaml', problems);
  const context = {
    settings: [],
    flags: [],
    set: new SetValues([], vars, problems),
    env: {},
    problems,
  };
  return expandSteps(steps, context);
}

test('defaults, sweeps and after make the steps, and numbers stay as typed', () => {
  const steps = stepsOf(FILE);
  expect(steps.map(({ name }) => name)).toEqual([
    'mesh',
    'sim-C2007-1',
    'sim-C2007-2',
    'sim-1.10-1',
    'sim-1.10-2',
    'plot',
  ]);
  expect(steps[0].command).toEqual(['./mesher', '1.10', '007']);
  expect(steps[3]).toMatchObject({ after: [0], options: { ntasks: 6, 'gpus-per-task': { count: 1 } } });
  expect(steps[3].command.at(-1)).toBe('./solver 1.10 1 | tee log');
  expect(steps[5].after).toEqual([1, 2, 3, 4]);
});

test.each([
  ['  - name: mesh', '\t- name: mesh', /steps.yaml:5:1: the line is indented with a tab/],
  ['name: mesh', 'name:\u00a0mesh', /steps.yaml:5:5: the line has a non-breaking space/],
  ['{ gpus-per-task: 1 }', '\n  retries:\u00a01', /defaults takes a map.*non-breaking space/],
  ['# a comment', '// a comment', /steps.yaml:1: \/\/ starts no comment/],
  ['# a comment', '```yaml', /steps.yaml:1:1: the line is a Markdown fence/],
])('a paste that turned %j into %j is told why it fails', (clean, pasted, cause) => {
  expect(() => stepsOf(FILE.replace(clean, pasted))).toThrow(cause);
});

test('a fault in JSON is not blamed on its tabs', () => {
  expect(() => stepsOf('{\n\t"steps": []\n\t"defaults": {}\n}')).toThrow(/steps.yaml:3:2: Missing ,/);
});

test('null is no value for a key, and a word among values', () => {
  const [step] = stepsOf(
    'steps: [{ name: null, after: null, output: null, error: "null", each: { k: [null] }, command: [a, "{k}"] }]',
  );
  expect([step.name, step.options.output, step.options.error]).toEqual(['a-null', undefined, 'null']);
});

test('a list may close at the indent of its key', () => {
  expect(stepsOf('steps:\n  - command: [\n      ./sim,\n    ]')[0].command).toEqual(['./sim']);
});

test('CRLF, CR and JSON read the same', () => {
  expect(stepsOf(FILE.replaceAll('\n', '\r'))).toEqual(stepsOf(FILE));
  expect(stepsOf(FILE.replaceAll('\n', '\r\n'))).toEqual(stepsOf(FILE));
  expect(stepsOf(JSON.stringify(parse(FILE, { schema: 'failsafe' }), null, '\t'))).toEqual(stepsOf(FILE));
});

test('all errors come at once, each with its place', () => {
  const text = `steps:
  - { name: a, command: x, after: b }
  - { name: b, command: x, after: a, ntask: 2 }
  - { name: c, command: x, after: mesh, ntasks: many }
  - { name: c, command: x, retries: [1] }
`;
  const said = [
    /steps.yaml:2:35: after makes a cycle: a -> b -> a/,
    /steps.yaml:3:38: unknown key "ntask". Did you mean ntasks\?/,
    /steps.yaml:4:35: no step is named "mesh"/,
    /steps.yaml:4:49: ntasks: "many" is not a whole number/,
    /steps.yaml:5:13: name: "c" is also the name of the step at steps.yaml:4:5/,
    /steps.yaml:5:37: retries takes a single value, not a list/,
  ];
  for (const message of said) expect(() => stepsOf(text)).toThrow(message);
});

test('a bad sweep is one problem, and the sound sweep beside it is none', () => {
  expect(() => stepsOf('steps:\n  - { command: a, each: { good: [1, 2], bad: 9..1 } }')).toThrow(
    /^steps\.yaml:2:\d+: each: [^\n]*$/,
  );
});

test('an alias bomb is refused without being expanded', () => {
  const levels = Array.from({ length: 12 }, (_, i) => `x-${i + 1}: &a${i + 1} [${Array(9).fill(`*a${i}`)}]`);
  expect(() => stepsOf(`x-0: &a0 [boom]\n${levels.join('\n')}\nsteps: [{command: *a12}]`)).toThrow(
    /steps.yaml:\d+:\d+: aliases expand/,
  );
});

test.each([
  ['brackets', `steps: ${'['.repeat(20_000)}${']'.repeat(20_000)}`],
  ['dashes', `steps:\n${'- '.repeat(20_000)}a`],
  ['dashes that a later key closes', `steps:\n${'- '.repeat(20_000)}a\ndefaults: {}`],
])('endless nesting of %s is refused in plain words', (_, text) => {
  expect(() => stepsOf(text)).toThrow(/^steps.yaml(:\d+:\d+)?: lists or maps lie hundreds deep/);
});

test('a damaged file is read or refused, and never crashes', () => {
  fc.assert(
    fc.property(
      fc.nat(FILE.length),
      fc.nat(12),
      fc.constantFrom('', ':', '- ', '[', '{', '*x', '\t', '\n', '"', '<<: ', '? '),
      (at, cut, put) => {
        try {
          expect(stepsOf(FILE.slice(0, at) + put + FILE.slice(at + cut)).length).toBeGreaterThan(0);
        } catch (error) {
          expect(error).toBeInstanceOf(Refusal);
        }
      },
    ),
  );
});

test('the schema accepts what costep reads, and rejects a wrong key', () => {
  const isValid = new Ajv({ allowUnionTypes: true }).compile(stepFileSchema());
  expect(isValid(parse(FILE))).toBe(true);
  expect(isValid({ steps: [{ command: 'x', ntask: 2 }] })).toBe(false);
});

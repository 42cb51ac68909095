import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseCommandList } from '../../src/request/command-list.ts';
import { sh } from '../rig/local.ts';

function read(text) {
  const warnings = [];
  const steps = parseCommandList(text, 'list', (message) => warnings.push(message));
  return { commands: steps.map(({ command }) => command), warnings };
}

test('a backslash in a comment continues nothing', async () => {
  const ran = await sh('costep run -Q --commands list', { list: 'false # D:\\runs\\\ntrue\n' });
  expect([ran.code, ran.err]).toEqual([1, expect.stringContaining('line-1')]);
});

test('a line is continued exactly where bash continues it', () => {
  const piece = fc.constantFrom(
    ' ',
    'a',
    '#',
    ' #',
    '\\ ',
    '\\#',
    '" #"',
    "' #'",
    '$#',
    '${#x}',
    '${x:- #}',
    '$(:)',
    ';:',
    ';#',
    '\\\\',
  );
  const middle = fc.array(piece, { maxLength: 5 }).map((pieces) => pieces.join(''));
  fc.assert(
    fc.property(fc.array(middle, { minLength: 20, maxLength: 20 }), (middles) => {
      const texts = middles.map((text) => `: ${text}\\\n echo -n apart`);
      const script = texts.map((text) => `${text}\necho`).join('\n');
      const apart = execFileSync('bash', ['--norc', '-c', script], { encoding: 'utf8', stdio: 'pipe' }).split(
        '\n',
      );
      expect(texts.map((text) => [text, read(text).commands.length])).toEqual(
        texts.map((text, i) => [text, apart[i] ? 2 : 1]),
      );
    }),
    { numRuns: 30, seed: 19 },
  );
});

test('a comment on a continued line ends the command, except inside brackets', () => {
  expect(read('a \\\n b # c \\\nd').commands).toEqual(['a \\\n b # c \\', 'd']);
  expect(read('(a # c \\\nd)').commands).toHaveLength(1);
});

test('a list of millions of lines is refused at the first line past the limit', () => {
  expect(() => read(`# first\n${'true\n'.repeat(6_000_000)}`)).toThrow(
    'list:100002: this makes more than the limit',
  );
});

test("disBatch's directives get a warning, and other comments none", () => {
  expect(read('#DISBATCH PREFIX cd x;\na\n# disbatch is a tool\n#DISBATCH BARRIER\nb')).toEqual({
    commands: ['a', 'b'],
    warnings: [/^list:1: #DISBATCH PREFIX/, /^list:4: #DISBATCH BARRIER.* do not wait/].map((one) =>
      expect.stringMatching(one),
    ),
  });
});

test.each([
  ['echo whole\\necho hal', /standard input:2: the input ended in the middle.*"echo hal"\n(.*\n)*.*hal\n/],
  ['echo whole \\\\\\n', /standard input:1: the input ended in the middle/],
  ['#DISBATCH BARRIER\\necho whole\\n', /^costep: standard input:1: #DISBATCH BARRIER[^\n]*\n[^\n]*whole\n$/],
])('a stream of %j warns before it runs', async (text, said) => {
  const ran = await sh(`printf '${text}' | costep run -Q --commands - --stream 2>&1`);
  expect(ran.out).toMatch(said);
});

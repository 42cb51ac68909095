import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseCommandList } from '../../src/request/command-list.ts';
import { sh } from '../rig/local.ts';

const read = (text) => parseCommandList(text, 'list').map(({ command }) => command);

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
      expect(texts.map((text) => [text, read(text).length])).toEqual(
        texts.map((text, i) => [text, apart[i] ? 2 : 1]),
      );
    }),
    { numRuns: 30, seed: 19 },
  );
});

test('a comment on a continued line ends the command, except inside brackets', () => {
  expect(read('a \\\n b # c \\\nd')).toEqual(['a \\\n b # c \\', 'd']);
  expect(read('(a # c \\\nd)')).toHaveLength(1);
});

test('a list of millions of lines is refused at the first line past the limit', () => {
  expect(() => read(`# first\n${'true\n'.repeat(6_000_000)}`)).toThrow(
    'list:100002: this makes more than the limit',
  );
});

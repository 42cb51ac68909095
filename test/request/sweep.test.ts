import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fillShell } from '../../src/request/shell-text.ts';
import { requestOf } from '../rig/steps.ts';

const PLACES = [
  'printf "<%s>" {v}',
  'printf "<%s>" "{v}"',
  "printf '<%s>' '{v}'",
  'printf "%s" "$(printf "<%s>" {v})"',
  `bash -c 'printf "<%s>" {v}'`,
  `sh -c "printf '<%s>' '{v}'"`,
  'eval printf "\\<%s\\>" {v}',
  'tr -d "\\n" <<END\n<{v}>\nEND\n',
];

test.each(PLACES)('a swept value stays one word of text in: %s', (script) => {
  const value = fc.oneof(
    fc.constantFrom('a b; rm x', '$(id)', '`id`', `'"`, '*', '\\', '', '-n', '{v}'),
    fc.string(),
  );
  fc.assert(
    fc.property(value, (text) => {
      const env = { PATH: process.env.PATH, COSTEP_EACH_v: text };
      expect(
        execFileSync('bash', ['--norc', '-c', fillShell(script, new Map([['v', text]]))], {
          env,
          encoding: 'utf8',
          stdio: ['ignore', 'pipe', 'inherit'],
        }),
      ).toBe(`<${text}>`);
    }),
    { numRuns: 25 },
  );
});

test('other braces are left alone', () => {
  const script = "echo ${HOME} ${v} {a,b} | awk '{print}'";
  expect(fillShell(script, new Map([['v', '1']]))).toBe(script);
});

test('a swept value cannot lead an output file out of its folder', async () => {
  const { steps } = await requestOf('--each v=../../x,/etc/y,.. -o logs/{v} app');
  for (const { options } of steps) expect(options.output).toMatch(/^logs\/(?!\.+$)[^/]+$/);
  expect(new Set(steps.map(({ options }) => options.output)).size).toBe(3);
});

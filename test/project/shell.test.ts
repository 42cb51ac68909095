import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { hasConda, OLD_BASH } from '../rig/conda.ts';
import { isInstalled } from '../rig/images.ts';

const FILES = readdirSync('src', { recursive: true })
  .filter((name) => name.endsWith('.sh'))
  .map((name) => join('src', name));

test.skipIf(!isInstalled('shellcheck'))('shellcheck finds nothing in the shell code', async () => {
  expect(FILES).toContain('src/shell/rank.sh');
  const { stdout, exitCode } = await execa('shellcheck', FILES, { reject: false });
  expect([stdout, exitCode]).toEqual(['', 0]);
});

test.skipIf(!hasConda('bash-4.4')).each(FILES)('bash 4.4 can read %s', async (file) => {
  const { stderr, exitCode } = await execa(OLD_BASH, ['-n', file], { reject: false });
  expect([stderr, exitCode]).toEqual(['', 0]);
});

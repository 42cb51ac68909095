import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

test('files are read and written only at the edge of request/', () => {
  const touchesFiles = /'(node:fs|node:net|glob|cosmiconfig)\b|\breadText\b|\bprocess\./;
  const edge = readdirSync('src/request', { recursive: true })
    .filter((file) => /(?<!\.d)\.ts$/.test(file))
    .filter((file) => touchesFiles.test(readFileSync(`src/request/${file}`, 'utf8')));
  expect(edge.sort()).toEqual([
    'input.ts',
    'options/settings.ts',
    'path-globs.ts',
    'request.ts',
    'stream.ts',
    'sweeps/files.ts',
    'templates/copy.ts',
    'templates/files.ts',
  ]);
});

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { PROJECT } from '../rig/project.ts';

const FILES = readdirSync(join(PROJECT, 'src/engine')).map((name) => `src/engine/${name}`);
const sourceOf = (file) => readFileSync(join(PROJECT, file), 'utf8');

test("all that the engine loads is pure logic: no launcher, no package and none of Node's modules", async () => {
  const { metafile } = await build({
    absWorkingDir: PROJECT,
    entryPoints: FILES,
    bundle: true,
    platform: 'node',
    packages: 'external',
    outdir: 'unwritten',
    write: false,
    metafile: true,
  });
  const imports = Object.entries(metafile.inputs).flatMap(([file, { imports }]) =>
    imports
      .filter(({ path, external }) => !(external && path.startsWith('.')))
      .map(({ path }) => ({ file, path })),
  );
  expect(imports.map(({ path }) => path)).toContain('src/placement/place.ts');
  // Signals' numbers are constants.
  expect(
    imports.filter(
      ({ path, file }) =>
        file !== 'src/base/signals.ts' && !/^src\/(engine|placement|allocation|base)\//.test(path),
    ),
  ).toEqual([]);
});

test.each(FILES)('%s has no clock or process of its own, and never asks for its launcher', (file) => {
  expect(sourceOf(file)).not.toMatch(
    /\b(Date|performance|console|setTimeout|setInterval|setImmediate)\b|\bprocess\.(env|pid|kill|on|std)|\.launcher\b|\/launchers\//,
  );
});

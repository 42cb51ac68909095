import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';
import { PROJECT } from '../rig/project.ts';

const ROWS = [
  ['cli'],
  ['submit', 'standin', 'doctor'],
  ['run'],
  ['report'],
  ['sharing'],
  ['campaign', 'verify', 'control', 'drivers'],
  ['files'],
  ['record', 'services'],
  ['launchers', 'gpu', 'probe', 'ledger', 'process', 'shim'],
  ['engine', 'placement'],
  ['allocation', 'slurm', 'request', 'shell', 'base'],
];
const SOURCE = join(PROJECT, 'src');
const folderOf = (file) => file.split('/')[0];
const rowOf = (file) => ROWS.findIndex((row) => row.includes(folderOf(file)));

/** Imports of types count too. */
const IMPORTS = readdirSync(SOURCE, { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) =>
    [...readFileSync(join(SOURCE, file), 'utf8').matchAll(/(?:from |import\(|import )'(\.[^']+)'/g)].map(
      ([, path]) => ({ from: file, to: normalize(join(dirname(file), path)) }),
    ),
  )
  .filter(({ from, to }) => !to.startsWith('..') && folderOf(from) !== folderOf(to));

test('every folder has a row', () => {
  expect(readdirSync(SOURCE).sort()).toEqual(ROWS.flat().sort());
});

test('a folder imports from its own row or those below it', () => {
  expect(IMPORTS.length).toBeGreaterThan(100);
  expect(IMPORTS.filter(({ from, to }) => rowOf(to) < rowOf(from))).toEqual([]);
});

test('no imports between folders go in a circle', () => {
  const reached = (start) => {
    const folders = new Set([start]);
    for (const folder of folders)
      for (const { from, to } of IMPORTS) if (folderOf(from) === folder) folders.add(folderOf(to));
    return folders;
  };
  const reachedFrom = new Map(ROWS.flat().map((folder) => [folder, reached(folder)]));
  expect(IMPORTS.filter(({ from, to }) => reachedFrom.get(folderOf(to)).has(folderOf(from)))).toEqual([]);
});

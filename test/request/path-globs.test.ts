import { join } from 'node:path';
import { expect, test } from 'vitest';
import { matchPaths } from '../../src/request/path-globs.ts';
import { scratch, sh } from '../rig/local.ts';

const GLOBS = [
  ...[
    'data/*',
    'data/*/',
    'data/*/x',
    'data/l*/*',
    'data/linked',
    'data/linked/',
    'data/broken',
    'data/.*',
    '*/*/.h*',
  ],
  ...[
    'data/**',
    'data/**/',
    'data/**/x',
    'data/linked/**',
    'data/?',
    'data/[a-f]*',
    'data/[!a]*',
    'data/[[:digit:]]*',
  ],
  ...[
    'data/{a/sub,linked}/*',
    'data/{1..2}*',
    'data/@(a|f)',
    'data/!(a)',
    'data/*\\(2\\)',
    'data/f/*',
    'none/*',
  ],
];

test('a glob matches what bash matches, links included', async () => {
  const files = [
    'data/a/x',
    'data/a/sub/x',
    'data/a/.hid',
    'data/.dot',
    'data/f',
    'data/1 (2)',
    'real/x',
    'real/deep/x',
  ];
  const folder = scratch(Object.fromEntries(files.map((name) => [name, ''])));
  const loops = GLOBS.map(
    (glob) =>
      `for p in "$PWD"/${glob}; do [[ (-e $p || -L $p) && $p != */. && $p != */.. ]] && printf '%s\\t' "\${p%/}"; done; echo`,
  );
  const ran = await sh(
    `ln -s ../real data/linked; ln -s nowhere data/broken\nshopt -s globstar extglob\n${loops.join('\n')}`,
    folder,
  );
  const expected = ran.out.split('\n').map((line) => line.split('\t').filter(Boolean).sort());
  expect(expected[0]).toContain(join(folder.path, 'data/linked'));
  expect(GLOBS.map((glob) => [glob, matchPaths(`${folder.path}/${glob}`)])).toEqual(
    GLOBS.map((glob, i) => [glob, expected[i]]),
  );
});

test('--each-file takes a link to a folder, and ** does not go down into it', async () => {
  const ran = await sh(
    `ln -s ../real data/linked
     for glob in './data/*' '**/x'; do costep run -Q --max-parallel 1 --each-file "d=$glob" -o out --open-mode append echo {d}; done; cat out`,
    { 'data/a/x': '', 'real/x': '' },
  );
  expect(ran.out).toBe('data/a\ndata/linked\ndata/a/x\nreal/x\n');
});

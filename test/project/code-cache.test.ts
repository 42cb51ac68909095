import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';

const COPY = 'mkdir dist; cp -r $PROJECT/bin .; cp $PROJECT/dist/costep.c{js,ache} dist';
const IS_CACHED = `node -p "require('./bin/load.cjs').load().script.cachedDataRejected === false"`;

test("the build's cache is used", async () => {
  expect((await sh(`${COPY}; ${IS_CACHED}`)).out).toBe('true\n');
});

test('an edit that keeps the length of the bundle takes effect', async () => {
  const ran = await sh(`${COPY}; sed -i '1s/.use strict.;/throw "EDIT";/' dist/costep.cjs
    stat -c %s dist/costep.cjs $PROJECT/dist/costep.cjs | uniq | wc -l; bin/costep.cjs run echo stale`);
  expect([ran.out, ran.err]).toEqual(['1\n', expect.stringContaining('EDIT')]);
});

test.each([
  'dd if=/dev/zero of=dist/costep.cache bs=4096 seek=20 count=50 conv=notrunc status=none',
  'truncate -s 100000 dist/costep.cache',
  ': >dist/costep.cache',
  'rm dist/costep.cache',
])('costep runs without its cache after: %s', async (damage) => {
  const ran = await sh(`${COPY}; ${damage}; ${IS_CACHED}; bin/costep.cjs run echo fine`);
  expect([ran.code, ran.out, ran.err]).toEqual([0, 'false\nfine\n', '']);
});

import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { startChild } from '../../src/process/child.ts';
import { Reaper } from '../../src/process/reaper.ts';
import { scratch, sh } from '../rig/local.ts';

const sleeper = () =>
  startChild(['sleep', '60'], { env: process.env, stdio: ['ignore', 'ignore', 'ignore'] });

test('when its input closes, it ends what it guards, spares what it was released from, and tidies up', async () => {
  const [reaper, folder] = [new Reaper(), scratch()];
  const [guarded, released] = [sleeper(), sleeper()];
  reaper.guard([guarded, released]);
  reaper.release([released]);
  reaper.finishWith(`touch ${join(folder.path, 'done')}`);
  await reaper.close();
  await vi.waitUntil(() => folder.has('done'), 60_000);
  released.signal('SIGUSR1');
  expect([await guarded.exited, await released.exited]).toEqual([{ code: 143 }, { code: 138 }]);
});

test('a step is ended after costep is killed with kill -9', async () => {
  const { code, folder } = await sh(
    'costep run tidy & await test -s up.log; kill -9 $!; await test -s signals.log',
  );
  expect([code, folder.lines('signals.log')]).toEqual([0, ['TERM']]);
});

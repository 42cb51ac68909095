import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

const STEPS = `steps:
  - { name: a, command: echo a >>log }
  - { name: b, after: a, command: echo b >>log }
  - { name: c, after: b, command: "echo c >>log; test -e mended" }
`;

test('--resume reruns what failed, what changed and what comes after it', async () => {
  const ran = await sh(
    `run() { : >log; costep run -f steps.yaml --resume; xargs <log; }
     run; touch mended; run; run; sed -i 's/echo b/echo B/' steps.yaml; run`,
    { 'steps.yaml': STEPS },
  );
  expect(ran.out).toBe('a b c\nc\n\nB c\n');
});

test('a torn last line loses nothing', async () => {
  const ran = await sh(
    `run() { costep run -f steps.yaml --run-dir record --resume; }
     run; printf '{"type":"ended","step":2,"outcome":{"state":"succee' >>record/journal.jsonl; touch mended; run; run`,
    { 'steps.yaml': STEPS },
  );
  expectCode(ran);
  expect(ran.folder.lines('log')).toEqual(['a', 'b', 'c', 'c']);
});

test('after kill -9 at any moment, every step is finished and none that was recorded runs again', async () => {
  const ran =
    await sh(`run() { exec costep run -v --resume --each i=1..60 bash -c 'sleep 0.05; echo {i} >>log'; }
    for pause in 0.05 0.15 0.3 0.35 0.5 0.6; do run 2>>said & sleep $pause; kill -9 $!; wait; done; (run 2>>said)`);
  expectCode(ran);
  expect(new Set(ran.folder.lines('log')).size).toBe(60);
  const succeeded = ran.folder.read('said').match(/\S+ succeeded after/g);
  expect(new Set(succeeded).size).toBe(succeeded.length);
});

test('a step behind an unfinished one runs again for that, and not for the files that it has written', async () => {
  const ran = await sh(
    `run() { costep run -Q --resume -f steps.yaml; }
     echo 'echo 1 >data' >sim.sh; run; echo 'echo 2 >>data; exit 85' >sim.sh; run 2>/dev/null; run`,
    {
      'steps.yaml': `steps:
        - { name: sim, unfinished-code: 85, command: sh sim.sh }
        - { name: plot, after: sim, command: cat data }`,
    },
  );
  expect(ran.err).toContain('plot will run again, because a step before runs');
  expect(ran.err).not.toContain('--keep');
});

test('and so does one that runs in turn after it', async () => {
  const ran = await sh(
    `run() { costep run -Q --resume --max-parallel 1 --unfinished-code 85 sh -c 'echo x >data; exit 85' --and cat data; }
     run 2>/dev/null; run`,
  );
  expect(ran.out.match(/x$/gm)).toHaveLength(2);
  expect(ran.err).toContain('cat will run again, because a step before will write data again');
  expect(ran.err).not.toContain('--keep');
});

test('show takes an input that it can no longer read as unchanged', async () => {
  // Root reads any file, unless it gives that right up.
  const asUser = process.getuid() === 0 ? 'setpriv --bounding-set -dac_override,-dac_read_search' : '';
  const ran = await sh(`costep run -Q cat input >/dev/null; chmod 0 input; ${asUser} costep show cat`, {
    input: 'x',
  });
  expectCode(ran);
  expect(ran.out).not.toContain('changed');
});

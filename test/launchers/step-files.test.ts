import { expect, test } from 'vitest';
import { inputPaths } from '../../src/launchers/step-paths.ts';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

test('--mkdir makes the folder, and the program may come from a template', async () => {
  const ran = await sh(`costep run -O --each k=1,2 --mkdir -D 'runs/{k}' --template go -o log go`, {
    go: '#!/bin/sh\necho "case {k}"\n',
  });
  expectCode(ran);
  expect([1, 2].map((k) => ran.folder.read(`runs/${k}/log`))).toEqual(['case 1\n', 'case 2\n']);
});

test("a node's file is emptied before its ranks start, so it keeps what the first of them write", async () => {
  const ran = await sh(`echo old >log.0; costep run -O -n12 -o 'log.%n' echo new`);
  expectCode(ran);
  expect(ran.folder.read('log.0')).toBe('new\n'.repeat(12));
});

test('a missing folder is refused with the option that makes it, and so is one that cannot be made', async () => {
  const ran = await sh('costep run -D new true; echo $?; costep run --mkdir -D file/new true; echo $?', {
    file: '',
  });
  expect(ran.out).toBe('125\n125\n');
  expect(ran.err).toMatch(/add --mkdir.*\n.*file is not a folder/);
});

test('a folder that cannot be made as its step starts fails that step alone', async () => {
  const steps = `steps:
  - { name: first, command: touch runs }
  - { name: blocked, command: touch ran, chdir: runs/a, mkdir: true, after: [first] }
  - { name: other, command: touch other, after: [first] }`;
  const ran = await sh('costep run -f steps.yaml', { 'steps.yaml': steps });
  expectCode(ran, 74);
  expect(ran.err).toMatch(/blocked.*runs\/a/);
  expect(ran.folder.has('other')).toBe(true);
});

test('a step that exits 0 without what it --writes has failed, and its retry knows its number', async () => {
  const step = `-D case --writes out sh -c 'echo $COSTEP_ATTEMPT; [ $COSTEP_ATTEMPT = 1 ] || touch out'`;
  const ran = await sh(
    `mkdir case; costep run ${step}; echo code $?; costep run --retries 1 ${step}; echo code $?`,
  );
  expect(ran.out).toBe('1\ncode 1\n1\n2\ncode 0\n');
  expect(ran.err).toContain('out');
});

test('$COSTEP_AFTER lists the steps before, while its step runs', async () => {
  const steps = `steps:
  - { name: good, command: 'test -z "$COSTEP_AFTER"' }
  - { name: bad, command: 'false' }
  - { name: gather, command: 'cp $COSTEP_AFTER states; echo $COSTEP_AFTER >path', after-any: [good, bad] }`;
  const ran = await sh('COSTEP_AFTER=inherited costep run -f steps.yaml; test -e "$(<path)"; echo $?', {
    'steps.yaml': steps,
  });
  expect(ran.folder.read('states')).toBe('name,state\ngood,succeeded\nbad,failed\n');
  expect(ran.out).toBe('1\n');
});

test.each(['', '--pack'])(
  'a last line with no line end counts for --result in every step: %s',
  async (flag) => {
    const ran = await sh(
      `costep run -O ${flag} --max-parallel 4 --each i=1..30 --result 'e=^E: (\\S+)' bash -c "printf 'E: 0\\nE: %s' {i}" >&2
     costep report --csv --columns e | xargs`,
    );
    expect(ran.out).toBe(`e ${Array.from({ length: 30 }, (_, at) => at + 1).join(' ')}\n`);
  },
);

test.each(['', '-o log', '-n2 -O -o log.%t'])('--result and CPU time reach the report: %s', async (flags) => {
  const script = `echo 'E: 1'; echo 'n=7' >&2; while ((i++ < 50000)); do :; done; printf 'E: 2.5'`;
  const ran = await sh(
    `costep run --run-dir record ${flags} --result 'energy=^E: (\\S+)' --result 'count=n=\\d' --result never=x bash sim >&2`,
    { sim: script },
  );
  expectCode(ran);
  const ended = ran.folder
    .lines('record/journal.jsonl')
    .map((line) => JSON.parse(line))
    .find(({ type }) => type === 'ended');
  expect(ended.results).toEqual({ energy: '2.5', count: 'n=7' });
  expect(ended.usage.cpuSeconds).toBeGreaterThan(0);
});

test('the inputs of a step come after the folders that lead to them', () => {
  const before = [
    { options: { chdir: 'runs/a', writes: ['out'], output: 'log' } },
    { options: { output: 'log.%t' } },
  ];
  expect(
    inputPaths({ options: { reads: ['/data/mesh'] } }, before).map((path) =>
      path.replace(process.cwd(), '.'),
    ),
  ).toEqual(['/data', '/data/mesh', './runs', './runs/a', './runs/a/out', './runs/a/log']);
});

import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

/** A step notes its start and its run, and ends once `go` or its own `go-NAME` is there. */
const FILES = {
  step: `#!/bin/bash
    echo "$1 $RUN" >>started; until [[ -e go || -e go-$1 ]]; do sleep 0.05; done; [[ ! -e fail-$1 ]] && echo $1 >>finished`,
};
/** `start NAME ARGUMENTS` starts a run of one step at a time in the background, and `codes` prints how all have ended. */
const PRELUDE = `start() { local run=$1; shift; RUN=$run costep run --resume --max-parallel 1 "$@" 2>$run.err & pids+=($!); }
  codes() { local all=(); for pid in "\${pids[@]}"; do wait $pid; all+=($?); done; echo "\${all[@]}"; }
  started() { await has-lines $1 started; }`;
const SWEEP = '--each i=1..6 ./step {i}';
const shared = (script, files = {}) => sh(`${PRELUDE}\n${script}`, { ...FILES, ...files });
const ALL = ['1', '2', '3', '4', '5', '6'];

test.each(['', '--pack', '--run-dir record'])(
  'two runs share a sweep, and each ends when all of it has: %s',
  async (flags) => {
    const ran = await shared(
      `start a ${flags} ${SWEEP}; started 1; start b ${flags} ${SWEEP}; started 2
     costep report ${flags.split(' ')[1] ?? ''} --csv | cut -d, -f3 | xargs; touch go; codes`,
    );
    expect(ran.out).toBe('state running running waiting waiting waiting waiting\n0 0\n');
    expect(ran.folder.lines('finished').sort()).toEqual(ALL);
    expect(ran.folder.read('b.err')).toMatch(/sharing steps with process \d+/);
    expect(ran.folder.read('a.err')).toMatch(/6 steps: \d done by other jobs and \d succeeded\./);
  },
);

test('a step waits for one in another run, and the wait is explained', async () => {
  const ran = await shared(
    `start a -f steps.yaml; started 1; start b -f steps.yaml; await grep -q waiting b.err; xargs <started; touch go; codes`,
    { 'steps.yaml': 'steps: [{ name: x, command: ./step x }, { name: y, after: x, command: ./step y }]' },
  );
  expect([ran.out, ran.folder.lines('finished')]).toEqual(['x a\n0 0\n', ['x', 'y']]);
  expect(ran.folder.read('b.err')).toMatch(/nothing has run here for \S+; waiting for x in process \d+/);
});

test('the steps of a run that was killed are taken over, but not those that it finished', async () => {
  const ran = await shared(
    `touch go-1; start a ${SWEEP}; started 2; start b --grace 1s ${SWEEP}; started 3; kill -9 \${pids[0]}
     await grep -q 'has ended' b.err; touch go; codes`,
  );
  expect([ran.out, ran.folder.lines('finished').sort()]).toEqual(['137 0\n', ALL]);
  expect(ran.folder.read('b.err')).toMatch(
    /process \d+ has ended, so step-2.* will run in the runs that are left/,
  );
});

test('a run that is stopped gives its steps back, and one that saved its work keeps its log', async () => {
  const run = '--stop-on USR1 -o {i}.log --each i=1,2 saver {i}';
  const ran = await shared(`start a ${run}; started 1; start b ${run}; started 2; kill -USR1 \${pids[0]}
    await grep -q Record a.err; touch go; codes`);
  expect([ran.out, ran.folder.lines('1.log')]).toEqual(['138 0\n', ['1 starts', '1 starts']]);
});

test('a step that fails is not started again by a run that was alive then, and fails both', async () => {
  const ran = await shared(
    `touch fail-1; start a ${SWEEP}; started 1; start b ${SWEEP}; started 2; touch go; codes
     grep -c '^1 ' started; rm fail-1; pids=(); start c ${SWEEP}; codes`,
  );
  expect(ran.out).toBe('1 1\n1\n0\n');
  expect(ran.folder.read('b.err')).toMatch(/step-1 failed in process \d+: it exited with code 1/);
});

test('nor by a later task of the same array', async () => {
  const ran = await shared(
    `touch go fail-1; task() { SLURM_ARRAY_JOB_ID=$1 SLURM_ARRAY_TASK_ID=$2 costep run --resume --resume-scope shared ${SWEEP}
       echo $? $(grep -c '^1 ' started); }; task 7 0; task 7 1; task 8 0`,
  );
  expect(ran.out).toBe('1 1\n1 1\n1 2\n');
});

test('--max-idle leaves with 75, and leaves a step that is too large to others', async () => {
  const ran = await shared(
    `start a -f steps.yaml --skip large; started 1; costep run --resume --max-idle 1s -f steps.yaml; echo $?; touch go; codes`,
    {
      'steps.yaml': 'steps: [{ name: x, command: ./step x }, { name: large, ntasks: 4000, command: "true" }]',
    },
  );
  expect(ran.out).toBe('75\n0\n');
  expect(ran.err).toContain('large is too large for this job, and left to others');
  expect(ran.err).toMatch(/leaving after .* x in process \d+; a job that is large enough for large\./);
  expect(ran.err).toContain('2 steps: 2 left to other jobs.');
});

test('a lone step is not shared, and a line names the other run', async () => {
  const ran = await shared('start a ./step x; started 1; start b ./step x; started 2; touch go; codes');
  expect([ran.out, ran.folder.lines('finished')]).toEqual(['0 0\n', ['x', 'x']]);
  expect(ran.folder.read('b.err')).toMatch(
    /another costep, on \S+, is still running step, which this run will start too/,
  );
});

test('rows that are added while a run goes on are in the gather at the end', async () => {
  const ran = await shared(
    `start a -f steps.yaml; started 1; echo 3 >>rows.csv; start b -f steps.yaml; started 2; touch go; codes
     costep run --resume -f steps.yaml 2>&1 | grep -o '4 steps.*done earlier'`,
    {
      'rows.csv': 'i\n1\n2\n',
      'steps.yaml': `steps:
        - { name: "sim-{i}", table: rows.csv, command: "./step {i}" }
        - { name: gather, after: "sim-*", command: "sort finished >all" }`,
    },
  );
  expect(ran.out).toBe('0 0\n4 steps: 4 done earlier\n');
  expect([ran.folder.lines('all'), ran.folder.lines('started').length]).toEqual([['1', '2', '3'], 3]);
});

test('cancel reaches a step in whichever run has it, and one that none has taken', async () => {
  const ran = await shared(
    `start a ${SWEEP}; started 1; start b ${SWEEP}; started 2; costep cancel step-2; costep cancel step-6; touch go; codes`,
  );
  expect(ran.out).toMatch(/0 0\n$/);
  expect(ran.folder.lines('finished').sort()).toEqual(['1', '3', '4', '5']);
});

test('a damaged log is named with its repair, starts nothing and loses nothing', async () => {
  const ran = await shared(
    `touch go fail-6; run() { costep run --resume ${SWEEP}; echo $?; }; run; rm fail-6; echo x >$(echo .costep/.sharing-*/*/0)/1
     run; rm -r .costep/.sharing-*; run`,
  );
  expectCode(ran);
  expect([ran.out, ran.folder.lines('finished').sort()]).toEqual(['1\n74\n0\n', ALL]);
  expect(ran.err).toMatch(
    /\/0\/1 is damaged, so no step is started\.\s+When no job is running, remove \S+ and resume/,
  );
});

test('a log that other users can write to is not used', async () => {
  const ran = await shared(
    `touch go; run() { costep run --resume --resume-scope shared "$@" ${SWEEP}; }; run; stat -c %a .costep/.sharing-*
     chmod 777 .costep/.sharing-*/*; run --rerun step-1`,
  );
  expect([ran.code, ran.out]).toEqual([0, '700\n']);
  expect(ran.err).toMatch(/this run shares no steps with other jobs.*other users can write to it/);
});

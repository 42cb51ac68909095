import { describe, expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

const CHAIN = `steps:
  - { name: a, command: echo a >>log }
  - { name: b, after: a, command: echo b >>log }
  - { name: c, after: b, command: echo c >>log }
  - { name: other, command: echo other >>log }
`;
/** Prints the exit code, and the steps that ran. */
const RUN = 'run() { : >log; costep run -f steps.yaml "$@"; echo $? $(sort log); }';
/** Sends a signal to a costep in the background, once so many steps have started. */
const SIGNAL = 'signal() { await has-lines $2 started; kill -$1 $!; wait $!; echo code $?; }';

describe('a signal that steps answer by saving their work', () => {
  const STEPS = `steps:
    - { name: a, command: [saver, a] }
    - { name: b, after: a, command: echo b >>log }`;

  test('leaves them unfinished, so that their dependents wait', async () => {
    const ran = await sh(
      `${SIGNAL}; costep run -f steps.yaml >/dev/null & signal USR1 1; costep report --failed --json >report
       touch go; for i in 1 2; do costep run -f steps.yaml --resume >/dev/null; done`,
      { 'steps.yaml': STEPS },
    );
    expect(ran.out).toBe('code 75\n');
    expect(ran.err).toContain('2 steps: 1 stopped and 1 not started.');
    expect(ran.folder.json('report').steps).toMatchObject([
      { name: 'a', state: 'stopped', exit_code: 0, doubtful: true },
      { name: 'b', state: 'not-started' },
    ]);
    expect([ran.folder.lines('finished'), ran.folder.lines('log')]).toEqual([['a'], ['b']]);
  });

  test('stops the run under --stop-on, and the log of the saved work is kept', async () => {
    const ran = await sh(
      `${SIGNAL}; run() { exec costep run --resume --stop-on USR1 --max-parallel 1 --each x=a,b -o {x}.log saver {x}; }
       run & signal USR1 1; xargs <started; touch go; (run)`,
    );
    expectCode(ran);
    expect(ran.out).toBe('code 138\na\n');
    expect(ran.folder.lines('finished')).toEqual(['a', 'b']);
    expect(ran.folder.lines('a.log')).toEqual(['a starts', 'a starts']);
  });

  test.each([
    ['USR1', '', 138],
    ['USR1', '--stop-on USR1', 138],
    ['TERM', '', 143],
    ['USR1', '--stop-on USR1 --pack', 138],
  ])('reaches the program inside a command string, which is waited for: %s %s', async (name, flags, code) => {
    const ran = await sh(
      `${SIGNAL}; costep run -O ${flags} --commands list >/dev/null & signal ${name} 3; sort saved | xargs`,
      { list: 'cd . && saver a\nsaver b >b.log; true\nsaver c & wait' },
    );
    // A bare `wait` is cut short by any signal, and the script cannot go on from there.
    expect(ran.out, ran.err).toBe(`code ${code}\na b c\n`);
  });

  test('lets a command string go on after a program that only took note of it', async () => {
    const ran = await sh(
      `costep run --commands - <<<'./notes && touch went-on' & await test -e up; kill -USR1 $!; wait $!`,
      {
        notes:
          '#!/bin/bash\nexec 8<> <(:); trap got=1 USR1; : >up; until [[ $got ]]; do read -t 0.05 -u 8; done; exit 0',
      },
    );
    expect(ran.folder.has('went-on'), ran.err).toBe(true);
  });

  test('is answered so by the example program', async () => {
    const ran = await sh(
      `run() { exec costep run --resume --stop-on USR1 --unfinished-code 85 -o log $PROJECT/examples/simulate 7; }
       run & await grep starts log; kill -USR1 $!; wait; (ROUNDS=1 run)`,
    );
    expectCode(ran);
    expect(ran.folder.read('log')).toMatch(
      /round 0\n.* is saved at round (\d+)\n.* starts at round \1\nseed 7 is done\n$/,
    );
  });
});

test('--unfinished-code means no retry and no dependents, and is the exit code', async () => {
  const ran = await sh(`${RUN}; run --retries 2 --unfinished-code 85; touch go; run --resume`, {
    'steps.yaml': CHAIN.replace('echo b >>log', '"echo b >>log; test -e go || exit 85"'),
  });
  expect(ran.out).toBe('85 a b other\n0 b c\n');
});

test("--resume loses no finished step's output, and truncates that of a failed step", async () => {
  const ran = await sh(
    `for out in all.log '{x}.log'; do rm -f mended
       for i in 1 2; do costep run --resume --max-parallel 1 --each x=a,b -o $out sh -c 'echo {x}; test {x} = a -o -e mended'; touch mended; done
     done`,
  );
  expect(['all.log', 'a.log', 'b.log'].map((name) => ran.folder.lines(name))).toEqual([
    ['a', 'b', 'b'],
    ['a'],
    ['b'],
  ]);
});

test('--html and --report of a resumed run cover the earlier runs', async () => {
  const ran = await sh(
    `${RUN}; for i in 1 2; do run --resume --html page.html --report out.json; touch go; done`,
    {
      'steps.yaml': CHAIN.replace('echo c >>log', 'test -e go'),
    },
  );
  const namesIn = (jobs) => jobs.flatMap(({ steps }) => steps.map(({ name }) => name)).sort();
  const { jobs, earlierJobs } = ran.folder.json('out.json');
  expect([namesIn(jobs), namesIn(earlierJobs)]).toEqual([['c'], ['a', 'b', 'c', 'other']]);
  expect(ran.folder.read('page.html')).toContain('<h1>4 steps: 4 succeeded.</h1>');
});

describe('changed inputs', () => {
  test("a variable that a command names runs it again, unless it is the job's own or ignored", async () => {
    const ran = await sh(
      `${RUN}; LR=secret1 run --resume; LR=secret1 TMPDIR=/var/tmp run --resume; LR=secret2 run --resume
       LR=secret3 run --resume --ignore LR; LR=secret2 OTHER=1 run --resume --reads-env OTHER; grep -rc secret .costep | grep -v :0`,
      { 'steps.yaml': 'steps: [{ name: a, command: ": $LR $TMPDIR; echo a >>log" }]' },
    );
    expect(ran.out).toBe('0 a\n0\n0 a\n0\n0 a\n');
    expect(ran.err.match(/\$\w+ has changed/g)).toEqual(['$LR has changed', '$OTHER has changed']);
  });

  test('--reads runs a step and its dependents again when the content differs', async () => {
    const ran = await sh(
      `${RUN}; run --resume; touch input; run --resume; echo 2 >input; run --resume; run --resume`,
      {
        input: '1\n',
        'steps.yaml': CHAIN.replace('after: a,', 'after: a, reads: input,'),
      },
    );
    expect(ran.out).toBe('0 a b c other\n0\n0 b c\n0\n');
    expect(ran.err).toContain('b will run again, because input has changed');
  });

  test('a large file is not read again while its size and time are the same', async () => {
    const ran = await sh(
      `run() { costep run --resume --reads big echo ran; echo -; }; change() { echo $1 | dd of=big conv=notrunc status=none; }
       truncate -s 2M big; touch -r big then; run; change x; touch -r then big; run; touch big; run`,
    );
    expect(ran.out).toBe('ran\n-\n-\nran\n-\n');
  });

  test('a missing --reads file is refused, unless an earlier step may write it', async () => {
    const ran = await sh(
      `${RUN}; run --reads nowhere; sed -i 's/echo a/touch made; &/' steps.yaml; run; run --resume`,
      {
        'steps.yaml': CHAIN.replace('after: a,', 'after: a, reads: made,'),
      },
    );
    expect(ran.out).toBe('125\n0 a b c other\n0\n');
    expect(ran.err).toMatch(/: --reads "nowhere": there is no such file/);
  });
});

describe('--only and --rerun', () => {
  test('run just some steps, while the others keep their state', async () => {
    const ran = await sh(
      `${RUN}; run --only a --only 'oth*'; run --resume; run --only b; costep report --csv | cut -d, -f2 | xargs
       run --resume; run --rerun b; costep plan -f steps.yaml --rerun c --json >plan`,
      { 'steps.yaml': CHAIN },
    );
    expect(ran.out).toBe(
      '0 a other\n0 b c\n0 b\nstate succeeded succeeded not-started succeeded\n0 c\n0 b c\n',
    );
    expect(ran.err).toContain('4 steps: 2 succeeded and 2 left out.');
    expect(ran.folder.json('plan').steps.map(({ name }) => name)).toEqual(['c']);
  });

  test('--rerun acts once for each job ID, so that a requeued job does not start over', async () => {
    const ran = await sh(
      `${RUN}; export SLURM_ARRAY_TASK_ID=0; run; for job in 5 5 6; do SLURM_ARRAY_JOB_ID=$job run --rerun b; done`,
      { 'steps.yaml': CHAIN },
    );
    expect(ran.out).toBe('0 a b c other\n0 b c\n0\n0 b c\n');
    expect(ran.err).toContain('--rerun acts once in a job, and has done so for b');
  });

  test.each([
    ['--only othr', '--only "othr" matches no step. Did you mean other?'],
    ['--rerun othr', '--rerun "othr" matches no step. Did you mean other?'],
    ['--only b', '--only: b comes after a, which is not done. Add --only a.'],
    ['--requeue', '--requeue: there is no Slurm job to requeue.'],
  ])('%s is refused with nothing started', async (flags, message) => {
    const ran = await sh(`${RUN}; run ${flags}`, { 'steps.yaml': CHAIN });
    expect([ran.out, ran.folder.has('.costep')]).toEqual(['125\n', false]);
    expect(ran.err).toContain(message);
  });
});

test("an array's indexes share their work only under --resume-scope shared", async () => {
  const ran = await sh(
    `task() { SLURM_ARRAY_JOB_ID=5 SLURM_ARRAY_TASK_ID=$1 costep run --resume $2 echo ran; echo -; }
     task 0; task 1; task 0; task 2 --resume-scope=shared`,
  );
  expect(ran.out).toBe('ran\n-\nran\n-\n-\n-\n');
});

describe('the record', () => {
  test('after kill -9, a step starts again only once its orphan is gone', async () => {
    const ran = await sh(
      `run() { exec costep run --resume --grace 1s bash -c 'exec 9>lock; flock -n 9 || touch twice; test -e up && exit
         trap "" TERM; setsid sleep 100 & touch up; wait'; }
       run & await test -e up; kill -9 $!; wait; (run)`,
    );
    expectCode(ran);
    expect(ran.folder.has('twice')).toBe(false);
    expect(ran.err).toContain('for what an earlier run left running of bash');
  });

  test('is written again when .costep is deleted during the run', async () => {
    const ran = await sh(
      `run() { costep run --resume --max-parallel 1 --each x=a,b,c saver {x}; }
       touch go-a; run & await has-lines 2 started; rm -r .costep; await bash -c 'test -s .costep/*/*/journal.jsonl'
       touch go; wait $! && run`,
    );
    expectCode(ran);
    expect(ran.err).toContain('was deleted, and has been written again');
    expect(ran.folder.lines('started')).toEqual(['a', 'b', 'c']);
  });

  test.each([
    ['of a later release', `sed -i 's/"format":2/"format":3/'`, 'has format 3', '125'],
    [
      'with its first line damaged',
      `sed -i '1s/^.\\{40\\}//'`,
      'is damaged: the line that starts a run is lost',
      '125',
    ],
    ['with an end damaged', `sed -i '/"ended","step":2/s/^./#/'`, 'is damaged at line', '0 c'],
  ])('%s is named and never overwritten', async (_, spoil, message, result) => {
    const ran = await sh(
      `${RUN}; run --run-dir record; ${spoil} record/journal.jsonl; cp record/journal.jsonl before; run --run-dir record --resume`,
      { 'steps.yaml': CHAIN },
    );
    expect(ran.out).toBe(`0 a b c other\n${result}\n`);
    expect(ran.err).toContain(`record/journal.jsonl ${message}`);
    expect(ran.folder.read('record/journal.jsonl').startsWith(ran.folder.read('before'))).toBe(true);
  });
});

test("a step's WAIT counts from the end of the steps that it comes after, as its log line does", async () => {
  const ran = await sh('costep run -f steps.yaml --max-parallel 1 --json', {
    'steps.yaml': `steps:
      - { name: first, command: sleep 1.5 }
      - { name: "then-{i}", each: { i: [1, 2] }, after: first, command: sleep 1.2 }`,
  });
  const { name, waitSeconds } = JSON.parse(ran.out).jobs[0].steps[2];
  const said = new RegExp(`${name} started.*after waiting ([\\d.]+)s`).exec(ran.err)[1];
  expect(Math.abs(waitSeconds - Number(said))).toBeLessThan(0.06);
});

test('with no Slurm, the rank that failed is quoted', async () => {
  const ran = await sh('costep run -O -n4 -o log crash 3 --and true');
  expect(ran.err.match(/(?<=^ +> ).*/gm)).toEqual(['about to fail', 'rank 3 cannot go on']);
});

import { describe, expect, test } from 'vitest';
import { digest } from '../../src/base/digest.ts';
import { sh } from '../rig/local.ts';

/** Notes its start, ends once `go` or `go-RUN` is there, and prints its arguments and the file `input`. */
const STEP = `#!/bin/bash
  seen=$(cat input); echo "$RUN:$1$2" >>started; until [[ -e go || -e go-$RUN ]]; do sleep 0.05; done; echo $1$2$seen\n`;
const PRELUDE = `start() { local run=$1; shift; RUN=$run costep run --verify off --max-parallel 1 "$@" >/dev/null 2>$run.err & pids+=($!); }
  codes() { local all=(); for pid in "\${pids[@]}"; do wait $pid; all+=($?); done; echo "\${all[@]}"; }
  started() { await has-lines $1 started; }; said() { await grep -q "$2" $1.err; }; mkdir out`;
const FILES = {
  step: STEP,
  input: '',
  'rows.csv': 'name,k\na,1\nb,1\n',
  'steps.yaml': `steps:
    - { name: "sim-{name}", table: rows.csv, output: "out/{name}", command: "./step {name} {k}" }
    - { name: gather, after: "sim-*", output: sum, command: "cat $(cut -d, -f1 rows.csv | sed 1d | sed s,^,out/,)" }`,
};
const STEPS = '--resume -f steps.yaml';
const play = async (script, files = {}) => {
  const ran = await sh(`${PRELUDE}\n${script}`, { ...FILES, ...files });
  const said = ['a', 'b']
    .map((run) => (ran.folder.has(`${run}.err`) ? ran.folder.read(`${run}.err`) : ''))
    .join('\n');
  return { ...ran, said, started: ran.folder.lines('started') };
};

describe('the newest request wins', () => {
  test('an older run starts no old version, and the newer one waits for the one that is under way', async () => {
    const ran = await play(
      `start a ${STEPS}; started 1; sed -i s/,1/,2/ rows.csv; touch go-b; start b ${STEPS}
       said a 'has a newer version'; said b 'to end an older version of sim-a'; touch go; codes; xargs <sum
       costep run ${STEPS} 2>&1 | grep -o '3 done earlier'`,
    );
    expect(ran.out, ran.said).toBe('0 0\na2 b2\n3 done earlier\n');
    expect(ran.started).toEqual(['a:a1', 'b:b2', 'b:a2']);
  });

  test('--rerun accepts no attempt that began before it', async () => {
    const ran = await play(
      `start a ${STEPS}; started 1; touch go-b; start b ${STEPS} --rerun sim-a; said b 'older version'; touch go; codes`,
    );
    expect([ran.out, ran.started.filter((line) => line.endsWith('a1'))], ran.said).toEqual([
      '0 0\n',
      ['a:a1', 'b:a1'],
    ]);
  });

  test('a gather of rows that have since been removed does not end last', async () => {
    const ran = await play(
      `start a ${STEPS}; started 1; sed -i /^a/d rows.csv; touch go-b; start b ${STEPS}; wait $!; touch go; wait; xargs <sum
       costep run ${STEPS} 2>&1 | grep -o '2 done earlier'`,
    );
    expect(ran.out, ran.said).toBe('b1\n2 done earlier\n');
  });

  test('also over a run that shares nothing', async () => {
    const ran = await play(
      `start a -f steps.yaml; started 1; sed -i s/,1/,2/ rows.csv; touch go-b; start b ${STEPS}
       said b 'waiting for another costep'; touch go; codes; xargs <sum`,
    );
    expect(ran.out, ran.said).toBe('0 0\na2 b2\n');
  });

  test('and where only a variable differs', async () => {
    const words = `--resume --each i=1,2 -o out/{i} sh -c './step {i} $LR'`;
    const ran = await play(
      `LR=x start a ${words}; started 1; touch go-b; LR=y start b ${words}; said a 'newer version'; touch go; codes; cat out/* | xargs`,
    );
    expect([ran.out, ran.started.length], ran.said).toEqual(['0 0\n1y 2y\n', 3]);
  });
});

test.each([
  ['--reads input', ''],
  ['', 'input'],
])('after an input has changed, only the attempt that had read it runs twice: %s%s', async (option, word) => {
  const words = `--resume ${option} --each i=1..4 -o out/{i} ./step {i} '' ${word}`;
  const edit = word ? "cp step new; echo '#' >>new; mv new step; echo x >input" : 'echo x >input';
  const ran = await play(
    `start a ${words}; started 1; ${edit}; start b ${words}; started 2; touch go; codes; cat out/* | xargs`,
  );
  expect([ran.out, ran.started.length], ran.said).toEqual(['0 0\n1x 2x 3x 4x\n', 5]);
});

test("a variable that holds the job's ID does not keep two jobs from sharing", async () => {
  const words = `--resume --resume-scope shared --each i=1,2 sh -c './step {i}; : $SCRATCH'`;
  const ran = await play(
    `export SLURM_ARRAY_TASK_ID=1; SLURM_ARRAY_JOB_ID=71 SCRATCH=/s/71 start a ${words}; started 1
     SLURM_ARRAY_JOB_ID=72 SCRATCH=/s/72 start b ${words}; started 2; touch go; codes`,
  );
  expect(ran.started, ran.said).toEqual(['a:1', 'b:2']);
});

test('a run that joined first does not empty the log that a second has written to', async () => {
  const ran = await play(
    `echo stale >log; start a ${STEPS}; started 1; touch go-b; start b ${STEPS}; await has-lines 2 log; touch go; codes; sort log | xargs`,
    {
      'steps.yaml': `steps:
        - { name: slow, command: ./step slow }
        - { name: last, after: slow, output: log, command: echo 3 }
        - { name: "s{i}", each: { i: [1, 2] }, output: log, command: "echo {i}" }`,
    },
  );
  expect(ran.out, ran.said).toBe('0 0\n1 2 3\n');
});

test('runs that start together rename the files of the lines that have moved only once', async () => {
  const words = "--resume --commands list -o 'out/%x'";
  const ran = await play(
    `touch go; start a ${words}; wait; pids=(); sed -i '1i ./step 0' list; for run in a b c; do start $run ${words}; done; codes; cat out/* | xargs`,
    { list: './step 1\n./step 2\n./step 3\n' },
  );
  expect([ran.out, ran.started.length], ran.said).toEqual(['0 0 0\n0 1 2 3\n', 4]);
});

test('a step of a killed run is taken over only once its orphan is gone', async () => {
  const ran = await play(
    `words=(--resume --grace 1s --each i=1,2 ./holder {i}); start a "\${words[@]}"; started 1; start b "\${words[@]}"; started 2
     kill -9 \${pids[0]}; touch go; wait \${pids[1]}; echo $?`,
    {
      holder: `#!/bin/bash
        exec 9>lock-$1; flock -n 9 || touch twice; echo $1 >>started
        [[ $RUN == a ]] && { trap '' TERM; setsid sleep 3 & wait; }; await test -e go`,
    },
  );
  expect([ran.out, ran.folder.has('twice'), ran.started.length], ran.said).toEqual(['0\n', false, 3]);
});

test('a job of which Slurm cannot say whether it is alive keeps its steps', async () => {
  const words = '--resume --each i=1,2 ./step {i}';
  const { folder } = await play(
    `start a ${words}; started 1; kill -9 $!; wait; echo .costep/.sharing-*/*/0/0 >first`,
  );
  const [first] = folder.lines('first');
  const { format, content } = folder.json(first);
  Object.assign(content.joins, { host: 'elsewhere', job: { id: '7', cluster: 'other', restarts: 0 } });
  folder.write(first, JSON.stringify({ format, sum: digest(content), content }));
  const ran = await sh(
    `touch go; RUN=b costep run --max-idle 1s ${words} >/dev/null; echo $?; xargs <started`,
    folder,
  );
  expect(ran.out, ran.err).toBe('75\na:1 b:2\n');
});

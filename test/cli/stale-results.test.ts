import { describe, expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

/** Prints the exit code, and the steps that ran. */
const RUN = 'run() { : >log; costep run --resume -f steps.yaml "$@"; echo $? $(sort log); }';
const CHAIN = `steps:
  - { name: a, command: echo a >>log }
  - { name: b, after: a, command: echo b >>log }
`;
const SWEEP = `steps:
  - { name: "sim-{i}", each: { i: [1, 2, 3] }, command: "echo sim-{i} >>log" }
  - { name: "plot-{i}", each: { i: [3] }, after: "sim-{i}", command: "echo plot-{i} >>log" }
  - { name: gather, after: "sim-*", command: echo gather >>log }
`;

describe("a table's row is known by its name", () => {
  test.each([
    [
      'a value',
      `printf 'name,k\\nS1,%s\\n' $k >t.csv; costep run --resume --table t.csv -o '{name}.txt' echo {k}`,
    ],
    [
      'the command',
      `printf 'name\\nS1\\n' >t.csv; costep run --resume --table t.csv sh -c "echo $k >{name}.txt"`,
    ],
    [
      'the program',
      `printf 'name\\nS1\\n' >t.csv; echo "echo $k" >p$k; chmod +x p$k; costep run --resume --table t.csv -o '{name}.txt' ./p$k`,
    ],
  ])('so it runs again when %s is changed and changed back', async (_, run) => {
    const ran = await sh(`for k in 4 5 4 4; do ${run}; cat S1.txt; done; costep report --all --csv | wc -l`);
    expect(ran.out).toMatch(/^4\n5\n4\n4\n[23]\n$/);
    expect(ran.err.match(/resuming: \d/g)).toEqual(['resuming: 1']);
  });

  test('and its older versions are not reported as other steps', async () => {
    const ran = await sh(
      'for k in 4 5; do costep run --set k=$k --table t.csv echo {name} {k}; done; costep report | tail -1',
      {
        't.csv': 'name\nS1\n',
      },
    );
    expect(ran.out).toMatch(/\n1 step: 1 succeeded\.\n$/);
  });

  test('but two programs over one table are two stages, and stand side by side', async () => {
    const ran = await sh(
      'for i in 1 2; do for p in echo printf; do costep run --resume --table t.csv $p {name}; done; done',
      {
        't.csv': 'name\nS1\n',
      },
    );
    expect(ran.err.match(/resuming: \d/g)).toEqual(['resuming: 1', 'resuming: 1']);
  });
});

test('a step whose output another command has overwritten runs again', async () => {
  const ran = await sh(
    `run() { costep run --resume --each i=1,2 -o 'o{i}' "$@"; cat o1; }
     run echo A{i}; run echo B{i}; cat .costep-replaced/o1; run echo A{i}; run echo A{i}`,
  );
  expect(ran.out).toBe('A1\nB1\nA1\nA1\nA1\n');
  expect(ran.err.match(/echo-1 will run again.*/g)).toEqual([
    'echo-1 will run again, because o1 has since been overwritten by another step of that name',
  ]);
});

test.each(['', '--stream'])(
  'the file of a line that stands follows it to its new place: %s',
  async (flag) => {
    const ran = await sh(
      `run() { costep run --resume ${flag} --commands list -o 'logs/%x.out'; cat logs/* | xargs; }
     run; sed -i '1i echo new; echo >>runs' list; run; run; sed -i 1d list; run; costep logs line-2; wc -l <runs`,
      { list: 'echo one; echo >>runs\necho two; echo >>runs\n' },
    );
    expect(ran.out).toBe('one two\nnew one two\nnew one two\none two\ntwo\n3\n');
  },
);

test('a line whose file was emptied while it was not in the list runs again', async () => {
  const ran = await sh(
    `for word in one two one; do echo "echo $word" >list; costep run --resume --commands list -o '%x.out'; done`,
  );
  expect(ran.folder.lines('line-1.out')).toEqual(['one']);
});

test('a step that was commented out while the one before it changed runs again', async () => {
  const ran = await sh(
    `${RUN}; run; sed -i '3s/^/#/; s/echo a/echo A/' steps.yaml; run; sed -i 's/^#//' steps.yaml; run; run`,
    {
      'steps.yaml': CHAIN,
    },
  );
  expect(ran.out).toBe('0 a b\n0 A\n0 b\n0\n');
});

test('a gather runs again when a case is dropped, and plan says why each step would run', async () => {
  const ran = await sh(
    `${RUN}; run; sed -i 's/1, 2, 3/1, 3/' steps.yaml; costep plan --resume -f steps.yaml --json >plan; run; run`,
    {
      'steps.yaml': SWEEP,
    },
  );
  expect(ran.out).toBe('0 gather plot-3 sim-1 sim-2 sim-3\n0 gather\n0\n');
  expect(ran.folder.json('plan').steps).toMatchObject([
    { name: 'gather', why: 'the steps before have changed or run again since' },
  ]);
});

test('--skip leaves out a step and what needs only that, and keeps their state', async () => {
  const ran = await sh(`${RUN}; run --skip sim-3; run; run --skip 'sim-[3]'; run; run --skip sim-9`, {
    'steps.yaml': SWEEP,
  });
  expect(ran.out).toBe('0 gather sim-1 sim-2\n0 gather plot-3 sim-3\n0 gather\n0 gather\n125\n');
  expect(ran.err).toContain('--skip leaves out sim-3 and plot-3');
});

test('a step runs again when a path in --writes is gone', async () => {
  const ran = await sh(`${RUN}; run; run; rm made; run`, {
    'steps.yaml': CHAIN.replace('command: echo a', 'writes: made, command: touch made; echo a'),
  });
  expect(ran.out).toBe('0 a b\n0\n0 a b\n');
  expect(ran.err).toContain('a will run again, because made is missing');
});

test('the successes of a run count although a later one was stopped', async () => {
  const ran = await sh(
    `run() { exec costep run --max-parallel 1 --each x=a,b,c "$@" saver {x}; }
     run & first=$!; await has-lines 1 started; run & await has-lines 2 started; kill $!; wait $!
     touch go; wait $first; : >started; (run --resume) >/dev/null; xargs <started`,
  );
  expect(ran.out.split('\n').at(-2)).toBe('a');
});

test.each([
  ['damaged', `sed -i '0,/"added"/{/"added"/s/^./#/}'`],
  ['removed', `sed -i '0,/"added"/{/"added"/d}'`],
])('an `added` line that is %s gives no result to another step', async (_, spoil) => {
  const ran = await sh(
    `run() { costep run --resume --stream --commands list --run-dir record; }
     run; ${spoil} record/journal.jsonl; : >log; run`,
    { list: 'echo 1 >>log\necho 2 >>log\necho 3 >>log; false\necho 4 >>log\n' },
  );
  expect(ran.folder.lines('log').sort()).toEqual(['1', '3']);
});

test('only the steps that will run must fit', async () => {
  const ran = await sh(
    `${RUN}; run --only small; run --skip large; run; sed -i 's/ntasks/overcommit: true, &/' steps.yaml; run
    sed -i 's/overcommit: true, //' steps.yaml; run`,
    {
      'steps.yaml': `steps:
      - { name: small, command: echo small >>log }
      - { name: large, ntasks: 1, cpus-per-task: 4000, command: echo large >>log }`,
    },
  );
  expect(ran.out).toBe('0 small\n0\n125\n0 large\n0\n');
});

describe('a campaign of more than a thousand steps', () => {
  const LARGE = `run() { costep run -Q --pack --verify off --each i=1..1001 "$@" test ! -e fail-{i}; }
    states() { costep report "$@" --columns state,attempts --csv | tail -n +2 | sort | uniq -c | xargs; }`;

  test('is not written out again by a run that has little to do, and is still reported whole', async () => {
    const ran = await sh(
      `${LARGE}; touch fail-700; run --resume; rm fail-700; run --resume; run --resume; states
       for journal in .costep/local/*/journal.jsonl; do wc -c <$journal; done >sizes`,
    );
    expect(ran.out).toBe('1000 succeeded,1 1 succeeded,2\n');
    expect(ran.folder.lines('sizes').map((bytes) => bytes < 3000)).toEqual([false, true, true]);
  });

  test.each([
    ['', '', '.costep', 'rm -r $(ls -d .costep/local/* | tail -n +2)'],
    ['--run-dir record', 'record', 'record', `sed -i '/"finished"/q' record/journal.jsonl`],
  ])(
    'is read from a summary for as long as its journals are as they were: %s',
    async (flags, dir, home, forget) => {
      const ran = await sh(
        `${LARGE}; run ${flags}; touch fail-7; run ${flags}; test -s ${home}/.summary || exit 9; states ${dir}
       rm fail-7; run ${flags} --resume; states ${dir}; ${forget}; states ${dir}; echo x >${home}/.summary; states ${dir}`,
      );
      expectCode(ran);
      expect(ran.out.split('\n')).toEqual([
        '1 failed,2 1000 succeeded,2',
        '1000 succeeded,2 1 succeeded,3',
        '1001 succeeded,1',
        '1001 succeeded,1',
        '',
      ]);
    },
  );
});

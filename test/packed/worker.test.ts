import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { inFakeJob, REPORT, resultsOf } from './fake-slurm.ts';

/** Fails unless every process whose pid is in the file `pids` has ended. */
const ALL_GONE = `await bash -c 'for p in $(<pids); do grep -qs . /proc/$p/cmdline && exit 1; done; exit 0'`;
/** As Slurm signals a step where it tracks processes by their parents. */
const SIGNAL_ALL = `signalAll() { local all=$(tail -1 workers) more=$(tail -1 workers)
  while more=$(pgrep -d, -P $more); do all+=,$more; done; kill -$1 \${all//,/ } 2>/dev/null; }`;

/** Finds the process that watches for signals: the first child of the one that reads costep's commands. */
const WATCHER = 'watcher=$(pgrep -P $(pgrep -n -P $(<workers)) | head -1)';

const statesOf = (ran) =>
  Object.values<{ name; state; exit_code }>(resultsOf(ran)).map(
    (one) => `${one.name} ${one.state} ${one.exit_code}`,
  );

test('one worker runs all the steps that can be packed, and a line names the others', async () => {
  const ran = await inFakeJob(
    `costep run -Q --each i=1..20 echo {i} | wc -l; wc -l <workers
     costep run --each i=1..2 -o out.%s touch ran; echo $?
     costep run -n1 --env PYXIS_CONTAINER_IMAGE=x touch ran; echo $?
     costep plan -J wide -n2 true --and -J one true >&2`,
  );
  expect(ran.out).toBe('20\n1\n125\n125\n');
  expect(ran.err).toContain('wide (several ranks) cannot be packed');
});

describe('output', () => {
  test('any bytes arrive as they were written, in whatever pieces and with whatever pauses', async () => {
    const odd = fc.constantFrom(0, 1, 10, 13, 30, 32, 39, 92, 127, 254, 255);
    const text = fc.string({ unit: 'binary', maxLength: 30 }).map((some) => Buffer.from(some));
    const piece = fc.oneof(
      fc.array(fc.oneof(odd, fc.nat(255)), { minLength: 1, maxLength: 6 }).map((bytes) => Buffer.from(bytes)),
      text,
      fc.integer({ min: 485, max: 520 }).map((size) => Buffer.alloc(size, '\x01\xe9', 'latin1')),
      fc.integer({ min: 4000, max: 200_000 }).map((size) => randomBytes(size)),
    );
    const steps = fc.sample(fc.array(piece, { maxLength: 5 }), 40);
    const files = steps.flatMap((pieces, i) => pieces.map((bytes, n) => [`in/${i}/${n}`, bytes]));
    const ran = await inFakeJob(`costep run -Q --each i=0..39 -o 'out/{i}' -e 'err/{i}' bash write {i}`, {
      ...Object.fromEntries(files),
      write: `shopt -s nullglob; for f in in/$1/*; do cat $f; cat $f >&2; sleep 0.0$(($1 % 9)); done`,
    });
    expectCode(ran);
    for (const [i, pieces] of steps.entries()) {
      const got = ['out', 'err'].map((folder) => readFileSync(join(ran.folder.path, folder, `${i}`)));
      expect(
        got.map((bytes) => bytes.equals(Buffer.concat(pieces))),
        `step ${i}`,
      ).toEqual([true, true]);
    }
  });

  test('text arrives while its step runs, also with no line end', async () => {
    const ran = await inFakeJob(
      `costep run --each i=1..2 -o 'o{i}' bash -c 'for n in 1 2 3 4 5; do printf x$n; await grep -q x$n o{i} || exit; done'`,
    );
    expectCode(ran);
    expect(ran.folder.read('o2')).toBe('x1x2x3x4x5');
  });

  test('a slow reader holds up the step that writes, and no other', async () => {
    const ran = await inFakeJob(
      `costep run -Q -J loud bash -c 'touch up; yes | head -c 8000000; touch done' \\
         --and -J calm -o calm bash -c 'await test -e up; sleep 1; echo calm' |
         { await grep -q calm calm; [[ -e done ]] && echo early; wc -l; }`,
    );
    expect(ran.out).toBe('4000000\n');
  });

  test('a process that keeps the pipe open neither holds its step up nor writes into the next', async () => {
    const list = [
      `setsid -f env -i sh -c 'touch hidden; while echo noise; do sleep 0.02; done'; await test -e hidden; echo last`,
      'sleep 0.2; echo next',
    ];
    const ran = await inFakeJob('costep run -Q -c4 --commands list -o %x', {
      list: `${list.join('\n')}\n`,
    });
    expectCode(ran);
    expect(ran.folder.lines('line-1')).toContain('last');
    expect(ran.folder.read('line-2')).toBe('next\n');
  });

  test('a step whose output cannot be written fails with 74', async () => {
    const ran = await inFakeJob(`costep run --each i=1..2 -o /dev/full echo {i}`);
    expectCode(ran, 74);
  });

  test.skipIf(process.getuid?.() !== 0)('so does one that writes its own file on a full disk', async () => {
    const ran = await inFakeJob(
      `mkdir small; unshare --mount bash -c 'mount -t tmpfs -o size=16k none small &&
         costep run --each i=1..2 -o "small/{i}.%t" bash -c "head -c 100000 /dev/zero; true"'`,
    );
    expectCode(ran, 74);
  });
});

describe('how a step ends', () => {
  test('a line that signals itself has failed, and a line that ends in & is waited for', async () => {
    const list = [
      'kill -TERM $$; echo end',
      'kill -HUP $$; echo end',
      '(sleep 0.5; touch result) &',
      'exit 3',
    ];
    const ran = await inFakeJob(`costep run --commands list; ${REPORT}`, {
      list: `${list.join('\n')}\n`,
    });
    expect(statesOf(ran)).toEqual([
      'line-1 failed 143',
      'line-2 failed 129',
      'line-3 succeeded 0',
      'line-4 failed 3',
    ]);
    expect([ran.out, ran.folder.has('result')]).toEqual(['', true]);
    expect(ran.err).not.toContain('killed');
  });

  test('what a step leaves running is killed, and the step is named', async () => {
    const steps = `steps:
      - { name: grouped, command: 'sleep 100 & echo $! >>pids' }
      - { name: holding, command: 'setsid sleep 100 & echo $! >>pids; sleep 0.2' }
      - { name: daemon, command: 'setsid sleep 100 &>/dev/null & echo $! >>pids; sleep 0.2' }
      - { name: tidy, command: 'exec > >(cat); echo all' }`;
    const ran = await inFakeJob(`costep run -Q -f steps.yaml && ${ALL_GONE}`, { 'steps.yaml': steps });
    expectCode(ran);
    const named = ran.err.match(/^.*killed.*$/gm)?.join();
    expect(['grouped', 'holding', 'daemon', 'tidy'].map((name) => named?.includes(name))).toEqual([
      true,
      true,
      true,
      false,
    ]);
    expect(ran.out).toBe('[tidy] all\n');
  });

  test("the user's functions and variables reach the steps, and not the worker", async () => {
    const names = 'wait echo kill read printf dd exec eval trap export hash cd set grep'.split(' ');
    const ran = await inFakeJob(
      `mkdir sub; env ${names.map((name) => `'BASH_FUNC_${name}%%=() { builtin echo my ${name}; }'`).join(' ')} \\
         TMOUT=1 w_pid=1 w_mark=x GREP_OPTIONS=-v IFS=x OLDPWD=/usr \\
         costep run -Q -D sub --commands list -o ../%x; ${REPORT}`,
      { list: 'exit 3\ndd\necho\nenv\nhead -c 5000 /dev/zero\n' },
    );
    expect(statesOf(ran).map((state) => state.split(' ')[2])).toEqual(['3', '0', '0', '0', '0']);
    expect(['line-2', 'line-3'].map((name) => ran.folder.read(name))).toEqual(['my dd\n', 'my echo\n']);
    expect(ran.folder.lines('line-4')).toEqual(
      expect.arrayContaining(['TMOUT=1', 'w_pid=1', 'w_mark=x', 'GREP_OPTIONS=-v', 'OLDPWD=/usr']),
    );
    expect(ran.folder.read('line-5')).toBe('\0'.repeat(5000));
  });

  test('a time limit ends every process of the step', async () => {
    const ran = await inFakeJob(
      `costep run --each i=1..2 -t 1s bash -c 'setsid sleep 100 & echo $! $$ >>pids; wait'; echo $?; ${ALL_GONE}`,
    );
    expect(ran).toMatchObject({ code: 0, out: '124\n' });
    expect(ran.err).not.toContain('killed');
  });

  test('each step has its own CPU time, results and attempt number', async () => {
    const steps = `steps:
      - { name: busy, command: 'until (($(cut -d" " -f14 /proc/$$/stat) >= 100)); do for i in {1..20000}; do :; done; done' }
      - { name: idle, after: [busy], result: 'e=^energy (.*)', command: 'echo energy 1; sleep 1.1; echo energy 2' }
      - { name: twice, after: [idle], time: 1s, retries: 1, retry-growth: 60, command: 'echo $COSTEP_ATTEMPT >>tries; sleep 1.5' }
      - { name: last, after-any: [twice], command: 'cat $COSTEP_AFTER >after' }`;
    const ran = await inFakeJob(`costep run -f steps.yaml && ${REPORT}`, { 'steps.yaml': steps });
    expectCode(ran);
    const { busy, idle } = resultsOf(ran);
    expect(busy.cpu_efficiency * busy.seconds).toBeGreaterThan(0.9);
    expect(idle.cpu_efficiency * idle.seconds).toBeLessThan(0.2);
    expect(idle).toMatchObject({ cpu_efficiency: expect.any(Number), e: '2' });
    expect(ran.folder.lines('tries')).toEqual(['1', '2']);
    expect(ran.folder.read('after')).toContain('twice,succeeded');
  });
});

describe('signals', () => {
  test('steps whose worker is not ready when USR1 comes run afterwards', async () => {
    const ran = await inFakeJob(
      `touch hold go; costep run --each i=1..2 saver {i} 2>said & await test -s workers
       kill -USR1 $!; await grep -q USR1 said; rm hold; wait $! && costep run --resume --each i=1..2 saver {i}`,
    );
    expectCode(ran);
    expect(ran.folder.lines('finished').sort()).toEqual(['1', '2']);
  });

  test.each([
    ["all the worker's processes", 'signalAll USR1'],
    ["only the worker's first process", 'kill -USR1 $(<workers)'],
  ])('USR1 that Slurm sends to %s reaches each step once, and leaves it in doubt', async (_, send) => {
    const counter = `exec 8<> <(:); trap 'echo $1 >>got' USR1; echo up >>up; until [[ -e go ]]; do read -t 0.05 -u 8; done; exit 0`;
    const ran = await inFakeJob(
      `${SIGNAL_ALL}; run() { costep run --resume --each i=1..2 bash counter {i}; }
       run & await has-lines 2 up; ${send}; await has-lines 2 got; sleep 0.5; touch go; wait; run`,
      { counter },
    );
    expect(ran.folder.lines('got').sort()).toEqual(['1', '2']);
    expect(ran.folder.lines('up')).toHaveLength(4);
  });

  test('a step that saves its work before its worker has reported the signal is in doubt too', async () => {
    const ran = await inFakeJob(
      `costep run --each i=1..2 bash -c 'echo $$ >>pids; exec saver {i}' & await has-lines 2 started
       ${WATCHER}; kill -STOP $watcher; kill -USR1 $watcher $(<pids); ${ALL_GONE}; sleep 0.5; kill -CONT $watcher; wait; ${REPORT}`,
    );
    expect(Object.values(resultsOf(ran))).toMatchObject([{ doubtful: true }, { doubtful: true }]);
  });
});

describe('a lost worker', () => {
  test('a step that is killed along with a part of its worker has not failed', async () => {
    const ran = await inFakeJob(
      `costep run --each i=1..2 bash -c 'echo $$ $PPID >pids{i}; exec saver {i}' & await has-lines 2 started
       read -r step _ <pids1; read -r _ lane <pids2; kill -9 $lane $step; await has-lines 3 started; touch go; wait $!`,
    );
    expectCode(ran);
    expect(ran.folder.lines('finished')).toContain('1');
  });

  test.each([
    ['is killed', 'kill -9 $(<workers)'],
    ['gets SIGTERM with its steps, which exit 0', 'signalAll TERM'],
    ['loses a lane', 'kill -9 $(ps -o ppid= -p $(head -1 pids))'],
  ])('when it %s, its steps run again and use no retry', async (_, kill) => {
    const ran = await inFakeJob(
      `${SIGNAL_ALL}; costep run --each i=1..2 bash -c 'echo $$ >>pids; exec saver {i}' & await has-lines 2 started
       ${kill}; await has-lines 4 started; touch go; wait $! && ${REPORT} && ${ALL_GONE}`,
    );
    expectCode(ran);
    expect(ran.folder.lines('finished').sort()).toEqual(['1', '2']);
    expect(Object.values<{ attempts }>(resultsOf(ran)).map(({ attempts }) => attempts)).toEqual([2, 2]);
  });

  test('a step that kills its worker each time ends up alone, and fails', async () => {
    const ran = await inFakeJob(
      `costep run -J killer bash -c 'echo try >>tries; kill -9 $PPID' --and -J calm await has-lines 3 tries`,
    );
    expect(ran.err).toContain('1 succeeded and 1 failed');
    expect(ran.err).toContain('though nothing else ran in it');
  });

  test('kill -9 of costep leaves no step running', async () => {
    const ran = await inFakeJob(
      `costep run --each i=1..2 bash -c 'setsid sleep 100 & echo $! $$ >>pids; wait' &
       await has-lines 2 pids; cat workers >>pids; kill -9 $!; ${ALL_GONE}`,
    );
    expectCode(ran);
  });
});

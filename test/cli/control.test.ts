import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';

/** Says that it is up, then runs until there is a file named go. */
const HOLD = {
  hold: '#!/bin/bash\necho "$COSTEP_STEP" >>up; echo "$COSTEP_STEP is up"; await test -e go; echo bye\n',
};

const STEPS = `defaults: { overcommit: true, retries: 2 }
steps:
  - { name: "t{i}", each: { i: 1..4 }, command: ./hold }
  - { name: sum, after: t1, command: touch summed }`;

test('cancel ends a running step and unqueues a waiting one, for good', async () => {
  const ran = await sh(
    `run() { costep run -f steps.yaml --max-parallel 2 --resume "$@" >/dev/null; echo "run $?"; sort up | xargs; : >up; }
     run & await has-lines 2 up; costep cancel t1 't[4]'; costep cancel t1; touch go; wait
     run; ls summed; run --rerun t1; ls summed`,
    { ...HOLD, 'steps.yaml': STEPS },
  );
  expect(ran.out.split('\n'), ran.err).toEqual([
    ...['Cancelled: t1 and t4', 'Cancelled: t1'],
    ...['run 143', 't1 t2 t3', 'run 143', ''],
    ...['run 0', 't1', 'summed', ''],
  ]);
});

test('cancel returns only once the ranks are gone, and they do not count as done', async () => {
  const ran = await sh(
    `costep run -O --json -J slow bash -c 'trap "sleep 1; touch tidied; exit 0" TERM; touch up; await false & wait' --and -O true >verdict &
     await test -e up; costep cancel slow; ls tidied; wait $!; echo $?; costep report --json >report`,
  );
  expect(ran.out).toBe('Cancelled: slow\ntidied\n0\n');
  expect(ran.folder.json('report').steps[0]).toMatchObject({ name: 'slow', state: 'stopped' });
});

test('a step that is left out is neither cancelled nor waited for', async () => {
  const ran = await sh(
    `costep run -O --only a -J a ./hold --and -J b true >/dev/null & await test -s up
     costep cancel b; costep logs -f b; echo $?; touch go; wait`,
    HOLD,
  );
  expect([ran.out, ran.err]).toEqual([
    'Already left out of the run: b\n1\n',
    expect.stringContaining('b did not run: it is left out'),
  ]);
});

test('a name that matches nothing, or steps of two runs, cancels nothing', async () => {
  const ran = await sh(
    `costep cancel a; echo $?
     for folder in one two; do mkdir $folder; (cd $folder; costep run -O -J train ../hold >out; echo $? >code) & done
     await test -s one/up -a -s two/up
     costep cancel; echo $?; costep cancel train; echo $?; cd one; costep cancel train trian; echo $?
     costep cancel train; cd ..; touch two/go; wait; cat */out`,
    HOLD,
  );
  expect(ran.out).toBe('125\n125\n125\n125\nCancelled: train\ntrain is up\ntrain is up\nbye\n');
  expect(ran.err).toMatch(
    /no run of yours.*no step to cancel.*several runs.*--run \S+\/(one|two)\/\.costep.*Did you mean train\?/s,
  );
});

test('cancel says so when the run dies before it obeys', async () => {
  const ran = await sh(
    `costep run --run-dir record -J a ./hold >/dev/null & run=$!; await test -s up; kill -STOP $run
     costep cancel a --run record & await sh -c 'ls record/cancel-*'; kill -9 $run; wait $!; echo $?; touch go; ls record`,
    HOLD,
  );
  expect(ran.out).toMatch(/^1\n/);
  expect(ran.out).not.toContain('cancel-');
  expect(ran.err).toContain('the run ended before it had cancelled a');
});

test('logs -f waits for a step, follows it through a retry, and ends with it', async () => {
  const ran = await sh(
    `costep run --max-parallel 1 ./hold --and -J b -o '50%% %x.out' --retries 1 \
       bash -c 'echo start; await test -e more; echo end; mkdir again 2>&- && exit 3; true' >/dev/null &
     await test -s up; costep logs b; echo $?; costep logs -f b >followed 2>said & await test -s said
     touch go; await test -s followed; cat followed; touch more; wait $!; echo $?; cat followed said; wait`,
    HOLD,
  );
  expect(ran.out).toBe('1\nstart\n0\nstart\nend\nstart\nend\ncostep: b has not started; waiting\n');
});

test("logs shows each rank's file, the last lines of a step without one, and a skipped step's earlier output", async () => {
  const ran = await sh(
    `for i in 1 2; do costep run --resume -O -n2 -J ranks -o 'r%t' printenv COSTEP_RANK --and -O -J bare sh -c 'seq 1000; false' &>/dev/null; done
     costep logs ranks | sed "s|$PWD/||"; costep logs -f bare | tail -2; rm r?; costep logs ranks >/dev/null; costep logs rank; echo $?`,
  );
  expect(ran.out).toBe('==> r0 <==\n0\n\n==> r1 <==\n1\n999\n1000\n125\n');
  expect(ran.err).toMatch(/last lines of bare.*r1 cannot be found.*Did you mean ranks\?/s);
});

test("status shows failed steps, and a running step's GPUs and process", async () => {
  const ran = await sh(
    `export CUDA_VISIBLE_DEVICES=4,5,6
     costep run -O -J bad sh -c 'exit 3' --and -O -J long --gpus-per-task=2 sh -c 'echo $$ >pid; exec ./hold' \
       --and -O -J wide --gpus-per-task=3 true &>/dev/null &
     await bash -c 'costep status --json | grep "pid.:[0-9].*cause.:{.*failed.:.{"'; costep status --json >json; costep status; touch go; wait`,
    HOLD,
  );
  const pid = Number(ran.folder.read('pid'));
  expect(ran.out).toMatch(
    new RegExp(`PID .*\\nlong +${pid} +1 +4,5 .*1 step failed:\\n  bad: .*code 3`, 's'),
  );
  expect(ran.folder.json('json')).toMatchObject({
    running: [{ name: 'long', pid, gpus: [{ index: '4' }, { index: '5' }] }],
    waiting: [{ name: 'wide', cause: { kind: 'room' } }],
    failed: [{ name: 'bad', state: 'failed', code: 3, cause: { kind: 'exited' } }],
  });
});

test('logs takes a glob, and names the steps that have nothing to show in one line', async () => {
  const ran = await sh(
    `costep run --max-parallel 2 -O -J sim --each i=1..4 -o '%x.out' ./hold {i} 2>/dev/null & await test -s sim-1.out -a -s sim-2.out
     costep logs 'sim-*' | sed "s|$PWD/||"; costep logs -f 'sim-[34]' >followed 2>said & await test -s said
     touch go; wait; grep -c '^bye' followed; costep logs 'none-*'; echo $?`,
    HOLD,
  );
  expect(ran.out).toBe('==> sim-1.out <==\nsim-1 is up\n\n==> sim-2.out <==\nsim-2 is up\n2\n125\n');
  expect(ran.err).toMatch(/^costep: sim-3 and sim-4 have not started\n.*no step is named "none-\*"/);
});

test("status shows this folder's campaign below the machine's steps, and alone with --run", async () => {
  const ran = await sh(
    `costep run -O --each i=1..3 -J sim sh -c 'exit $(({i} == 2))' &>/dev/null; costep status --json >json; costep status
     here=$PWD; cd /; costep status --run $here | head -1 | cut -d: -f2; costep status --run /usr; echo $?`,
  );
  expect(ran.out).toMatch(
    /^This machine: no step.*\nCampaign in .*\nsim +\[#+x+\] +2\/3 +1 .*\n {2}sim-2: .*code 1.*\n 2 of 3 steps done, 1 failed\.\n125\n$/s,
  );
  expect(ran.folder.json('json')).toMatchObject({
    running: [],
    campaign: { total: 3, done: 2, steps: [{ name: 'sim', failed: 1 }], secondsLeft: null },
  });
});

test('a finished run in another folder is read only for a step that it has', async () => {
  const ran = await sh(
    `mkdir old; (cd old; costep run -J past -o out echo then); echo 'no entry' >>$(echo old/.costep/local/*/journal.jsonl)
     costep run -J now -o out ./hold & await test -s out
     { costep status; costep logs now; costep logs other; costep cancel other; costep cancel now; } 2>&1 | grep -c damaged
     wait; costep logs past`,
    HOLD,
  );
  expect([ran.out, ran.err]).toEqual(['0\nthen\n', expect.stringContaining('damaged')]);
});

test('cancel and logs reach a shared step in whichever run has it, or before any has', async () => {
  const ran = await sh(
    `run() { costep run --resume -O --max-parallel 1 -J s --each i=1..4 -o '%x.out' ./hold {i} 2>>said; echo "run $?"; }
     run & await has-lines 1 up; run & await has-lines 2 up; await test -s s-2.out
     costep status | head -1; first=$(ls -d .costep/local/* | head -1)
     costep logs s-2 --run $first; costep cancel s-4 s-2 --run $first; touch go; wait; sort up | xargs; costep logs -f s-3`,
    HOLD,
  );
  expect(ran.out.split('\n'), ran.err + ran.folder.read('said')).toEqual([
    'This machine: 2 running, 2 waiting, 0 ended.',
    ...['s-2 is up', 'Cancelled: s-4 and s-2', 'run 0', 'run 0', 's-1 s-2 s-3', 's-3 is up', 'bye', ''],
  ]);
});

test('after submit -M, status asks that cluster, and never shows the job that has the same ID here', async () => {
  const ran = await sh(
    `PATH=$PWD/fake:$PATH; unset COSTEP_LOCAL; costep submit -M other -- true &>said; costep status 12; costep status`,
    {
      'fake/sbatch': '#!/bin/bash\necho "${@: -1}" >script; echo "12;other"',
      'fake/srun': '#!/bin/bash',
      'fake/scontrol': '#!/bin/bash\n[[ $* == *job* ]] && echo "JobId=12 JobName=mine JobState=RUNNING"',
      'fake/squeue': `#!/bin/bash
        [[ $* == *other* ]] || exec echo '12|12|12|RUNNING|1:00|n1|None|/\t/other.sh'
        [[ ! -e script ]] || echo "12_1|12|12|PENDING|1:00||Priority|$PWD\t$(<script)"`,
    },
  );
  const rest = 'on other: no run has begun; 1 step to do.\n1 job is pending (Priority): 12_1.\n';
  expect(ran.out, ran.folder.read('said')).toBe(`Array 12 ${rest}Campaign in ${ran.folder.path} ${rest}`);
});

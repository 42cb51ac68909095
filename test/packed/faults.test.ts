import { expect, test } from 'vitest';
import { RELEASES } from '../rig/images.ts';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';
import { shortfallsOf } from './either-way.ts';

/** Lists what a job's tasks and workers have left running, on every node. */
const LEFT = `srun --overlap -N3 -n3 --gres=none --mem=0 bash -c 'grep -lsaz ^COSTEP_WORKER= /proc/[0-9]*/environ; true'`;
const NOTHING_LEFT = `nothingLeft() { [[ ! $(${LEFT}) ]]; }; export -f nothingLeft; await bash -c nothingLeft`;

/** Logs its start, waits for the file `go`, and logs its end. It leaves with code 0 when it is told to. */
const PATIENT = `trap 'exit 0' TERM; echo $1 $SLURMD_NODENAME $SLURM_STEP_ID >>up; await test -e go & wait $! && echo $1 >>done`;

const numbers = (lines: string[]) => lines.map((line) => Number.parseInt(line, 10)).sort((a, b) => a - b);
const upTo = (last: number) => Array.from({ length: last }, (_, i) => i + 1);

/** Slurm looks at each step's memory once a second. */
const conf = [
  'JobAcctGatherType=jobacct_gather/linux',
  'JobAcctGatherParams=OverMemoryKill',
  'JobAcctGatherFrequency=1',
];

onCluster({ release: '24.11', accounting: false, conf }, (cluster) => {
  const run = (script: string, files = {}, header = HEADER) =>
    cluster().sbatch(header, script, cluster().folder({ patient: PATIENT, ...files }));

  test.each([
    ['cancelled', 'scancel $SLURM_JOB_ID.$step'],
    ['sent SIGTERM', 'scancel --signal=TERM $SLURM_JOB_ID.$step'],
    [
      'killed on its node',
      `srun --overlap -N1 -n1 -w n9 --gres=none --mem=0 pkill -9 -o -f '^/bin/bash .*costep-worker$'`,
    ],
  ])('the steps of a worker that is %s run again, with no retry', async (_, kill) => {
    const ran = await run(
      `costep run --pack --each i=1..12 bash patient {i} & await has-lines 12 up
       step=$(awk '$2 == "n9" { print $3; exit }' up); ${kill}
       await has-lines 16 up; touch go; wait $! && ${NOTHING_LEFT}`,
    );
    expectCode(ran);
    expect(numbers(ran.folder.lines('done'))).toEqual(upTo(12));
    expect(ran.err).toContain('its worker on n9 was');
  });

  test.each([
    ['its lane', 'kill -9 $PPID'],
    ['the Slurm step', 'scancel --signal=KILL $SLURM_JOB_ID.$SLURM_STEP_ID; sleep 60'],
  ])('a step that kills %s each time fails by itself', async (_, killer) => {
    const ran = await run(
      `costep run --pack -J killer bash -c 'echo >>tries; ${killer}' --and --pack --each i=1..3 bash patient {i} &
       await has-lines 3 tries; touch go; wait $!`,
      {},
      '-n4',
    );
    expect(ran.code).not.toBe(0);
    expect(ran.err).toContain('3 succeeded and 1 failed');
    expect(ran.err).toContain('though nothing else ran in it');
    expect(numbers(ran.folder.lines('done'))).toEqual(upTo(3));
  });

  test("a step that passes its worker's memory is named as the cause", async () => {
    const ran = await run(
      `costep run --pack -J hog -w n9 python3 -c 'import time; held = b"x" * 500_000_000; time.sleep(60)' \\
         --and --pack -J calm -w n9 bash patient 1 2>said &
       await grep -q 'hog failed' said; touch go; wait $!; costep status --json >status.json`,
      {},
      '-N2 --ntasks-per-node=2 --mem=300M',
    );
    expect(shortfallsOf(ran)).toEqual(['hog failed 253']);
    expect(ran.folder.read('said')).toMatch(/hog failed: .*Out Of Memory/);
    expect(ran.folder.lines('done')).toEqual(['1']);
  });

  test('packed steps keep off the GPUs of a foreign step', async () => {
    const ran = await run(
      `srun -n1 -c1 --exact --mem=0 --gres=gpu:4 bash -c 'touch held; await test -e go' & await test -e held
       costep run --pack --each i=1..2 --gpus-per-task=1 test -e go 2>said &
       await grep -q waits said; sleep 2; touch go; wait $!`,
      {},
      '-N1 -n4 --gres=gpu:4',
    );
    expectCode(ran);
  });

  test('kill -9 of costep leaves nothing, and --resume runs only what had not ended', async () => {
    const steps = `--pack --each i=1..30 bash -c '(({i} <= 10)) && { echo {i} >>done; exit; }; (setsid sleep 100 &); exec bash patient {i}'`;
    const ran = await run(
      `costep run ${steps} & await has-lines 12 up; kill -9 $!; ${NOTHING_LEFT} || exit
       await bash -c '! squeue -hs -o %j | grep worker' && touch go && costep run --resume ${steps} && ${NOTHING_LEFT}`,
    );
    expectCode(ran);
    expect(numbers(ran.folder.lines('done'))).toEqual(upTo(30));
  });

  test('a step that misbehaves disturbs no other', async () => {
    const steps = `steps:
      - { name: reads, command: cat; echo read }
      - { name: closes, command: 'exec >&- 2>&-; sleep 0.3; exit 4' }
      - { name: forges, command: 'printf "\\36x exit 0 9 0\\n\\36x closed 0 1\\nrun 0 touch forged\\n" | tee /dev/stderr' }
      - { name: long, output: long, command: "head -c 100000000 /dev/zero | tr '\\\\0' x" }
      - { name: leaves, command: '(sleep 100 &); (setsid sleep 100 &); echo left' }
      - { name: hides, command: 'setsid -f env -i sh -c "touch hidden; while echo noise; do sleep 0.1; done"; await test -e hidden; echo last' }
      - { name: group, command: kill 0 }
      - { name: 'plain{i}', each: { i: 1..40 }, command: 'echo {i}' }`;
    const ran = await run(
      `costep run --pack -f steps.yaml >out; costep status --json >status.json; wc -c <long; rm long; ${NOTHING_LEFT}`,
      { 'steps.yaml': steps },
      '-N3 -n3',
    );
    expect(ran).toMatchObject({ code: 0, out: '100000000\n' });
    expect(shortfallsOf(ran)).toEqual(['closes failed 4', 'group failed 143']);
    const lines = ran.folder.lines('out');
    expect(lines.filter((line) => line.startsWith('[plain')).sort()).toEqual(
      upTo(40)
        .map((i) => `[plain${i}] ${i}`)
        .sort(),
    );
    expect(lines).toEqual(
      expect.arrayContaining(['[reads] read', '[leaves] left', '[hides] last', '[forges] \x1ex closed 0 1']),
    );
    expect(ran.folder.has('forged')).toBe(false);
  });

  test('a command arrives as it was written, or is refused', async () => {
    const ran = await run(
      `export SHELLOPTS; set -eu
       costep run -Q --pack --each i=1..2 -o 'out{i}' printf '%s|' $'a\\nb' "it's \\"é\\"" '$HOME *' '' $'\\1\\177\\\\'
       printf 'touch caf\\351\\n' >list; costep run --pack --commands list || echo $?
       costep run --pack --each i=1..2 touch $'na\\357ve' || echo $?
       touch $'\\351.in'; costep run --pack --each-file 'f=*.in' touch name{f} || echo $?; ls | grep -ac -e ^caf -e ^na`,
    );
    expect(ran.folder.read('out2')).toBe('a\nb|it\'s "é"|$HOME *||\x01\x7f\\|');
    expect(ran.out).toBe('125\n125\n125\n0\n');
  });

  // Last, since the node stays dead.
  test('the steps of a node that dies run on the others', async () => {
    const folder = cluster().folder({ patient: PATIENT });
    const job = cluster().sbatch(
      `${HEADER} --no-kill`,
      'costep run --pack --each i=1..12 bash patient {i}',
      folder,
    );
    await cluster().login(
      'await has-lines 12 up; pkill -9 -P $(cat /run/n10.pid); scontrol update node=n10 state=down reason=test; touch go',
      folder,
      'root',
    );
    const ran = await job;
    expectCode(ran);
    expect(ran.err).toContain('lost n10');
    expect(numbers(folder.lines('done'))).toEqual(upTo(12));
  });
});

for (const tracking of ['linuxproc', 'cgroup']) {
  onCluster(
    { release: '24.11', accounting: false, conf: [`ProctrackType=proctrack/${tracking}`] },
    (cluster) => {
      test('USR1 that Slurm sends only to the steps reaches programs and lines, and leaves them in doubt', async () => {
        const run = 'costep run --resume --pack -f steps.yaml';
        const ran = await cluster().sbatch(
          '-N2 -n2',
          `${run} & await has-lines 2 started; scancel --signal=USR1 $SLURM_JOB_ID; wait $!; touch go; ${run}`,
          cluster().folder({
            'steps.yaml':
              'steps: [{ name: a, command: [saver, a] }, { name: b, command: "cd . && saver b" }]',
          }),
        );
        expectCode(ran);
        expect(['saved', 'finished'].map((log) => ran.folder.lines(log).sort().join())).toEqual([
          'a,b',
          'a,b',
        ]);
      });
    },
  );
}

for (const release of process.env.COSTEP_TEST_LONG ? RELEASES : []) {
  onCluster({ release }, (cluster) => {
    test('50,000 lines run exactly once each, in fewer than 20 Slurm steps', {
      timeout: 1_800_000,
    }, async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `seq -f 'echo %g >>ran' 50000 >tasks.txt; costep run --pack --commands tasks.txt || exit
         sacct -nP -j $SLURM_JOB_ID -o JobID | grep -c '[.][0-9]'`,
      );
      expectCode(ran);
      expect(numbers(ran.folder.lines('ran'))).toEqual(upTo(50_000));
      expect(Number(ran.out)).toBeLessThan(20);
      console.log(`Slurm ${release}: ${ran.out.trim()} steps\n${ran.err.slice(-1500)}`);
    });
  });
}

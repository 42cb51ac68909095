import { expect, test } from 'vitest';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

const STEPS = `steps:
  - name: s{i}
    each: { i: 1..6 }
    command: echo {i} >>ran.log; [ {i} -lt 5 ] || [ -e mended ]
`;

onCluster({ release: '24.11', conf: ['MaxStepCount=12'] }, (cluster) => {
  test('--resume finishes a campaign in a new job on other nodes', async () => {
    const folder = cluster().folder({ 'steps.yaml': STEPS });
    expectCode(await cluster().sbatch('-w n8 -n4', 'costep run -f steps.yaml', folder), 1);
    expectCode(
      await cluster().sbatch('-w n10 -n2', 'touch mended; costep run -f steps.yaml --resume', folder),
    );
    expect(folder.lines('ran.log').sort().join('')).toBe('12345566');
  });

  test('a passing refusal by Slurm uses up no retry, and a final one is not retried', async () => {
    const srun = `#!/bin/bash\necho >>tries; (($(wc -l <tries) > 2)) && exec /usr/bin/srun "$@"
      echo "srun: error: Unable to create step for job 1: $REASON" >&2; exit 1`;
    const ran = await cluster().sbatch(
      '-n1',
      `PATH=$PWD/bin:$PATH; REASON='Requested nodes are busy' costep run echo ran; rm tries
       REASON='Invalid generic resource (gres) specification' costep run --retries 3 echo ran; echo $? $(wc -l <tries)`,
      cluster().folder({ 'bin/srun': srun }),
    );
    expect(ran.out).toBe('ran\n125 1\n');
    expect(ran.err).toContain('waits for Slurm, which says "Requested nodes are busy"');
  });

  test('a run that would pass MaxStepCount is warned of first', async () => {
    const ran = await cluster().sbatch('-n4', 'costep run --each i=1..14 true');
    expect(ran.err.indexOf("Slurm's MaxStepCount is 12")).toBeLessThan(ran.err.indexOf('failed'));
    expect(ran.err).toContain('12 succeeded and 2 failed');
    expect(ran.err).toContain('Step limit reached');
  });

  test('as the time limit nears, costep says what is unfinished and how to resume', async () => {
    const ran = await cluster().sbatch(
      '-n2 -t1',
      `costep run -J quick true --and -J slow tidy 2>said & await grep 'time limit' said; kill $!; wait; cat said`,
    );
    expect(ran.out).toMatch(/reaches its time limit in \d+s, with 1 step unfinished: slow/);
    expect(ran.out).toContain('the same command with --resume');
  });

  test('a node that dies fails only its own steps, and gets no more', async () => {
    const folder = cluster().folder();
    const job = cluster().sbatch(
      `${HEADER} --no-kill`,
      `costep run --report report.json --each i=1..6 -n4 bash -c 'echo >>up.log; await test -e go; [[ {i} -le 3 ]] || await grep lost job.err; meet 0'`,
      folder,
    );
    await cluster().login(
      'await has-lines 12 up.log; pkill -9 -P $(cat /run/n10.pid); scontrol update node=n10 state=down reason=test; touch go',
      folder,
      'root',
    );
    const ran = await job;
    expect(ran.code).not.toBe(0);
    expect(ran.err).toContain('lost n10');
    expect(ran.err).toContain('5 succeeded and 1 failed');
    expect(new Set(ranksOf(ran).map(({ host }) => host))).toEqual(new Set(['n8', 'n9']));
  });
});

onCluster({ release: '22.05', accounting: false }, (cluster) => {
  test('with no accounting, costep says so and labels its own times', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `costep run --verify=strict meet 2 --and meet 2; echo $?
      costep run --verify=strict --no-witness true --and true; echo $?; costep doctor`,
    );
    expect(ran.err).toContain("These are costep's own times: this cluster keeps no accounting");
    expect(ran.out).toMatch(/^0\n123\n/);
    expect(ran.out).toMatch(/warning +accounting: this cluster keeps no accounting/);
  });

  test('a full disk stops further starts, and --resume loses no finished step', async () => {
    const folder = cluster().folder();
    const steps = `--local --run-dir small/run --max-parallel 1 --each i=1..40 bash -c 'echo {i} >>ran.log; [[ {i} == 3 && ! -e mended ]] && cat /dev/zero >>small/fill; true'`;
    const ran = await cluster().login(
      `mkdir small; mount -t tmpfs -o size=1m small small; costep run ${steps}; echo $? $(wc -l <ran.log)
       rm small/fill; touch mended; costep run --resume ${steps}; echo $?; umount small`,
      folder,
      'root',
    );
    expect(ran.out).toMatch(/^74 [3-9]\n0\n$/);
    expect(ran.err).toContain('no space left on device');
    expect(folder.lines('ran.log').map(Number)).toEqual(Array.from({ length: 40 }, (_, i) => i + 1));
  });
});

// A requeued job waits until its old credential has expired, by default for two minutes.
onCluster({ release: '24.11', conf: ['AuthInfo=cred_expire=10'] }, (cluster) => {
  test('--resume goes on in a requeued job', async () => {
    const script = `#!/bin/bash\n[[ $SLURM_RESTART_COUNT ]] && touch mended\ncostep run -f steps.yaml --resume && touch finished || { touch failed; sleep 100; }`;
    const ran = await cluster().login(
      `job=$(sbatch --parsable -n2 --requeue job.sh); await test -e failed; scontrol requeue $job
       await test -e finished; await bash -c '[[ ! $(squeue -h) ]]'; costep verify $job --json`,
      cluster().folder({ 'steps.yaml': STEPS, 'job.sh': script }),
    );
    expect(ran.folder.lines('ran.log').sort().join('')).toBe('12345566');
    expect(JSON.parse(ran.out).jobs.map(({ steps }) => steps.length)).toEqual([6, 2]);
  });
});

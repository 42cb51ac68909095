import { describe, expect, test } from 'vitest';
import { expectCode, expectNoGpuHeldTwice, peakOf, ranksOf } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';
import { stepsEitherWay } from './either-way.ts';

const STEP_NAMES = 'sacct -nP -j $SLURM_JOB_ID -o JobName | grep -v -e job.sh -e batch';

/** Packed steps of two runs, with wide steps among them. */
function mixing(cluster) {
  test('packed and wide steps take turns, in one run and in two', async () => {
    const steps = `steps:
      - { name: 't{i}', each: { i: 1..30 }, command: meet 0 }
      - { name: wide, ntasks: 12, after: [t1], command: meet 12 wide.log }
      - { name: 'u{i}', each: { i: 1..12 }, after: [wide], command: meet 12 late.log }`;
    const ran = await cluster().sbatch(
      HEADER,
      `export MEET_STAY=0.1; costep run --pack -f steps.yaml || exit
       costep run --pack --each i=1..2000 bash -c 'echo >>up; [[ -e other.log ]] || sleep 0.3' & await has-lines 12 up
       costep run -n12 meet 12 other.log && ! has-lines 2000 up; code=$?; kill $!; wait; exit $code`,
      cluster().folder({ 'steps.yaml': steps }),
    );
    expectCode(ran);
    expect(ran.err).toContain('wide (several ranks) cannot be packed, and runs as a Slurm step');
    const ranks = ['ranks.log', 'wide.log', 'late.log', 'other.log'].flatMap((log) => ranksOf(ran, log));
    expect(ranks.map(({ gpus }) => gpus.length)).toEqual(Array(66).fill(1));
    expectNoGpuHeldTwice(ranks);
  });
}

onCluster({ release: '24.11', confine: true }, (cluster) => {
  describe('unpacked', () => stepsEitherWay(cluster, false));
  describe('packed', () => stepsEitherWay(cluster, true));
  mixing(cluster);

  test('many steps make one Slurm step a node, a small record, and a verdict that says so', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `seq -f 'echo %g >>ran' 600 | costep run --pack --commands - --verify=strict --run-dir run || exit
       ${STEP_NAMES} >names; find run -type f | wc -l; wc -c <run/journal.jsonl
       costep verify --run run --json >verdict.json; costep report run --csv >report.csv`,
    );
    expectCode(ran);
    const [files, bytes] = ran.out.split('\n').map(Number);
    expect(files).toBeLessThanOrEqual(5);
    expect(bytes / 600).toBeLessThan(600);
    expect(new Set(ran.folder.lines('ran')).size).toBe(600);
    expect(ran.folder.lines('names')).toEqual(Array(3).fill(expect.stringMatching(/^costep-worker~/)));
    expect(ran.err.replace(/\s+/g, ' ')).toContain(
      "workers' own clocks; 3 workers were checked against sacct",
    );
    expect(ran.folder.json('verdict.json')).toMatchObject({ planHeld: true, jobs: [{ clock: 'workers' }] });
    expect(ran.folder.lines('report.csv').filter((row) => row.includes(',succeeded,'))).toHaveLength(600);
  });

  test('streamed lines start as they come, and an idle worker leaves', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `hasWorker() { squeue -hs -j $SLURM_JOB_ID -o %j | grep -q costep-worker; }; export -f hasWorker
       { echo touch one; await test -e one && await bash -c '! hasWorker' && echo touch two; } |
         costep run --pack --commands - --stream && test -e two`,
    );
    expectCode(ran);
  });

  test('what cannot be packed says so, and a file that workers would share is refused', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `export COSTEP_PACK=1; costep run -J a --label echo a --and -J b echo b
       echo typed | costep run -n1 cat
       costep run --each i=1..2 -o out.%J touch ran; echo $?; costep run --each i=1..2 -J 's{i}' -o %x.%s true; ls s[12].*`,
    );
    expect(ran.err).toContain('a (--label) cannot be packed');
    expect(ran.err).toContain('cat (standard input) cannot be packed');
    expect(ran.err).toContain('would write the same file "out.%J"');
    expect(ran.out).toMatch(/\ntyped\n125\ns1\.(\d+)\ns2\.\1\n$/);
    expect(ran.folder.has('ran')).toBe(false);
  });

  test("a worker on costep's own node ends as any step does", async () => {
    const ran = await cluster().sbatch(
      '-n2',
      `mkdir bin; printf '#!/bin/bash\\n/usr/bin/srun "$@"; echo $? >>codes\\n' >bin/srun; chmod +x bin/srun
       PATH=$PWD/bin:$PATH costep run --pack --each i=1..2 true; cat codes`,
    );
    expect(ran.out).toBe('0\n');
  });

  test('steps share GPUs by --gpu-mem', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n8 --gres=gpu:2',
      'export FAKE_GPUS=$PWD PATH=/opt/costep/test/programs/gpus:$PATH; MEET_STAY=0.3 costep run --pack --each i=1..8 --gpu-mem 10G meet 4',
      cluster().folder({ gpus: '24000 24000\n'.repeat(4) }),
    );
    expectCode(ran);
    const onGpu = (gpu) => ranksOf(ran).filter(({ gpus }) => String(gpus) === gpu);
    expect(['0', '1'].map((gpu) => peakOf(onGpu(gpu)))).toEqual([2, 2]);
  });
});

onCluster({ release: '20.11', confine: true, oldBash: true, accounting: false }, (cluster) => {
  describe('packed, with bash 4.4', () => stepsEitherWay(cluster, true));
  mixing(cluster);

  test('output may start with any byte', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `costep run -Q --pack --each b=0..255 -o 'b{b}' bash -c 'printf "\\\\$(printf %o {b})x"' && cat b{0..255} | od -An -v -tu1`,
    );
    const bytes = ran.out.trim().split(/\s+/).map(Number);
    expect(bytes).toEqual(Array.from({ length: 256 }, (_, byte) => [byte, 120]).flat());
  });
});

onCluster({ release: '22.05', affinity: true, accounting: false }, (cluster) => {
  test('each packed step is pinned to its own cores', async () => {
    const ran = await cluster().sbatch(
      '-N2 -n4',
      'costep run --pack --verify=strict --each i=1..4 meet 4 --and --pack -c2 -J two meet 0 two.log',
    );
    expectCode(ran);
    expect(
      ranksOf(ran)
        .map(({ host, cpus }) => `${host}:${cpus}`)
        .sort(),
    ).toEqual(['n8:0', 'n8:1', 'n9:0', 'n9:1']);
    expect(ranksOf(ran, 'two.log')).toMatchObject([{ cpus: '0-1' }]);
  });

  test('every GPU of a lopsided job is used', async () => {
    const ran = await cluster().sbatch(
      '-N2 -n4 --gpus=6',
      'costep run --pack -O --each i=1..6 --gpus-per-task=1 meet 6',
    );
    expectCode(ran);
    expectNoGpuHeldTwice(ranksOf(ran));
  });
});

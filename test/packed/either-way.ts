import { createHash, randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { expectCode, expectNoGpuHeldTwice, peakOf, ranksOf } from '../rig/ranks.ts';
import { HEADER } from '../rig/slurm.ts';

/** The steps that went wrong, as a script saved them from `costep status --json`. */
export function shortfallsOf(ran): string[] {
  const { failed } = ran.folder.json('status.json');
  return failed.map(({ name, state, code }) => `${name} ${state} ${code}`).sort();
}

/** What is true of a one-rank step whether or not it is packed. */
export function stepsEitherWay(cluster, pack: boolean) {
  const run = (script: string, files = {}) =>
    cluster().sbatch(HEADER, `export COSTEP_PACK=${pack}\n${script}`, cluster().folder(files));

  test('CPUs, GPUs and memory are never held twice', async () => {
    const ran = await run(
      `export MEET_STAY=0.2
       costep run --verify=strict --each i=1..24 --gpus-per-task=1 meet 12 gpus.log &&
       costep run --each i=1..9 -c2 --gpus-per-task=2 meet 6 two.log &&
       costep run --each i=1..6 --mem=5G meet 3 memory.log`,
    );
    expectCode(ran);
    const [gpus, two, memory] = ['gpus.log', 'two.log', 'memory.log'].map((log) => ranksOf(ran, log));
    expect([gpus, two, memory].map(peakOf)).toEqual([12, 6, 3]);
    expect([gpus, two].map((ranks) => new Set(ranks.map((rank) => rank.gpus.length)))).toEqual([
      new Set([1]),
      new Set([2]),
    ]);
    expectNoGpuHeldTwice([...gpus, ...two]);
  });

  test('exit codes, signals, time limits, stalls, retries and dependencies', async () => {
    const steps = `steps:
      - { name: three, command: echo last words >&2; exit 3 }
      - { name: segv, command: kill -SEGV $$ }
      - { name: late, time: 1s, command: sleep 100 }
      - { name: idle, stall: 1s, on-stall: kill, command: sleep 100 }
      - { name: flaky, retries: 2, command: 'echo >>tries; has-lines 3 tries' }
      - { name: next, after: [flaky], command: has-lines 3 tries }
      - { name: never, after: [three], command: touch never }`;
    const ran = await run(
      `costep run -f steps.yaml; costep status --json >status.json
       costep run -f steps.yaml --resume --only three --only next`,
      { 'steps.yaml': steps },
    );
    expect(ran.err).toContain('2 succeeded, 2 failed, 1 timed out, 1 stalled and 1 skipped');
    expect(ran.err.match(/three failed after/g)).toHaveLength(2);
    expect(ran.err.match(/next started/g)).toHaveLength(1);
    expect(shortfallsOf(ran)).toEqual([
      'idle stalled 124',
      'late timed-out 124',
      'segv failed 139',
      'three failed 3',
    ]);
    expect(ran.folder.has('never')).toBe(false);
    expect(ran.err).toContain('last words');
    expect(ran.folder.read('tries')).toBe('\n\n\n');
  });

  test('output comes in whole lines under its name, and files get every byte', async () => {
    const bytes = randomBytes(3_000_000);
    const ran = await run(
      `costep run -Q --verify=off --each i=1..6 -J 's{i}' bash -c 'seq -f "{i} %g" 5000; printf "{i} e" >&2' >out 2>err &&
       costep run -Q -J a -o %x.bin cat bytes --and -J b -o 'sub/%x-%N-%t.bin' -w n9 cat bytes &&
       md5sum a.bin sub/b-n9-0.bin`,
      { bytes },
    );
    expectCode(ran);
    const lines = ran.folder.lines('out');
    expect(lines.filter((line) => /^\[s(\d)\] \1 \d+$/.test(line))).toHaveLength(30_000);
    expect(lines.filter((line) => line.startsWith('[s4]'))).toEqual(
      Array.from({ length: 5000 }, (_, i) => `[s4] 4 ${i + 1}`),
    );
    expect(ran.folder.lines('err').sort()).toEqual([1, 2, 3, 4, 5, 6].map((i) => `[s${i}] ${i} e`));
    expect(ran.out.match(/^\w+/gm)).toEqual(Array(2).fill(createHash('md5').update(bytes).digest('hex')));
  });

  test('a slow reader slows the steps', async () => {
    const ran = await run(
      `costep run -Q --each i=1..2 bash -c 'touch up; yes $(printf %099d 0) | head -n 150000; touch done' |
         { await test -e up; sleep 1.5; [[ -e done ]] && echo early; wc -l; }`,
    );
    expect(ran.out).toBe('300000\n');
  });

  test('a step gets its folder, its variables and exported functions', async () => {
    const ran = await run(
      `mkdir sub; module() { echo "module $1"; }; export -f module; export OUTER=o OTHER=p w_pid=mine TMOUT=1
       costep run -Q -J a -D sub -c2 --gpus-per-task=1 --env 'ODD=é "\n' -o ../a bash -c 'module load; env' \\
         --and -J b --export=OUTER --gres=none -o b /usr/bin/env`,
    );
    expectCode(ran);
    const [a, b] = ['a', 'b'].map((name) => ran.folder.lines(name));
    const common =
      'COSTEP_RANK=0 COSTEP_SIZE=1 SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_JOB_NUM_NODES=3 OUTER=o'.split(' ');
    const own =
      'COSTEP_STEP=a SLURM_JOB_NAME=a SLURM_CPUS_PER_TASK=2 SLURM_CPUS_ON_NODE=2 w_pid=mine TMOUT=1';
    expect(a).toEqual(
      expect.arrayContaining([
        ...common,
        ...own.split(' '),
        'module load',
        'ODD=é "',
        `PWD=${ran.folder.path}/sub`,
      ]),
    );
    expect(a).toContainEqual(expect.stringMatching(/^CUDA_VISIBLE_DEVICES=\d$/));
    expect(b).toEqual(
      expect.arrayContaining([...common, 'COSTEP_STEP=b', 'SLURM_CPUS_PER_TASK=1', 'CUDA_VISIBLE_DEVICES=']),
    );
    expect(b.filter((line) => /^(OTHER|TMOUT|PMI|BASH_FUNC)/.test(line))).toEqual([]);
  });

  test('a stop reaches every process of a step, and --fail-fast stops the rest', async () => {
    const member = `exec 8<> <(:); trap 'echo $1 >>signals.log; exit 0' TERM; echo >>up.log; read -t 60 -u 8`;
    // The first process outlives the others, since a step's end kills what is left of it.
    const family = `trap : TERM; bash member child & setsid bash member stray & until wait; do :; done`;
    const ran = await run(
      `costep run --each i=1..2 bash family & await has-lines 4 up.log; kill $!; wait $!; echo $?
       costep run --fail-fast -J slow sleep 100 --and -J bad bash -c 'exit 5'; echo $?`,
      { member, family },
    );
    expect(ran.out).toBe('143\n5\n');
    expect(ran.folder.lines('signals.log').sort()).toEqual(['child', 'child', 'stray', 'stray']);
  });
}

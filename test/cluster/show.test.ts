import { expect, test } from 'vitest';
import { hasConda, prefixOf } from '../rig/conda.ts';
import { MPIRUN_SHIM, moduleOf } from '../rig/mpi.ts';
import { onCluster } from '../rig/slurm.ts';

const TRACERS = `export PATH=$PATH:${prefixOf('tracers')}/bin`;
const HEADER = '-N2 --ntasks-per-node=2 --mem=2G';
const DEADLOCK =
  /Rank 2 \(hang on n\d+\):\n *MPI_Recv\n *main \(deadlock.c:11\)\n *Ranks 0-1,3 \(hang on \S+\):\n *MPI_Allreduce\n *main \(deadlock.c:12\)\n/;
const build = (mpi) => `${moduleOf(mpi)}; mpicc.${mpi} -g -o hang /opt/costep/test/programs/deadlock.c`;

onCluster({ release: '24.11' }, (cluster) => {
  /** Starts a job, and asks from the login node once `up` has so many lines. */
  async function whileRunning(script, lines, asking, files = {}, header = HEADER) {
    const folder = cluster().folder(files);
    const job = await cluster().submit(header, script, folder);
    const ran = await cluster().login(`await has-lines ${lines} up; ${asking}; scancel ${job.id}`, folder);
    return { ...ran, said: ran.err + folder.read('job.err') };
  }

  test.skipIf(!hasConda('tracers')).each([
    ['srun', 'mpich', 'costep run -J hang -n4 --mpi=pmi2 -o up ./hang'],
    ['mpirun', 'openmpi', 'costep run -J hang -n4 --launcher mpirun -o up ./hang'],
    [
      'a script that calls mpirun',
      'mpich',
      'costep run -J hang -n4 --calls-mpirun -o up bash -c "mpirun -n 4 ./hang; true"',
    ],
    ['an srun line', 'mpich', 'costep srun -J hang -n4 --mpi=pmi2 ./hang >up'],
    ['an mpirun line', 'mpich', `${MPIRUN_SHIM}; mpirun -n 4 ./hang >up`],
  ])('a deadlock under %s is shown from the login node', async (_, mpi, line) => {
    const ran = await whileRunning(
      `${build(mpi)}; ${line}`,
      4,
      `${TRACERS}; await bash -c 'costep show hang | grep "^3 "' >/dev/null; costep show hang --stacks`,
    );
    expect(ran.out, ran.said).toMatch(DEADLOCK);
    expect(ran.out.match(/^\d +n\d+ +\d+ +hang +running +[1-9]\d*%/gm)).toHaveLength(4);
  });

  test.skipIf(!hasConda('tracers'))(
    '--stall-output ends ranks that spin, and reports their stacks',
    async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `${TRACERS}; ${build('mpich')}; costep run -n4 --mpi=pmi2 --stall-output 3s --on-stall kill ./hang`,
      );
      expect(ran.code, ran.err).toBe(124);
      expect(ran.err).toMatch(/hang has stalled: no output for/);
      expect(ran.err).toMatch(DEADLOCK);
    },
  );

  test.skipIf(!hasConda('tracers'))(
    "a packed Python step has its own lines, and none of its neighbour's",
    async () => {
      const ran = await whileRunning(
        'costep run --pack --each f=load,save -J py python3 wait.py {f}',
        2,
        `${TRACERS}; await bash -c 'costep show py-save | grep python3.*sleeping' >/dev/null; costep show py-save --stacks --json`,
        {
          'wait.py': `import sys, time\ndef load(): time.sleep(99)\ndef save(): time.sleep(99)\nprint(1, file=open('up', 'a'), flush=True)\nglobals()[sys.argv[1]]()\n`,
        },
      );
      expect(JSON.parse(ran.out), ran.said).toMatchObject({
        ranks: [{ rank: 0, program: 'python3', state: 'sleeping' }],
        stacks: [{ ranks: [0], frames: ['save (wait.py:3)', '<module> (wait.py:5)'] }],
      });
    },
  );

  test.skipIf(!hasConda('tracers'))('a process that may not be traced is still shown', async () => {
    const ran = await whileRunning(
      'costep run -J closed -n1 python3 closed.py',
      1,
      `${TRACERS}; await bash -c 'costep show closed | grep "^0 "' >/dev/null; costep show closed --stacks`,
      // 4 is PR_SET_DUMPABLE.
      {
        'closed.py': `import ctypes, time\nctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\nprint(1, file=open('up', 'a'), flush=True)\ntime.sleep(99)\n`,
      },
    );
    expect(ran.out, ran.said).toMatch(/^0 +n\d+ +\d+ +python3 .*no stack, since the node forbids tracing/ms);
  });

  test("a rank's GPU use is read on its node", async () => {
    const fake = 'export FAKE_GPUS=$PWD PATH=/opt/costep/test/programs/gpus:$PATH';
    const ran = await whileRunning(
      `${fake}; costep run -J train -n2 -N2 --gpus-per-task=1 hold 1000 busy bash -c 'echo >>up; exec sleep 99'`,
      2,
      `${fake}; await bash -c 'costep show train | grep "^1 "' >/dev/null; costep show train`,
      { gpus: '32768 32000\n'.repeat(4) },
      `${HEADER} --gres=gpu:4`,
    );
    expect(ran.out.match(/ nvidia\d 100% 1518M$/gm), ran.out + ran.said).toHaveLength(2);
  });

  test("an srun line and a driver's inner step are steps like any other", async () => {
    const ran = await whileRunning(
      `costep srun -N1 -n1 --exact --mem=100M -J line ./hold &
       costep run -J driver -n1 python3 -c 'import os; os.system("srun -N1 -n1 --mem=100M -J inner ./hold")'; wait`,
      2,
      `job=$(squeue -h -t R -o %A); await bash -c "costep status $job | grep -c '^[a-z/]* *$job\\.[0-9]' | grep 3" >/dev/null
       costep status $job --json; for name in line driver driver/inner; do costep show $name --stacks --json; done; costep cancel driver/inner >&2`,
      { hold: '#!/bin/bash\necho >>up; exec sleep 99' },
    );
    const [status, line, driver, inner] = ran.out
      .trim()
      .split('\n')
      .map((text) => JSON.parse(text));
    expect(status, ran.said).toMatchObject({ running: { length: 3 }, foreign: [] });
    for (const one of [line, inner])
      expect(one).toMatchObject({ command: ['./hold'], ranks: [{ program: 'sleep' }] });
    expect(new Set(driver.stacks.map(({ program }) => program))).toEqual(new Set(['python3', 'sleep']));
    expect(ran.err).toContain('Cancelled: driver/inner');
  });

  test('with no tracer, and inside another job, the ranks are still shown', async () => {
    const ran = await whileRunning(
      `costep run -J idle -n4 --no-witness bash -c 'echo >>up; sleep 99; true'`,
      4,
      `await bash -c 'costep show idle | grep "^3 "' >/dev/null; srun -Q -n1 -w n10 --mem=500M costep show idle --stacks --job $(squeue -h -t R -o %A)`,
    );
    expect(ran.out, ran.said).toMatch(
      /^3 +n\d+ +\d+ +sleep +sleeping +0%.*Ranks 0-3 .*no stack, since none of eu-stack/ms,
    );
  });
});

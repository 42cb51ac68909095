import { expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

const THREE_NODES = '-N3 --ntasks-per-node=2';

onCluster({ release: '24.11', accounting: false, conf: ['ProctrackType=proctrack/cgroup'] }, (cluster) => {
  const job = (header, script, files = {}) => cluster().sbatch(header, script, cluster().folder(files));

  test('a line is done only if it ran to its own end, and what it leaves running is named', async () => {
    const list = `kill -TERM $$; touch end
      (sleep 1; touch result) &
      sleep 600 & true\n`;
    const ran = await job(THREE_NODES, 'costep run --commands list', { list });
    expectCode(ran, 143);
    expect(['end', 'result'].map((name) => ran.folder.has(name))).toEqual([false, true]);
    expect(ran.err).toMatch(/line-3.*killed/);
    expect(ran.err).not.toMatch(/line-2.*killed/);
  });

  test("a stop reaches the programs of a line's ranks, and each has its time to save", async () => {
    const ran = await job(
      THREE_NODES,
      'costep run --run-dir record -n2 -N2 --commands list & await has-lines 2 started; kill $!; wait $!',
      {
        list: './slow; touch end\n',
        slow: `#!/bin/bash\nexec 8<> <(:); trap 'sleep $((2 * COSTEP_RANK)); echo >>saved; exit 0' TERM\necho up >>started; read -t 60 -u 8`,
      },
    );
    expectCode(ran, 143);
    expect([ran.folder.read('saved'), ran.folder.has('end')]).toEqual(['\n\n', false]);
    expect(ran.folder.read('record/journal.jsonl')).toContain('"exitCode":0');
  });

  test('the shell that stays around a rank keeps its input, its signals and its exit code', async () => {
    const ran = await job(
      '-n1',
      `echo typed | costep run bash -c 'cat; grep SigIgn /proc/self/status; test $$ = $SLURM_TASK_PID && exit 7'; echo $?
       srun grep SigIgn /proc/self/status </dev/null`,
    );
    const [typed, ignored, code, underSrun] = ran.out.split('\n');
    expect([typed, ignored, code]).toEqual(['typed', underSrun, '7']);
  });

  test('a step that exits 0 on a --signal that only the steps get runs again', async () => {
    const run = 'costep run --resume -n1 saver a';
    const ran = await job(
      '-n2 -t 30 --signal=USR1@60',
      `${run} & await test -s started; scancel -s USR1 $SLURM_JOB_ID; wait $!; touch go; ${run}; ${run}`,
    );
    expectCode(ran);
    expect(['started', 'saved', 'finished'].map((name) => ran.folder.read(name))).toEqual([
      'a\na\n',
      'a\n',
      'a\n',
    ]);
  });

  test('under mpirun a line that is cut short has failed, and the ranks tell their CPU time', async () => {
    const run = 'costep run --launcher mpirun --mpirun mpirun.mpich -n2 -N2';
    const ran = await job(
      THREE_NODES,
      `${run} --commands cut; echo $?; ${run} --run-dir record bash -c 'while ((i++ < 50000)); do :; done'`,
      { cut: 'kill -HUP $$; touch end\n' },
    );
    expect([ran.out, ran.folder.has('end')], ran.err).toEqual(['129\n', false]);
    expect(Number(/"cpuSeconds":([\d.]+)/.exec(ran.folder.read('record/journal.jsonl'))[1])).toBeGreaterThan(
      0,
    );
  });

  test('a step in a container with no /bin/bash runs unwitnessed', async () => {
    // Stands in for Pyxis: the ranks start where /bin/bash cannot be found, and a program of the image can.
    const srun = `#!/bin/bash
      [[ $PYXIS_CONTAINER_IMAGE ]] && set -- "\${@/#\\/bin\\/bash//image/bin/bash}"
      PATH=$PWD/image:$PATH exec /usr/bin/srun "$@"`;
    const ran = await job(
      THREE_NODES,
      `export PYXIS_CONTAINER_IMAGE=alpine PATH=$PWD/site:$PATH
       costep run -n2 only-inside && costep run --commands list; costep run --torch only-inside; echo $?`,
      { 'site/srun': srun, 'image/only-inside': '#!/bin/sh\necho ran\n', list: 'echo line >out\n' },
    );
    expect(ran.out, ran.err).toBe('ran\nran\n2\n');
    expect(ran.folder.read('out')).toBe('line\n');
    expect(ran.err).toMatch(/no \/bin\/bash.*unwitnessed/);
    expect(ran.err).toContain('which they need for --torch');
  });
});

onCluster(
  {
    release: '22.05',
    oldBash: true,
    conf: [
      'ProctrackType=proctrack/cgroup',
      'JobAcctGatherParams=OverMemoryKill',
      'JobAcctGatherFrequency=1',
    ],
  },
  (cluster) => {
    test('a step that OverMemoryKill ends has run out of memory', async () => {
      const hog = `node -e 'globalThis.held = Buffer.alloc(2e8, 1); setTimeout(() => {}, 60_000)'`;
      const ran = await cluster().sbatch('-n1 --mem=2G', `costep run --mem=100M ${hog}`);
      expectCode(ran, 253);
    });

    test("the user's functions reach a line, and not the bash around it", async () => {
      const names = ['wait', 'kill', 'read', 'printf', 'trap', 'exit'];
      const ran = await cluster().sbatch(
        '-n1',
        `env ${names.map((name) => `'BASH_FUNC_${name}%%=() { echo ${name} >>called; }'`).join(' ')} costep run --commands list`,
        cluster().folder({ list: 'read; (sleep 0.2; builtin exit 3) &\n' }),
      );
      expectCode(ran, 3);
      expect(ran.folder.read('called')).toBe('read\n');
    });

    test("a --signal on sbatch's command line is heard too", async () => {
      const script = `#!/bin/bash
        costep run saver a & await sh -c 'squeue -s -j $SLURM_JOB_ID -o %j | grep costep-probe'
        sleep 2 # for its bash to set the trap
        scancel -s USR1 $SLURM_JOB_ID; wait; cat .costep/*/*/journal.jsonl; echo over`;
      const ran = await cluster().login(
        'sbatch -n1 -t 30 --signal=USR1@60 -o log script; await grep -x over log; cat log',
        cluster().folder({ script }),
      );
      expect(ran.out).toContain('"doubtful":true');
    });
  },
);

onCluster({ release: '20.11', accounting: false }, (cluster) => {
  test('where no step can listen for --signal, costep says so at the start', async () => {
    const ran = await cluster().sbatch('-n1 -t 30 --signal=USR1@60', 'costep run true');
    expectCode(ran);
    expect(ran.err).toContain('--signal=B:USR1');
  });
});

onCluster({ release: '24.11', accounting: false, cacheSeconds: 600 }, (cluster) => {
  test('files from another node count, though this one has asked for them too early', async () => {
    const steps = `steps:
      - { name: make, nodelist: n9, writes: [data/mesh], output: 'logs/%t', result: 'cells=(\\d+) cells',
          command: 'mkdir data; echo fine >data/mesh; echo 12 cells' }
      - { name: use, nodelist: n10, after: [make], command: cat data/mesh >seen }`;
    const ran = await cluster().sbatch(
      THREE_NODES,
      `srun -N3 --ntasks-per-node=1 -n3 ls data/mesh logs 2>/dev/null; costep run --run-dir record -f steps.yaml`,
      cluster().folder({ 'steps.yaml': steps }),
    );
    expectCode(ran);
    expect(ran.folder.read('seen')).toBe('fine\n');
    expect(ran.folder.read('record/journal.jsonl')).toContain('"cells":"12"');
  });

  test("costep's checks hide no file that another node writes later", async () => {
    const ran = await cluster().sbatch(
      THREE_NODES,
      `costep run -w n9 --mkdir -D runs/a -o 'logs/0.%t' -e ../../err.%t --writes out touch out
       costep run -w n9 -o logs/later sh -c 'true' --and -w n10 -o 'own/x.%t' echo there; cat runs/a/out own/x.0`,
    );
    expectCode(ran);
    expect(ran.out).toBe('there\n');
  });
});

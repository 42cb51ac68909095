import { describe, expect, test } from 'vitest';
import { hasConda, prefixOf } from '../rig/conda.ts';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, onCluster, referenceCase } from '../rig/slurm.ts';

const through = (mpi) => `--launcher mpirun --mpirun mpirun.${mpi}`;
const STAND_INS = '/opt/costep/test/programs';

onCluster({ release: '24.11', affinity: true, oldBash: true }, (cluster) => {
  test('concurrent steps, mpiruns and packed tasks get different CPUs', async () => {
    const ways = { srun: '', openmpi: through('openmpi'), mpich: through('mpich'), packed: '--pack' };
    const runs = Object.entries(ways).map(
      ([name, flags]) => `costep run --verify=strict --each i=1,2 -w n9 ${flags} meet 2 ${name}.log`,
    );
    const ran = await cluster().sbatch('-N2 --ntasks-per-node=2', runs.join(' && '));
    expectCode(ran);
    for (const name of Object.keys(ways))
      expect(
        ranksOf(ran, `${name}.log`)
          .map(({ cpus }) => cpus)
          .sort(),
        name,
      ).toEqual(['0', '1']);
  });

  test('the shim overlaps srun lines, and the reaper ends the steps of a killed costep', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n2',
      `(eval "$(costep shim)"; srun -n1 meet 2 & srun -n1 meet 2; wait)
       costep run -n1 tidy & await test -s up.log; kill -9 $!; await sh -c '! kill -0 $(cat up.log)'`,
    );
    expectCode(ran);
    expect(ranksOf(ran).map(({ met }) => met)).toEqual([true, true]);
  });

  test('the stall watch, --gpu-mem and --torch work, and doctor tells the bash', async () => {
    const ran = await cluster().sbatch(
      '-N2 --ntasks-per-node=2 --gres=gpu:2',
      `costep run -J idle -n1 -w n9 --stall 2s --on-stall kill sleep 100
       FAKE_GPUS=$PWD PATH=${STAND_INS}/gpus:$PATH costep run --torch -n4 --gpu-mem 9G meet 4 && costep doctor --json`,
      cluster().folder({ gpus: '16384 16000\n'.repeat(4) }),
    );
    expectCode(ran);
    expect(ran.err).toMatch(/idle has stalled.*\n.*Idle: sleep \(pid \d+ on n9/);
    expect(ranksOf(ran)).toHaveLength(4);
    expect(JSON.parse(ran.out)).toMatchObject({
      nodeKinds: [{ hosts: 'n[8-9]', bash: expect.stringMatching(/^4\.4\./), gpuVendor: 'NVIDIA' }],
      settings: { SwitchType: 'switch/none', MaxStepCount: '40000' },
    });
  });
});

onCluster({ release: '24.11', amd: true, confine: true }, (cluster) => {
  test.each(['', through('openmpi'), through('mpich'), '--gpu-visibility step --overcommit'])(
    'with "%s" each rank has one variable, and a witness of its own render node',
    async (flags) => {
      const ran = await cluster().sbatch(
        HEADER,
        `costep run --verify=strict --run-dir record ${referenceCase(flags)}; cat record/*.jsonl`,
      );
      expectCode(ran);
      const ranks = ranksOf(ran).map(({ gpus, own, ...rank }) => ({
        ...rank,
        gpus: gpus.slice(own, own + 1),
      }));
      expectReference(ranks, LAYOUTS.block);
      expect(new Set(ran.out.match(/renderD\d+/g)).size).toBe(4);
    },
  );

  test('--gpu-mem asks amd-smi, a packed task has its GPU, and doctor warns plain srun', async () => {
    const ran = await cluster().sbatch(
      '-n2 -N1 --gres=gpu:4',
      `FAKE_GPUS=$PWD PATH=${STAND_INS}/gpus:${STAND_INS}/amd:$PATH costep run -n1 --gpu-mem 9G meet 0 room.log &&
       costep run --pack --each i=1,2 --gpus-per-task=1 meet 2 && costep doctor --json`,
      cluster().folder({ gpus: '65536 100\n65536 50000\n65536 100\n65536 100\n' }),
    );
    expectCode(ran);
    expect(ranksOf(ran, 'room.log')).toMatchObject([{ gpus: [129] }]);
    expect(
      ranksOf(ran)
        .map(({ gpus }) => gpus)
        .sort(),
    ).toEqual([[128], [129]]);
    const { nodeKinds, checks } = JSON.parse(ran.out);
    expect(nodeKinds).toMatchObject([{ gpuVendor: 'AMD' }]);
    expect(checks).toContainEqual(expect.objectContaining({ code: 'gpus', status: 'ok' }));
    expect(checks).toContainEqual(expect.objectContaining({ code: 'gpu-variables', status: 'warning' }));
  });
});

const HIDDEN = 'PartitionName=secret Nodes=ALL Hidden=YES';

onCluster({ release: '24.11', shards: 8, minorsByBus: [2, 3, 0, 1], conf: [HIDDEN] }, (cluster) => {
  test('steps keep the GPU of their shards, and sharing it is no finding', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n2 --gres=shard:2',
      `costep run --verify=strict --each i=1,2 --gres=shard:1 meet 2 stated.log &&
       costep run --verify=strict --each i=1,2 meet 2 default.log &&
       costep run -n1 ${through('openmpi')} meet 0 mpi.log && costep run --gres=none -n1 meet 0 none.log`,
    );
    expectCode(ran);
    const seen = ['stated', 'default', 'mpi', 'none'].map((name) =>
      ranksOf(ran, `${name}.log`).map(({ gpus }) => gpus),
    );
    expect(seen).toEqual([[[0], [0]], [[0], [0]], [[0]], [[]]]);
  });

  test("a witness names the device on the GPU's bus, and COSTEP_GPU is each rank's own", async () => {
    const ran = await cluster().sbatch(
      '-N1 -n4 --gres=gpu:4',
      `costep run --run-dir record -n1 --gpus-per-task=1 true && cat record/*.jsonl &&
       costep run -n4 --gpus-per-node=4 meet 4`,
    );
    expectCode(ran);
    expect(ran.out.match(/nvidia\d/g)).toEqual(['nvidia2']);
    expect(
      ranksOf(ran)
        .map(({ rank, own, gpus }) => `${rank} ${own} ${gpus}`)
        .sort(),
    ).toEqual([0, 1, 2, 3].map((rank) => `${rank} ${rank} 0,1,2,3`));
  });

  test('a hidden partition, and a job name that looks like fields, are read rightly', async () => {
    const ran = await cluster().sbatch(
      `-p secret -w n8 -n2 -J 'x Nodes=n9 CPU_IDs=0 Mem=1'`,
      `costep hosts; srun -n2 -J holder bash -c 'touch up; await test -e go' & await test -e up
       costep run -n2 true 2>said & await grep holder said; touch go; wait $!`,
    );
    expectCode(ran);
    expect(ran.out).toBe('n8\n');
  });

  test('--torch gives every rank its place and a port that nothing listens on, under srun and mpirun', async () => {
    const show =
      'echo $RANK $(hostname) $MASTER_ADDR $NODE_RANK $LOCAL_RANK $LOCAL_WORLD_SIZE $WORLD_SIZE $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_NTASKS $SLURM_NNODES $((MASTER_PORT < 15000))';
    const listen = `import resource, socket, subprocess
resource.setrlimit(resource.RLIMIT_NOFILE, (15000, 15000))
held = [socket.create_server(("", port)) for port in range(15000, 29000)]
subprocess.run(["bash", "steps.sh"], check=True)`;
    const ran = await cluster().sbatch(
      '-N2 --ntasks-per-node=2',
      'python3 listen.py',
      cluster().folder({
        'listen.py': listen,
        'steps.sh': `for flags in '' '${through('openmpi')}' '${through('mpich')}'; do
            costep run --torch -n3 -m cyclic $flags bash -c '${show}' | sort
          done
          costep run --torch -n1 --env MASTER_PORT=15000 echo joined; echo $?`,
      }),
    );
    expectCode(ran);
    const places = '0 n8 n8 0 0 2 3 0 0 0 3 2 1\n1 n9 n8 1 0 1 3 1 0 1 3 2 1\n2 n8 n8 0 1 2 3 2 1 0 3 2 1\n';
    expect(ran.out).toBe(`${places.repeat(3)}1\n`);
    expect(ran.err).toContain('another program listens on port 15000 of n8');
  });

  describe.skipIf(!hasConda('intel-mpi'))('Intel MPI', () => {
    test.each(['block', 'cyclic'])('runs two all-reduces at once, %s', async (layout) => {
      const prefix = prefixOf('intel-mpi');
      // The runtime has no headers, and MPICH's describe the same binary interface.
      const ran = await cluster().sbatch(
        HEADER,
        `gcc -I/usr/include/$(gcc -dumpmachine)/mpich -o allreduce ${STAND_INS}/allreduce.c -L${prefix}/lib -Wl,-rpath,${prefix}/lib -lmpi || exit
         export PATH=${prefix}/bin:$PATH I_MPI_ROOT=${prefix} FI_PROVIDER_PATH=${prefix}/lib FI_PROVIDER=tcp I_MPI_FABRICS=ofi I_MPI_WAIT_MODE=1
         costep run --verify=strict ${referenceCase(`--launcher mpirun -m ${layout}`, '', "./allreduce 'meet 12'")}`,
      );
      expectCode(ran);
      expectReference(ranksOf(ran), LAYOUTS[layout]);
      expect(ran.out.match(/of 6 on n\d+ sum 15/g)).toHaveLength(12);
    });
  });

  // The cluster lacks a node after this.
  test('when a node is lost under --gpu-mem steps, the other nodes go on', async () => {
    const folder = cluster().folder({ gpus: '16384 16000\n' });
    const job = cluster().sbatch(
      '-N3 --ntasks-per-node=2 --gres=gpu:1 --no-kill',
      `FAKE_GPUS=$PWD PATH=${STAND_INS}/gpus:$PATH \\
       costep run --each i=1..7 --gpu-mem 10G bash -c 'echo >>up.log; await grep lost job.err; meet 0'`,
      folder,
    );
    await cluster().login(
      'await has-lines 3 up.log; pkill -9 -P $(cat /run/n10.pid); scontrol update node=n10 state=down reason=test',
      folder,
      'root',
    );
    const ran = await job;
    expect(ran.err).toContain('6 succeeded and 1 failed');
    expect(new Set(ranksOf(ran).map(({ host }) => host))).toEqual(new Set(['n8', 'n9']));
  });
});

onCluster({ release: '22.05', mps: true }, (cluster) => {
  test('steps keep the GPU of their part of an MPS server', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n2 --gres=mps:50',
      `costep run --verify=strict --each i=1,2 --gres=mps:25 meet 2 && costep run --each i=1,2 meet 4`,
    );
    expectCode(ran);
    expect(ranksOf(ran).map(({ gpus }) => gpus)).toEqual([[0], [0], [0], [0]]);
  });
});

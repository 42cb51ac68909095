import { describe, expect, test } from 'vitest';
import { buildAllreduce, hasMpi, MPIRUN_SHIM, type Mpi, moduleOf } from '../rig/mpi.ts';
import { expectCode, peakOf, ranksOf } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

/** A rank of `meet` that logs its step's name, which is its first argument. */
const FILES = {
  rank: '#!/bin/bash\nexport COSTEP_STEP=$1 COSTEP_RANK=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}; exec meet $2 $3\n',
  left: `#!/bin/bash
    found=$(/usr/bin/srun --overlap -N3 -n3 --gres=none --mem=0 bash -c "pgrep -l 'tidy|[op]rte|hydra|mpi'; find /tmp /dev/shm -mindepth 1 -maxdepth 1 -user alice ! -name 'costep-[0-9]*'")
    echo "$found"; [[ -z $found ]]`,
};

/** No two steps that ran at once saw the same GPU. */
function expectApart(ranks) {
  const clashes = ranks.flatMap((a) =>
    ranks.filter(
      (b) =>
        a.step < b.step &&
        a.host === b.host &&
        a.start < b.end &&
        b.start < a.end &&
        a.gpus.some((gpu) => b.gpus.includes(gpu)),
    ),
  );
  expect(clashes).toEqual([]);
}

const SITES: [release: '22.05' | '24.11', Mpi[]][] = [
  ['22.05', ['openmpi', 'intel']],
  ['24.11', ['openmpi', 'mpich']],
];

for (const [release, mpis] of SITES) {
  onCluster({ release, confine: release === '24.11' }, (cluster) => {
    for (const mpi of mpis) {
      // The module comes after the shim, which must stay first.
      const job = (script, header = HEADER) =>
        cluster().sbatch(header, `${MPIRUN_SHIM}\n${moduleOf(mpi)}\n${script}`, cluster().folder(FILES));

      describe.skipIf(!hasMpi(mpi))(mpi, () => {
        test('two all-reduces overlap, on the hosts that they name and with none named', async () => {
          const on = (hosts, file) => (mpi === 'openmpi' ? `-host ${hosts} -x PATH` : `-machinefile ${file}`);
          const line = (name, flags, log) => `mpirun -np 6 ${flags} ./allreduce './rank ${name} 12 ${log}' &`;
          const ran =
            await job(`${buildAllreduce(mpi)} || exit; printf 'n8:4\\nn9:2\\n' >a; printf 'n9:2\\nn10:4\\n' >b
            export MEET_STAY=2
            ${line('a', on('n8,n8,n8,n8,n9,n9', 'a'), 'named.log')} ${line('b', on('n9,n9,n10,n10,n10,n10', 'b'), 'named.log')} wait
            costep verify --expect overlap || exit
            ${line('a', '', 'free.log')} ${line('b', '', 'free.log')} wait`);
          expectCode(ran);
          expect(ran.out).toContain(
            '12 ranks reported from the planned hosts, and no GPU was handed out twice',
          );
          expect(ran.out.match(/of 6 on n\d+ sum 15/g)).toHaveLength(24);
          expect(ran.err.match(/where mpirun alone .* COSTEP_WHOLE=1/g)).toHaveLength(1);
          for (const ranks of ['named.log', 'free.log'].map((log) => ranksOf(ran, log))) {
            expect(ranks.map(({ met }) => met)).toEqual(Array(12).fill(true));
            expectApart(ranks);
            // A step's ranks on a node see each other's GPUs.
            expect(ranks.map(({ host, gpus }) => `${host} ${gpus.length}`).sort()).toEqual(
              ['n10 4', 'n8 4', 'n9 2'].flatMap((seen) => Array(4).fill(seen)),
            );
          }
        });

        test('SIGTERM, Ctrl-C and kill -9 leave no rank, daemon or folder on any node', async () => {
          const ran = await job(`set -m; ranks=0
            for signal in TERM INT KILL; do
              mpirun -np 6 tidy >/dev/null & await has-lines $((ranks += 6)) up.log; kill -$signal $!; wait $!; echo $?
              await ./left || { ./left; exit 1; }
            done`);
          expect(ran.out, ran.err).toBe('143\n130\n137\n');
        });

        test('lines of a list that hold mpirun run once each, with a place of their own', async () => {
          const ran = await job(`for i in {1..7}; do
              mkdir c$i; echo "cd c$i && echo >>runs && mpirun $( ((i < 7)) && echo -np 2) ../rank c$i 12 ../ranks.log >log"
            done >list
            costep run --verify=strict -n2 --commands list && cat c*/runs | wc -l >count && ls -d c*/.costep`);
          expect(ran.err).toContain('The plan held: 14 ranks reported from the planned hosts');
          expect(ran.folder.read('count').trim()).toBe('7');
          expect(ran.out).toBe('');
          expect(ranksOf(ran).map(({ met }) => met)).toEqual(Array(14).fill(true));
          expectApart(ranksOf(ran));
        });
      });
    }

    const job = (script, header = HEADER) =>
      cluster().sbatch(header, `${MPIRUN_SHIM}\n${script}`, cluster().folder(FILES));

    test('more cases than fit queue and say so, beside an srun line, with one record for the job', async () => {
      const ran = await job(
        `srun -N1 -n2 ./rank srun 0 & export MEET_STAY=1
         for i in 1 2 3; do mkdir case$i; (cd case$i && mpirun -np 2 ../rank case$i 4 ../ranks.log >log) & done; wait
         ls -d case*/.costep 2>/dev/null; ls .costep/*/`,
        '-N2 --ntasks-per-node=2 --gres=gpu:2',
      );
      expect(ran.out, ran.err).toBe('srun\n');
      expect(ran.err).toMatch(/rank waits for room beside/);
      expect(ranksOf(ran)).toHaveLength(8);
      expect(peakOf(ranksOf(ran))).toBe(4);
      expectApart(ranksOf(ran));
    });

    if (release === '22.05') onOlderRelease(cluster, job);
  });
}

function onOlderRelease(cluster, job) {
  test('a list line with -c2 does not wait for itself, and a stop reaches its ranks', async () => {
    const ran = await job(
      `printf 'mpirun -np 2 ./rank %s 4\\n' a b >list; costep run -c2 --commands list || exit
       echo 'mpirun -np 6 tidy; echo after' >list; costep run --commands list & await has-lines 6 up.log; kill $!; wait $!; echo $?
       await ./left || ./left`,
    );
    expect(ran.out, ran.err).toBe('143\n');
    expect(ranksOf(ran).map(({ met }) => met)).toEqual(Array(4).fill(true));
    expect(ran.folder.lines('signals.log')).toContain('TERM');
  });

  test('scripts that hold mpirun get a place of their own under --calls-mpirun', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      'costep run --verify=strict --calls-mpirun -n2 -c2 --each name=a,b,c ./case.sh {name}',
      cluster().folder({ ...FILES, 'case.sh': '#!/bin/bash\nmpirun -np 2 ./rank $1 6\n' }),
    );
    expectCode(ran);
    expect(
      ranksOf(ran)
        .map(({ host, met }) => `${host} ${met}`)
        .sort(),
    ).toEqual(['n10', 'n10', 'n8', 'n8', 'n9', 'n9'].map((host) => `${host} true`));
    expectApart(ranksOf(ran));
  });

  test('an mpirun that passes the shim by is named, and under the plain shim a wait names the cure', async () => {
    const ran = await job(`mpirun.openmpi -np 1 true 2>bypass
      PATH=\${PATH#*:}; eval "$(costep shim)"
      mpirun -np 12 tidy & await has-lines 12 up.log; mpirun -np 6 true 2>waits & await grep shim waits; kill %1; wait`);
    expect(ran.folder.read('bypass')).toMatch(/^costep: an mpirun has passed the shim by/);
    expect(ran.folder.read('waits')).toMatch(/mpirun waits in Slurm.*costep shim --mpirun/s);
  });

  test('a line keeps the GPUs that it chooses itself, and COSTEP_WHOLE gives it its nodes', async () => {
    const ran =
      await job(`CUDA_VISIBLE_DEVICES=2 mpirun -np 1 ./rank a 0; mpirun -np 1 -H n9 -x CUDA_VISIBLE_DEVICES=3 ./rank b 0
      COSTEP_WHOLE=1 mpirun -np 1 ./rank c 0`);
    expect(
      ranksOf(ran).map(({ gpus }) => gpus),
      ran.err,
    ).toEqual([[2], [3], [0, 1, 2, 3]]);
  });

  test("--launcher mpirun refuses mpirun's own hostfile and count, and points to costep mpirun", async () => {
    const ran = await cluster().login(
      `for word in --hostfile -f -np; do costep run --local --launcher mpirun --launcher-arg=$word --launcher-arg=2 true; echo $?; done`,
    );
    expect(ran.out).toBe('125\n125\n125\n');
    expect(ran.err.match(/would clash .* costep mpirun/g)).toHaveLength(3);
  });
}

onCluster({ release: '24.11', affinity: true, accounting: false }, (cluster) => {
  test.each(['openmpi', 'mpich'] as const)(
    'no two steps of %s are bound to one core, whatever binding they state',
    async (mpi) => {
      const ran = await cluster().sbatch(
        '-N2 --ntasks-per-node=2',
        `${moduleOf(mpi)}\n${MPIRUN_SHIM}
       for flags in '' '-bind-to core' '-bind-to none' '-bind-to socket'; do mpirun -np 1 $flags ./rank any 4 & done; wait`,
        cluster().folder(FILES),
      );
      const places = ranksOf(ran).map(({ host, cpus, met }) => `${host} ${cpus} ${met}`);
      expect(places.sort(), ran.err).toEqual(['n8 0 true', 'n8 1 true', 'n9 0 true', 'n9 1 true']);
    },
  );
});

onCluster({ release: '20.11', accounting: false }, (cluster) => {
  test('where mpiruns cannot share GPUs, one line says so and what to do', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `${MPIRUN_SHIM}; mpirun -np 6 ./rank a 6 & mpirun -np 6 ./rank b 6 & wait`,
      cluster().folder(FILES),
    );
    expect(ran.err.match(/Slurm 20\.11\.\d+ cannot share .* srun --mpi=pmi2/g), ran.err).toHaveLength(1);
    expect(ranksOf(ran)).toHaveLength(12);
    expectApart(ranksOf(ran));
  });
});

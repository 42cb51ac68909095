import { expect, test } from 'vitest';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, onCluster, referenceCase } from '../rig/slurm.ts';

const through = (mpi) => `--launcher mpirun --mpirun mpirun.${mpi}`;
const own = (words) =>
  words
    .split(' ')
    .map((word) => `--launcher-arg=${word}`)
    .join(' ');

/** Rank 1 starts only once rank 0 has been signalled. SIGTERM is blocked, so that it cannot come too soon. */
const LATE = {
  late: `#!/usr/bin/python3
import os, signal, subprocess, sys
if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
    subprocess.run(["await", "test", "-s", "signals.log"])
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.execv(sys.argv[1], sys.argv[1:])`,
  rank: `#!/usr/bin/python3
import os, signal
open("up", "w")
signal.sigwait([signal.SIGTERM])
print(os.environ["COSTEP_RANK"], file=open("signals.log", "a"))`,
};

/** Lists the user's files in each node's /tmp, less the ledger's folder. */
const SCRATCH = `#!/bin/bash
srun --overlap -N3 -n3 --gres=none find /tmp -mindepth 1 -maxdepth 1 -user alice ! -name 'costep-[0-9]*' -printf '%m %f\\n'`;

for (const release of ['22.05', '24.11']) {
  onCluster({ release }, (cluster) => {
    test("the user's --map-by wins, and each rank still has a GPU of its own and gets its signal", async () => {
      const flags = `-N3 ${through('openmpi')} ${own('--map-by node')}`;
      const ran = await cluster().sbatch(
        HEADER,
        `costep run --verify=strict ${referenceCase(flags)} || exit
         costep run --no-witness -n6 ${flags} tidy & await has-lines 6 up.log; kill $!; wait $!`,
      );
      expectCode(ran, 143);
      expectReference(ranksOf(ran), LAYOUTS.cyclic);
      expect(ran.folder.lines('signals.log')).toEqual(Array(6).fill('TERM'));
    });

    test("the user's --bind-to wins", async () => {
      const ran = await cluster().sbatch(
        '-N1 -n2',
        `costep run -n1 ${through('openmpi')} ${own('--bind-to core')} meet 0 bound.log &&
         costep run -n1 ${through('openmpi')} ${own('--bind-to none')} meet 0 free.log`,
      );
      expectCode(ran);
      const [bound, free] = ['bound.log', 'free.log'].map((log) => ranksOf(ran, log)[0].cpus);
      expect(bound).toMatch(/^\d+$/);
      expect(free).toMatch(/[,-]/);
    });

    test.each(['openmpi', 'mpich'])(
      'a rank of %s that starts after the stop gets its SIGTERM too',
      async (mpi) => {
        const ran = await cluster().sbatch(
          '-N2 -n2',
          `costep run -n2 ${through(mpi)} ${own('./late')} ./rank & await test -e up; kill $!; wait $!`,
          cluster().folder(LATE),
        );
        expectCode(ran, 143);
        expect(ran.folder.lines('signals.log')).toEqual(['0', '1']);
      },
    );

    test("Open MPI's scratch folders are private, and are removed from every node, even after kill -9", async () => {
      const round = (signal, ranks) =>
        `costep run -n3 -N3 ${through('openmpi')} tidy & await has-lines ${ranks} up.log; ./scratch >${signal}.log
         kill -${signal} $!; wait $!; await sh -c '[ -z "$(./scratch)" ]' || { ./scratch; exit 1; }`;
      const ran = await cluster().sbatch(
        HEADER,
        `${round('TERM', 3)}\n${round('KILL', 6)}`,
        cluster().folder({ scratch: SCRATCH }),
      );
      expectCode(ran);
      // Open MPI 5 has a folder of its own for each of its processes.
      if (release === '24.11') return;
      const [first, second] = ['TERM.log', 'KILL.log'].map((log) => ran.folder.lines(log));
      for (const folders of [first, second])
        expect(folders).toEqual(Array(3).fill(expect.stringMatching(/^700 costep-mpi-\w{12}$/)));
      expect(first[0]).not.toBe(second[0]);
    });
  });
}

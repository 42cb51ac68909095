import { describe, expect, test } from 'vitest';
import { expandNumbers } from '../../src/base/lists.ts';
import { allowedCpus } from '../../src/base/processes.ts';
import { sh } from '../rig/local.ts';

const CPUS = expandNumbers(allowedCpus()).slice(0, 2);

/** A job of n8, n9 and n10, each with two tasks, two cores and four GPUs, whose steps all run on this machine. */
const JOB = `sed 's/CPU_IDs=0-3/CPU_IDs=0-1/; s/=12/=6/g' $PROJECT/fixtures/slurm-24.11/job-even.txt >job
  unset COSTEP_LOCAL CUDA_VISIBLE_DEVICES; export TWO_CPUS=${CPUS}; taskset -cp $TWO_CPUS $$ >/dev/null
  export PATH=$PWD/bin:$PROJECT/test/programs/mpi:$PATH COSTEP_VERIFY=off COSTEP_QUIET=true
  export SLURM_JOB_ID=1 SLURM_JOB_NODELIST='n[8-10]' SLURMD_NODENAME=n8 SLURM_JOB_NUM_NODES=3 SLURM_NTASKS=6
  export SLURM_JOB_CPUS_PER_NODE='2(x3)' SLURM_TASKS_PER_NODE='2(x3)'`;

const FILES = {
  'bin/scontrol': `#!/bin/bash
    [[ $* == *job* ]] && exec sed /^NodeName/d job; [[ $* == *node* ]] && exec grep ^NodeName job
    [[ $* == *config* ]] && echo 'SLURM_VERSION = 24.11.5'; true`,
  'bin/srun': `#!/bin/bash -p
    while [[ $1 == --* ]]; do shift; done
    SLURM_STEP_ID=$$ SLURM_PROCID=0 SLURM_LOCALID=0 CUDA_VISIBLE_DEVICES=0,1,2,3 exec "$@"`,
  rank: `#!/bin/bash
    echo "$PMI_RANK $SLURMD_NODENAME $(taskset -cp $$ | sed 's/.* //') $CUDA_VISIBLE_DEVICES/$COSTEP_GPU" >>seen
    exit $((PMI_RANK == 2 ? 7 : 0))`,
  'case.sh': '#!/bin/bash\nmpirun -np 3 ./rank\n',
};

/** The last column is what the second rank sees of GPUs: its step's on the node, and which is its own. */
const WAYS = [
  [
    '--launcher mpirun',
    'costep run --launcher mpirun -n3 --gpus-per-task=1 --gpu-visibility step ./rank',
    '0,1/1',
  ],
  ['a line under the shim', 'costep mpirun -np 3 ./rank', '0,1,2,3/'],
  ["a step's own line", 'costep run -n3 --gpus-per-task=1 mpirun -np 3 ./rank', '0,1/1'],
  ["a line in a step's script", 'costep run -n1 ./case.sh', '0,1,2,3/2'],
];

describe.skipIf(CPUS.length < 2).each(['openmpi4', 'openmpi5', 'mpich'])('under %s', (mpi) => {
  test.each(WAYS)(
    "%s gives each rank its node and its own core, and keeps mpirun's code",
    async (_, line, gpus) => {
      const ran = await sh(`${JOB}; export FAKE_MPI=${mpi} HYDRA_BINDING=core; ${line}`, FILES);
      expect(ran.code, ran.err).toBe(7);
      const seen = ran.folder
        .lines('seen')
        .sort()
        .map((text) => text.split(' '));
      expect(seen.map(([, host, cpus]) => `${host} ${cpus}`)).toEqual([
        `n8 ${CPUS[0]}`,
        `n8 ${CPUS[1]}`,
        `n9 ${CPUS[0]}`,
      ]);
      expect(seen[1][3]).toBe(gpus);
    },
  );
});

test('a line that has the whole job says nothing, and one in a room with no GPU sees none', async () => {
  const ran = await sh(
    `${JOB}; export FAKE_MPI=mpich; costep mpirun -np 6 true; costep run --gres=none mpirun -np 1 ./rank`,
    FILES,
  );
  expect([ran.err, ran.folder.read('seen')]).toEqual(['', `0 n8 ${CPUS[0]} /\n`]);
});

test("the srun that Open MPI 5 is given can read Debian's release, and does not lie in the system's /tmp", async () => {
  const ran = await sh(`${JOB}; costep mpirun -np 1 true`, {
    ...FILES,
    'bin/srun': '#!/bin/sh\necho slurm-wlm 24.11.5\n',
    'bin/mpirun': `#!/bin/bash\n[[ $1 == --version ]] && exec echo 'mpirun (Open MPI) 5.0.7'; type -P srun; srun --version`,
  });
  expect(ran.out, ran.err).toMatch(/\/\.cache\/costep\/costep-shim-\w+\/srun\nslurm 24\.11\.5\n$/);
});

test.each([
  ['--launcher-arg=--map-by --launcher-arg=slot:PE=2', /binds each rank to 2 CPUs, and the step has no -c2/],
  ['--launcher-arg=--cpu-set --launcher-arg=0', /Give each rank's CPUs with -c/],
])("--launcher mpirun refuses %s, which would take other steps' cores", async (flags, reason) => {
  const ran = await sh(`${JOB}; FAKE_MPI=openmpi5 costep plan --launcher mpirun -n1 ${flags} true`, FILES);
  expect([ran.code, ran.err]).toEqual([125, expect.stringMatching(reason)]);
});

describe('without Slurm', () => {
  const local = (script) =>
    sh(`export PATH=$PROJECT/test/programs/mpi:$PATH FAKE_MPI=openmpi5 TWO_CPUS=${CPUS}; ${script}`, FILES);

  test('a step of several ranks fails at its mpirun, which one of one rank may call', async () => {
    const ran = await local(
      'costep run -O -n2 ./case.sh; echo $?; cat seen; costep run ./case.sh; wc -l <seen',
    );
    expect(ran.out).toBe('125\n3\n');
    expect(ran.err).toContain('add --calls-mpirun');
  });

  test('so does one whose script puts its MPI in front of PATH', async () => {
    const ran = await local(`costep run -O -n2 bash -c 'PATH=$PROJECT/test/programs/mpi:$PATH; . case.sh'`);
    expect([ran.code, ran.folder.has('seen')], ran.err).toEqual([125, false]);
  });

  test("a time limit leaves none of a line's ranks behind", async () => {
    const ran = await local(`costep run -t 0:01 mpirun -np 1 sh -c 'echo $$ >pid; exec sleep 60'; echo $?
      await sh -c '! grep -qs "(sleep) S" /proc/$(cat pid)/stat'`);
    expect([ran.out, ran.code], ran.err).toEqual(['124\n', 0]);
  });

  test('a run answers no connection that lacks its key', async () => {
    const ran = await local(`costep run bash -c 'COSTEP_CALLS=\${COSTEP_CALLS%,*},wrong mpirun -np 1 true'`);
    expect([ran.code, ran.err]).toEqual([0, expect.stringContaining("cannot reach the step's costep run")]);
  });
});

import { expect, test } from 'vitest';
import { mpirunCallsIn } from '../../src/launchers/mpirun/own-call.ts';
import { sh } from '../rig/local.ts';

test.each([
  ['cd c1 && mpirun -np 2 ./solver -n 9 >log', [{ ranks: 2 }]],
  ['(module load mpi; time A=1 timeout 60 mpiexec -n 4 -ppn 2 a)', [{ ranks: 4, perNode: 2 }]],
  ['mpirun -np 2 a && mpirun --np=3 b', [{ ranks: 2 }, { ranks: 3 }]],
  ['mpirun -np $N a; mpirun ./b -n 5', [{ ranks: 1 }, {}]],
  ['/opt/bin/mpirun -np 2 a', [{ ranks: 2, isByPath: true }]],
  ['taskset -c 0-1 mpirun --odd value -np 2 a', [{ ranks: 2 }]],
  ['train --launcher mpirun -n 4; which mpirun; cp mpirun -t bin', []],
  ['echo mpirun -np 2; grep "; mpirun " log; mpirun --version # mpirun a', []],
])('%s calls mpirun as %j', (line, calls) => {
  expect(mpirunCallsIn(['bash', '-c', line])).toEqual(calls);
});

const FILES = {
  'mpi/mpirun': '#!/bin/sh\necho "$@" $OMPI_MCA_hwloc_base_binding_policy\n',
  list: 'cd . && mpirun -np 2 solver >>log\n',
};

test('without Slurm, a line that holds mpirun runs once under -n2, and its ranks are left unbound', async () => {
  const ran = await sh('PATH=$PWD/mpi:$PATH costep run -O -n2 --commands list; cat log', FILES);
  expect(ran.out, ran.err).toBe('-np 2 solver none\n');
});

test("a plan gives a line its mpirun's ranks, and says what it cannot see", async () => {
  const ran = await sh(`costep plan --allocation 'n[1-2]' --node-cpus 4 --json --commands list`, {
    list: 'mpirun -np 3 a\nmpirun -np $N b\n/opt/mpirun -np 2 c\n',
  });
  expect(
    JSON.parse(ran.out).steps.map(({ hosts }) => hosts.length),
    ran.err,
  ).toEqual([3, 1, 2]);
  expect(ran.err).toMatch(/line-3: mpirun is called by its path/);
});

test('--calls-mpirun holds room for the ranks, and runs the script once', async () => {
  const planned = await sh(
    `costep plan --allocation 'n[1-2]' --node-cpus 4 --json --calls-mpirun -n3 ./case.sh`,
  );
  expect([planned.err, JSON.parse(planned.out).steps[0].hosts]).toEqual(['', ['n1', 'n1', 'n1']]);
  const ran = await sh('costep run -O -n2 --calls-mpirun sh -c "echo once"');
  expect(ran.out, ran.err).toBe('once\n');
});

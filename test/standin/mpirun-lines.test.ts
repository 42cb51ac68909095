import { expect, test } from 'vitest';
import { mpirunCallsIn } from '../../src/launchers/mpirun/line.ts';
import { sh } from '../rig/local.ts';

test.each([
  ['cd c1 && mpirun -np 2 ./solver -n 9 >log', [{ ranks: 2 }]],
  ['(module load mpi; time A=1 timeout 60 mpiexec -n 4 -ppn 2 a)', [{ ranks: 4, perNode: 2 }]],
  ['mpirun -np 2 a && mpirun --np=3 b', [{ ranks: 2 }, { ranks: 3 }]],
  ['mpirun -np $N a; mpirun ./b -n 5', [{}, {}]],
  ['/opt/bin/mpirun -np 2 a', [{ ranks: 2, obstacle: expect.stringContaining('/opt/bin/mpirun') }]],
  ['mpirun -np 2 -H n1 a', [{ ranks: 2, obstacle: 'names its own hosts' }]],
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
  ).toEqual([3, 8, 2]);
  expect(ran.err).toMatch(
    /line-2: mpirun's -np is not written out.*line-3: mpirun is called as \/opt\/mpirun/s,
  );
});

const SCRIPTS = {
  'case.sh': '#!/bin/bash\ncd $1\nmpirun -np 3 ./solver >log\n',
  'c1/Allrun': '#!/usr/bin/env sh\nif true; then mpiexec -n $N solver; fi\n',
  'serial.sh': '#!/bin/bash\n# mpirun -np 2 solver\necho mpirun\n',
  'notes.py': '#!/usr/bin/env python3\nmpirun = 2\n',
};
const planOf = (list, flags = '') =>
  sh(`costep plan --allocation 'n[1-2]' --node-cpus 4 --json ${flags} --commands list`, { ...SCRIPTS, list });

test.each([
  ['./case.sh c1', /line-1: "case.sh" calls mpirun, .* Add --calls-mpirun -n 3\./],
  ['time bash -e case.sh c1 >out', /"case.sh" calls mpirun/],
  ['(cd c1 && ./Allrun)', /"Allrun" calls mpirun, .* -n RANKS/],
  ['./serial.sh; ./notes.py; cat case.sh; ./missing.sh; c1', /^$/],
])('the scripts of the line %s are searched for mpirun', async (line, warning) => {
  expect((await planOf(`${line}\n`)).err).toMatch(warning);
});

test('--calls-mpirun holds room for the ranks, and runs the script once', async () => {
  const planned = await planOf('./case.sh c1\n', '--calls-mpirun -n3');
  expect([planned.err, JSON.parse(planned.out).steps[0].hosts]).toEqual(['', ['n1', 'n1', 'n1']]);
  const ran = await sh('costep run -O -n2 --calls-mpirun sh -c "echo once"');
  expect(ran.out, ran.err).toBe('once\n');
});

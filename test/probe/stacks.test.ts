import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseProcesses, processesOf } from '../../src/probe/processes.ts';
import { parseStack } from '../../src/probe/stacks.ts';
import { mergeStacks, stackLines } from '../../src/report/processes.ts';
import '../rig/seed.ts';

const framesOf = (text) => parseStack(text.split('\n'));

test.each([
  [
    `eu-stack
TID 7:
#0  0x00007f026bce6503 opal_progress
#1  0x00007f026bceae53
#2  0x00007f026bceae54 PMPI_Recv
#3  0x0000555a880234af exchange
    /home/a/hang.c:9:5
#4  0x0000555a88022f81 main
    /home/a/hang.c:17:3
#5  0x00007f026bc3e305 __libc_start_main@@GLIBC_2.34
#6  0x0000555a8801f621 _start`,
  ],
  [
    `gdb
0x00007f026bce6503 in opal_progress () from /lib/libopen-pal.so.40
#0  0x00007f026bce6503 in opal_progress () from /lib/libopen-pal.so.40
#1  0x00007f026bceae53 in ?? () from /lib/libmpi.so.40
#2  0x00007f026bceae54 in PMPI_Recv () from /lib/libmpi.so.40
#3  exchange (rank=...) at /home/a/hang.c:9
#4  0x0000555a88022f81 in main (argc=..., argv=...) at hang.c:17
[Inferior 1 (process 7) detached]`,
  ],
])('a stack ends at the MPI call, whichever tool read it', (text) => {
  expect(framesOf(text)).toEqual({ frames: ['MPI_Recv', 'exchange (hang.c:9)', 'main (hang.c:17)'] });
});

test("a Python stack is the main thread's, with the MPI call and no other native frame", () => {
  const text = `py-spy
Process 7: python3 a.py
Thread 9 (idle): "Thread-1"
    run (threading.py:975)
Thread 7 (active): "MainThread"
    opal_progress (libopen-pal.so.40)
    PMPI_Barrier (libmpi.so.40)
    __pyx_pw_Barrier (MPI.c:1200)
    train (a.py:3)
    <module> (a.py:5)
    0x7fb6d03d024a (libc.so.6)`;
  expect(framesOf(text).frames).toEqual(['MPI_Barrier', 'train (a.py:3)', '<module> (a.py:5)']);
});

test.each([
  ['none', 'is on PATH'],
  ['eu-stack\neu-stack: dwfl_linux_proc_report pid 7: Permission denied', 'forbids tracing'],
  ['gdb\nptrace: Operation not permitted.\nNo stack.', 'forbids tracing'],
  ['gdb', 'gdb did not answer'],
])('%j says why there is no stack', (text, why) => {
  expect(framesOf(text)).toEqual({ frames: [], fault: expect.stringContaining(why) });
});

test('every rank is in the one group that has its stack, and the text stays short', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(30), { minLength: 1, maxLength: 1000, size: 'max' }), (places) => {
      const processes = places.map((place, rank) => ({
        rank,
        host: `n${rank >> 4}`,
        command: 'a',
        stack: { frames: [`f${place}`] },
      }));
      const found = mergeStacks(processes).flatMap(({ ranks, frames }) =>
        ranks.map((rank) => [rank, frames[0]]),
      );
      expect(found.sort((a, b) => a[0] - b[0])).toEqual(places.map((place, rank) => [rank, `f${place}`]));
      expect(mergeStacks(processes)).toHaveLength(new Set(places).size);
      expect(stackLines(processes).length).toBeLessThan(20);
    }),
    { numRuns: 20 },
  );
});

test("a process has the rank that was set within the step, and not an enclosing step's", () => {
  const line = (pid, parent, command, settings) =>
    `${settings} 0 ${pid} (${command}) S ${parent} ${pid} 0 0 0`;
  const all = parseProcesses('n1', [
    line(10, 1, 'bash', 'PMI_RANK=7,'),
    line(11, 10, 'mpirun', 'PMI_RANK=7,COSTEP_RANK=0,'),
    line(12, 11, 'solver', 'PMI_RANK=7,COSTEP_RANK=0,OMPI_COMM_WORLD_RANK=3,'),
    line(13, 12, 'helper', '-'),
    line(14, 1, 'stranger', 'COSTEP_RANK=1,'),
  ]);
  const found = processesOf(all, 'claim', new Map([[10, 0]]));
  expect(found.map(({ command, rank, isWrapper }) => `${command} ${rank} ${isWrapper}`)).toEqual([
    'bash 0 true',
    'mpirun 0 true',
    'solver 3 false',
    'helper 3 false',
  ]);
});

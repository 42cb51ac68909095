import { expect, test } from 'vitest';
import { librariesIn } from '../../scripts/node-libraries.js';

const USUAL = ['libdl.so.2', 'libstdc++.so.6', 'libm.so.6', 'libgcc_s.so.1', 'libpthread.so.0', 'libc.so.6'];

const ldd = (names: string[]) =>
  [
    '\tlinux-vdso.so.1 (0x00007ffd)',
    ...names.map((name) => `\t${name} => /lib/x86_64-linux-gnu/${name} (0x00007f10)`),
    '\t/lib64/ld-linux-x86-64.so.2 (0x00007f20)',
  ].join('\n');

const unusualLibraries = (output) => librariesIn(output, '/usr').unusual;

test('the single executable may need glibc and the C++ library, and nothing else', () => {
  expect(unusualLibraries(ldd(USUAL))).toEqual([]);
  expect(unusualLibraries(ldd(['libatomic.so.1', ...USUAL]))).toEqual(['libatomic.so.1']);
  expect(unusualLibraries(ldd(['libnode.so.108', ...USUAL]))).toEqual(['libnode.so.108']);
});

test("the libraries of conda-forge's Node.js go with it", () => {
  const libnode = '/opt/conda/bin/../lib/libnode.so.147';
  const output = `\tlibnode.so.147 => ${libnode} (0x00007f30)\n${ldd(USUAL)}`;
  expect(librariesIn(output, '/opt/conda')).toEqual({ own: [libnode], unusual: [] });
});

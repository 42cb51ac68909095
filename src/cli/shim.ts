import { print } from '../base/output.ts';
import { pathLine, writeShim } from '../shim/write.ts';
import type { Invocation } from './invocation.ts';

export function shimCommand({ options }: Invocation<'shim'>): number {
  const { csh, mpirun = false } = options;
  const folder = writeShim(process.env, mpirun);
  print([pathLine(folder, csh ? 'csh' : 'sh', mpirun)]);
  return 0;
}

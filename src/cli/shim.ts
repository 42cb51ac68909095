import { print } from '../base/output.ts';
import { settle } from '../request/options/raw.ts';
import { SHIM_OPTIONS } from '../request/options/table.ts';
import { pathLine, writeShim } from '../shim/write.ts';
import type { Invocation } from './invocation.ts';

export function shimCommand({ options }: Invocation): number {
  const { csh, mpirun = false } = settle(SHIM_OPTIONS, options);
  const folder = writeShim(process.env, mpirun);
  print([pathLine(folder, csh ? 'csh' : 'sh', mpirun)]);
  return 0;
}

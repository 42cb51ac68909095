import { realpathSync } from 'node:fs';
import { print } from '../base/output.ts';
import { SHIM_OPTIONS } from '../request/options.ts';
import { settle } from '../request/raw-options.ts';
import { pathLine, writeShim } from '../standin/shim.ts';
import type { Invocation } from './parser.ts';

export function shimCommand({ options }: Invocation): number {
  const { csh } = settle(SHIM_OPTIONS, options);
  print([pathLine(writeShim(ownCommand(), process.env), csh ? 'csh' : 'sh')]);
  return 0;
}

/** The words that start this very costep, whatever PATH holds later. The single executable is its own Node.js. */
function ownCommand(): string[] {
  const isSingle = process.getBuiltinModule('node:sea').isSea();
  return isSingle ? [process.execPath] : [process.execPath, realpathSync(process.argv[1] ?? '')];
}

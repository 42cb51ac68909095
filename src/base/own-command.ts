import { realpathSync } from 'node:fs';

/** The words that start this very costep, whatever PATH holds later. The single executable is its own Node.js. */
export function ownCommand(): string[] {
  const isSingle = process.getBuiltinModule('node:sea').isSea();
  return isSingle ? [process.execPath] : [process.execPath, realpathSync(process.argv[1] ?? '')];
}

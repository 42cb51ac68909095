import { BASH, commandLine } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import { piecesOf } from '../shell/pieces.ts';
import source from './become.sh';

const piece = piecesOf(source);
const BECOME = `_costep_become() { ${piece('_costep_become')}; }; _costep_become`;

export const KEEPING_GIVEN_VARIABLES = piece('keep_given_variables');

/** `-p` keeps bash from acting on SHELLOPTS, BASH_ENV and exported functions, which it still passes on. */
export function isolatedBash(script: string, ...words: string[]): string[] {
  return [BASH, '--norc', '-p', '-c', script, 'costep', ...words];
}

/** Bash that becomes `command`, itself words of bash, with the variables that bash was given and these changes. */
export function becoming(changes: Environment, command: string): string {
  const words = Object.entries(changes).map(([name, value]) =>
    value === undefined ? name : `${name}=${value}`,
  );
  return `${BECOME} ${commandLine([...words, '--'])} ${command}`;
}

/**
 * Runs `command` with costep's last `wordCount` arguments, and the variables in `names`, as the bytes that they
 * came as. Node.js spoils what is not UTF-8.
 */
export function withRawBytes(command: string[], wordCount: number, names: string[]): string[] {
  const changes = '"${_costep_variables[@]}" --';
  const script = [
    `_costep() { ${piece('read_parents_bytes')}; }`,
    `_costep ${commandLine(names)}`,
    `${BECOME} ${changes} "$@" "\${_costep_words[@]:\${#_costep_words[@]}-${wordCount}}"`,
  ];
  return isolatedBash(script.join('; '), ...command);
}

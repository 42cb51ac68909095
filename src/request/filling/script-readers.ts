import { basename } from 'node:path';
import { range } from '../../base/lists.ts';
import { programIndex } from './shell-words.ts';

/** A program that reads some of its arguments, or its input, as shell code. */
export interface ScriptReader {
  /** The program's place among the command's words. */
  index: number;
  /** "trap", "flock -c". */
  name: string;
  /** The places of those arguments among the command's words. */
  indexes: number[];
}

const BOURNE_SHELL = /^(ba|da|z|k)?sh$/;
const ANY_SHELL = /^((ba|da|z|k|a|c|tc|fi|rba|mk)?sh|\$\{?(SHELL|BASH)\}?)$/;
/** Programs that run the rest of their arguments as a command. */
const WRAPPER = /^(env|exec|ionice|nice|nohup|numactl|setsid|stdbuf|sudo|taskset|time|timeout|xargs)$/;
const SSH_OPTION_WITH_VALUE = /^-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]$/;

/** For each program, which of its arguments are shell code. */
const SCRIPT_ARGUMENTS: Record<string, (given: string[]) => number[]> = {
  eval: (given) => range(given.length),
  alias: (given) => range(given.length),
  trap: (given) => [given[0] === '--' ? 1 : 0],
  flock: commandOption,
  su: commandOption,
  runuser: commandOption,
  script: commandOption,
  sg: (given) => [given.length - 1],
  sbatch: (given) => optionValue(given, /^--wrap(=|$)/),
  watch: (given) => (given.some((word) => /^(-x|--exec)$/.test(word)) ? [] : range(given.length)),
  parallel(given) {
    const inputs = given.findIndex((word) => word.startsWith(':::'));
    return given.some((word) => /^(-q|--quote)$/.test(word)) ? [] : range(inputs < 0 ? given.length : inputs);
  },
  ssh(given) {
    const host = given.findIndex(
      (word, i) => !word.startsWith('-') && !SSH_OPTION_WITH_VALUE.test(given[i - 1] ?? ''),
    );
    return range(given.length - host - 1, host + 1);
  },
};

/** In `bash -c SCRIPT`, wherever it stands in the command, SCRIPT is shell text and no mere argument. */
export function scriptIndex(command: readonly string[]): number {
  const shell = shellIndex(command);
  return shell < 0 ? -1 : scriptOfShell(command, shell);
}

export function shellIndex(command: readonly string[]): number {
  return command.findIndex((word) => BOURNE_SHELL.test(basename(word)));
}

export function scriptReadersIn(words: readonly string[]): ScriptReader[] {
  const shells = words.flatMap((word, index) => {
    const script = ANY_SHELL.test(basename(word)) ? scriptOfShell(words, index) : -1;
    return script < 0 ? [] : [{ name: `${basename(word)} -c`, indexes: [script], index }];
  });
  // With its -c, such a word is the program behind any wrapper: `apptainer exec IMAGE flock`.
  const wrapped = words.findIndex((word) => /(^|\/)(flock|runuser)$/.test(word));
  const locker = wrapped < 0 || Object.hasOwn(SCRIPT_ARGUMENTS, programOf(words).name) ? 0 : wrapped;
  const { name, index: offset, given } = programOf(words.slice(locker));
  const index = offset + locker;
  const own = Object.hasOwn(SCRIPT_ARGUMENTS, name) ? SCRIPT_ARGUMENTS[name]?.(given) : undefined;
  return own ? [{ name, index, indexes: own.map((i) => index + 1 + i) }, ...shells] : shells;
}

/** The program that a command runs in the end, behind `env`, `timeout 5` and the like. */
export function programOf(words: readonly string[]): { name: string; index: number; given: string[] } {
  let index = programIndex(words);
  while (WRAPPER.test(basename(words[index] ?? ''))) {
    index++;
    while (/^(-|\d|\w+=)/.test(words[index] ?? '')) index += /^-[uCsk]$/.test(words[index] ?? '') ? 2 : 1;
  }
  return { name: basename(words[index] ?? ''), index, given: words.slice(index + 1) };
}

/** `bash`, `bash -s`, `ssh HOST`, `ssh HOST bash`, `sbatch`: with no script among its arguments, it runs what it is fed. */
export function runsItsInput(words: readonly string[]): boolean {
  const { name, given } = programOf(words);
  const hasNoFile = given.every((word) => /^[-+]|^\/dev\/stdin$|^pipefail$/.test(word));
  if (name === 'ssh' && SCRIPT_ARGUMENTS.ssh?.(given).length === 0) return true;
  if (/^(sbatch|source|\.|parallel)$/.test(name)) return hasNoFile;
  if (ANY_SHELL.test(name)) return hasNoFile || given.includes('-s') || given.includes('/dev/stdin');
  return (
    !/^(grep|echo|printf|which)$/.test(name) &&
    ANY_SHELL.test(basename(words.findLast((word) => !word.startsWith('-')) ?? ''))
  );
}

/** The file that a command runs as a script: that of `bash FILE`, `source FILE` or `sbatch FILE`, or else its program. */
export function scriptFileOf(words: readonly string[]): number {
  const { name, index, given } = programOf(words);
  if (!ANY_SHELL.test(name) && !/^(source|\.|sbatch)$/.test(name)) return index;
  return index + 1 + given.findIndex((word) => !/^[-+]|^pipefail$/.test(word));
}

function scriptOfShell(command: readonly string[], shell: number): number {
  let hasScript = false;
  for (let i = shell + 1; i < command.length; i++) {
    const word = command[i] ?? '';
    if (!/^[-+]/.test(word)) return hasScript ? i : -1;
    hasScript ||= /^-\w*c/.test(word);
    if (/^([-+]\w*o|--rcfile|--init-file)$/i.test(word)) i++;
  }
  return -1;
}

function commandOption(given: string[]): number[] {
  return optionValue(given, /^(-[a-z]*c$|--command(=|$))/);
}

/** Options end at the second word that is none: the `-c` of `flock FILE gcc -c x.c` is gcc's. */
function optionValue(given: string[], option: RegExp): number[] {
  const index = given.findIndex((word) => option.test(word));
  const operands = given
    .slice(0, index)
    .filter((word, i) => !/^(-|\d+$)/.test(word) && !/^-\w$/.test(given[i - 1] ?? ''));
  if (index < 0 || operands.length > 1) return [];
  return [given[index]?.includes('=') ? index : index + 1];
}

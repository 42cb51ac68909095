import { basename } from 'node:path';
import { range } from '../base/lists.ts';
import { programIndex, type SimpleCommand, type Span, unquoted } from './shell-words.ts';

/** A program that reads some of its arguments, or its input, as shell code. */
export interface ScriptReader {
  /** "trap", "flock -c". */
  name: string;
  /** The places of those arguments among the command's words. */
  indexes: number[];
}

/** Text of a script that the shell expands, and that `name` then reads as shell code again. */
export interface SecondReading {
  name: string;
  spans: Span[];
  /** The reader is a shell that another program starts, which may have cleared the environment. */
  isWrapped: boolean;
}

const BOURNE_SHELL = /^(ba|da|z|k)?sh$/;
const ANY_SHELL = /^((ba|da|z|k|a|c|tc|fi)?sh|\$\{?(SHELL|BASH)\}?)$/;
/** Programs that run the rest of their arguments as a command. */
const WRAPPER = /^(env|exec|nice|nohup|setsid|stdbuf|sudo|taskset|timeout|xargs)$/;
const SSH_OPTION_WITH_VALUE = /^-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]$/;

/** For each program, which of its arguments are shell code. */
const SCRIPT_ARGUMENTS: Record<string, (given: string[]) => number[]> = {
  eval: (given) => range(given.length),
  alias: (given) => range(given.length),
  trap: (given) => [given[0] === '--' ? 1 : 0],
  source: substitutedFile,
  '.': substitutedFile,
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

export function scriptReadersIn(words: readonly string[]): (ScriptReader & { index: number })[] {
  const shells = words.flatMap((word, index) => {
    const script = ANY_SHELL.test(basename(word)) ? scriptOfShell(words, index) : -1;
    return script < 0 ? [] : [{ name: `${basename(word)} -c`, indexes: [script], index }];
  });
  const { name, index, given } = programOf(words);
  const own = Object.hasOwn(SCRIPT_ARGUMENTS, name) ? SCRIPT_ARGUMENTS[name]?.(given) : undefined;
  return own ? [{ name, index, indexes: own.map((i) => index + 1 + i) }, ...shells] : shells;
}

export function secondReadingsIn(script: string, commands: readonly SimpleCommand[]): SecondReading[] {
  const wordsOf = ({ words }: SimpleCommand) => words.map(({ from, to }) => unquoted(script.slice(from, to)));
  return commands.flatMap((command) => {
    const words = wordsOf(command);
    const fromArguments = scriptReadersIn(words).map(({ name, indexes, index }) => ({
      name,
      spans: indexes.flatMap((i) => command.words[i] ?? []),
      isWrapped: index > programIndex(words),
    }));
    const input = command.redirections
      .filter(({ operator }) => operator.includes('<<'))
      .map(({ target }) => target);
    const { name, index } = programOf(words);
    const printed = name === 'echo' || name === 'printf' ? command.words.slice(index + 1) : [];
    let reader: SimpleCommand | undefined = command;
    while (reader && !runsItsInput(wordsOf(reader))) reader = reader.pipedTo;
    if (!reader) return fromArguments;
    return [
      ...fromArguments,
      { name: programOf(wordsOf(reader)).name, spans: [...input, ...printed], isWrapped: false },
    ];
  });
}

/** The program that a command runs in the end, behind `env`, `timeout 5` and the like. */
function programOf(words: readonly string[]): { name: string; index: number; given: string[] } {
  let index = programIndex(words);
  while (WRAPPER.test(basename(words[index] ?? ''))) {
    index++;
    while (/^(-|\d|\w+=)/.test(words[index] ?? '')) index++;
  }
  return { name: basename(words[index] ?? ''), index, given: words.slice(index + 1) };
}

/** `bash`, `bash -s`, `ssh HOST`, `ssh HOST bash`, `sbatch`: with no script among its arguments, it runs what it is fed. */
function runsItsInput(words: readonly string[]): boolean {
  const { name, given } = programOf(words);
  const hasNoFile = given.every((word) => /^[-+]|^\/dev\/stdin$|^pipefail$/.test(word));
  if (name === 'ssh' && SCRIPT_ARGUMENTS.ssh?.(given).length === 0) return true;
  if (/^(sbatch|source|\.|parallel)$/.test(name)) return hasNoFile;
  if (ANY_SHELL.test(name)) return hasNoFile || given.includes('-s');
  return (
    !/^(grep|echo|printf|which)$/.test(name) &&
    ANY_SHELL.test(basename(words.findLast((word) => !word.startsWith('-')) ?? ''))
  );
}

function scriptOfShell(command: readonly string[], shell: number): number {
  let hasScript = false;
  for (let i = shell + 1; i < command.length; i++) {
    const word = command[i] ?? '';
    if (!/^[-+]/.test(word)) return hasScript ? i : -1;
    hasScript ||= /^-\w*c/.test(word);
    if (/^[-+]\w*o$/i.test(word)) i++;
  }
  return -1;
}

/** `source <(echo ...)`. */
function substitutedFile(given: string[]): number[] {
  return /^<\(\s*(echo|printf)\s/.test(given[0] ?? '') ? [0] : [];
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

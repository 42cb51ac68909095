import { normalize } from 'node:path';
import { programOf, runsItsInput, scriptFileOf, scriptReadersIn } from './script-readers.ts';
import { programIndex, type ShellWord, type SimpleCommand, textsOf } from './shell-words.ts';

/** Text of a script that the shell expands, and that `name` then reads as shell code again. */
export interface SecondReading {
  name: string;
  words: ShellWord[];
  /** The reader is a shell that another program starts, which may have cleared the environment. */
  isWrapped?: boolean;
}

/**
 * The arguments of `eval`, `flock -c` and the like, and the variables in them. The rest is blunt: once a script feeds
 * a shell, by a pipe or a file of its own, all that it prints and all its here-documents count.
 */
export function secondReadingsIn(commands: readonly SimpleCommand[]): SecondReading[] {
  const fed = fedShellIn(commands);
  const direct = commands.flatMap((command, at): SecondReading[] => {
    const [{ words }, texts] = [command, textsOf(command)];
    const readings = scriptReadersIn(texts).map(({ name, indexes, index }) => ({
      name,
      words: indexes.flatMap((i) => words[i] ?? []),
      isWrapped: index > programIndex(texts),
    }));
    const next = textsOf(commands[at + 1]);
    const reader = runsItsInput(texts) ? texts : (fed ?? (splitsItsInput(next) ? next : undefined));
    if (!reader) return readings;
    const { name, index } = programOf(texts);
    const printed = [
      ...targetsOf(command, /<</),
      ...(/^(echo|printf)$/.test(name) ? words.slice(index + 1) : []),
    ];
    return [...readings, { name: reader[0] === 'xargs' ? 'xargs' : programOf(reader).name, words: printed }];
  });
  return [
    ...direct,
    ...commands.flatMap(({ words }) => words.flatMap((word) => throughVariable(word, direct))),
  ];
}

/** The words of the first command that runs a pipe, a `<(...)` or a file that the script writes. */
function fedShellIn(commands: readonly SimpleCommand[]): string[] | undefined {
  const ownFiles = commands
    .flatMap((command) => targetsOf(command, /^1?>[>|]?$/))
    .map(({ text }) => normalize(text));
  const fed = commands.find((command) => {
    const runsInput = runsItsInput(textsOf(command));
    const file = runsInput ? targetsOf(command, /^</)[0] : command.words[scriptFileOf(textsOf(command))];
    return file ? file.written.startsWith('<(') || ownFiles.includes(normalize(file.text)) : runsInput;
  });
  return fed && textsOf(fed);
}

function targetsOf({ redirections }: SimpleCommand, operators: RegExp): ShellWord[] {
  return redirections.flatMap(({ operator, target }) => (operators.test(operator) ? target : []));
}

/** xargs reads quotes and spaces as a shell does, unless it is given a delimiter or whole lines. */
function splitsItsInput([program, ...given]: string[]): boolean {
  return program === 'xargs' && !given.some((word) => /^(-\w*[0dIi]|--(null|delimiter|replace))/.test(word));
}

/** In `line="echo {v}"; eval $line`, the value reaches a second reader through a variable of the script's own. */
function throughVariable(word: ShellWord, readings: SecondReading[]): SecondReading[] {
  const [start = '', variable] = /^(\w+)\+?=/.exec(word.written) ?? [];
  if (!variable) return [];
  const use = `(?<!\\\\)\\$(${variable}\\b|\\{${variable}\\})`;
  const expanded = ({ written }: ShellWord) => written.replace(/("(?:[^"\\]|\\.)*")|'[^']*'/gs, '$1');
  return readings.flatMap(({ name, words }) => {
    const text = words.map(expanded).join(' ');
    if (!new RegExp(use).test(text)) return [];
    const isWholeCommand = new RegExp(`^"?${use}"?$`).test(text);
    const value = { ...word, from: word.from + start.length, text: word.text.slice(start.length) };
    return { name: `${name}, through $${variable},`, words: [isWholeCommand ? value : word] };
  });
}

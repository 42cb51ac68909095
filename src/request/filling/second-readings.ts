import { normalize } from 'node:path';
import { programOf, runsItsInput, scriptFileOf, scriptReadersIn } from './script-readers.ts';
import { programIndex, type SimpleCommand, type Span, unquoted } from './shell-words.ts';

/** Text of a script that the shell expands, and that `name` then reads as shell code again. */
export interface SecondReading {
  name: string;
  spans: Span[];
  /** The reader is a shell that another program starts, which may have cleared the environment. */
  isWrapped?: boolean;
}

/**
 * The arguments of `eval`, `flock -c` and the like, and the variables in them. The rest is blunt: once a script feeds
 * a shell, by a pipe or a file of its own, all that it prints and all its here-documents count.
 */
export function secondReadingsIn(script: string, commands: readonly SimpleCommand[]): SecondReading[] {
  const written = ({ from, to }: Span) => script.slice(from, to);
  const all = commands.map((command) => ({
    ...command,
    texts: command.words.map((word) => unquoted(written(word))),
  }));
  const targets = (operators: RegExp, { redirections }: SimpleCommand) =>
    redirections.flatMap(({ operator, target }) => (operators.test(operator) ? target : []));
  const pathOf = (span: Span) => normalize(unquoted(written(span)));
  const ownFiles = all.flatMap((command) => targets(/^1?>[>|]?$/, command)).map(pathOf);
  const fed = all.find((command) => {
    const [file] = runsItsInput(command.texts)
      ? targets(/^</, command)
      : [command.words[scriptFileOf(command.texts)]];
    return file
      ? written(file).startsWith('<(') || ownFiles.includes(pathOf(file))
      : runsItsInput(command.texts);
  });
  const direct = all.flatMap((command, at): SecondReading[] => {
    const { words, texts } = command;
    const { name, index } = programOf(texts);
    const next = all[at + 1];
    const reader = runsItsInput(texts)
      ? command
      : (fed ?? (splitsItsInput(next?.texts ?? []) ? next : undefined));
    const printed = [
      ...targets(/<</, command),
      ...(/^(echo|printf)$/.test(name) ? words.slice(index + 1) : []),
    ];
    return [
      ...scriptReadersIn(texts).map(({ name, indexes, index }) => ({
        name,
        spans: indexes.flatMap((i) => words[i] ?? []),
        isWrapped: index > programIndex(texts),
      })),
      ...(reader
        ? [{ name: reader.texts[0] === 'xargs' ? 'xargs' : programOf(reader.texts).name, spans: printed }]
        : []),
    ];
  });
  const assigned = commands
    .flatMap(({ words }) => words)
    .flatMap((word) => throughVariable(word, written, direct));
  return [...direct, ...assigned];
}

/** xargs reads quotes and spaces as a shell does, unless it is given a delimiter or whole lines. */
function splitsItsInput([program, ...given]: string[]): boolean {
  return program === 'xargs' && !given.some((word) => /^(-\w*[0dIi]|--(null|delimiter|replace))/.test(word));
}

/** In `line="echo {v}"; eval $line`, the value reaches a second reader through a variable of the script's own. */
function throughVariable(
  word: Span,
  written: (span: Span) => string,
  readings: SecondReading[],
): SecondReading[] {
  const [start = '', variable] = /^(\w+)\+?=/.exec(written(word)) ?? [];
  if (!variable) return [];
  const use = `(?<!\\\\)\\$(${variable}\\b|\\{${variable}\\})`;
  const expanded = (span: Span) => written(span).replace(/("(?:[^"\\]|\\.)*")|'[^']*'/gs, '$1');
  return readings.flatMap(({ name, spans }) => {
    const text = spans.map(expanded).join(' ');
    if (!new RegExp(use).test(text)) return [];
    const isWholeCommand = new RegExp(`^"?${use}"?$`).test(text);
    return {
      name: `${name}, through $${variable},`,
      spans: [{ ...word, from: word.from + (isWholeCommand ? start.length : 0) }],
    };
  });
}

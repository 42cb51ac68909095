import { normalize } from 'node:path';
import { programOf, runsItsInput, scriptFileOf, scriptReadersIn } from './script-readers.ts';
import { holds, programIndex, type SimpleCommand, type Span, unquoted } from './shell-words.ts';

/** Text of a script that the shell expands, and that `name` then reads as shell code again. */
export interface SecondReading {
  name: string;
  spans: Span[];
  /** The reader is a shell that another program starts, which may have cleared the environment. */
  isWrapped: boolean;
}

/** The last word of a group of commands, and the word that began it. */
const GROUP_STARTS = new Map([
  ['}', '{'],
  ['done', 'do'],
  ['fi', 'then'],
]);

export function secondReadingsIn(script: string, commands: readonly SimpleCommand[]): SecondReading[] {
  const textOf = ({ from, to }: Span) => unquoted(script.slice(from, to));
  const wordsOf = ({ words }: SimpleCommand) => words.map(textOf);
  const fed = commands.flatMap((command) => fedToShell(command, commands, textOf));
  return commands.flatMap((command) => {
    const words = wordsOf(command);
    const fromArguments = scriptReadersIn(words).map(({ name, indexes, index }) => ({
      name,
      spans: indexes.flatMap((i) => command.words[i] ?? []),
      isWrapped: index > programIndex(words),
    }));
    const { name, index } = programOf(words);
    const program = command.words[index];
    const reader = runsItsInput(words)
      ? name
      : fed.find(({ span }) => program && holds(span, program))?.reader;
    if (!reader) return fromArguments;
    const input = command.redirections.flatMap(({ operator, target }) =>
      operator.includes('<<') ? target : [],
    );
    const printed = name === 'echo' || name === 'printf' ? command.words.slice(index + 1) : [];
    return [...fromArguments, { name: reader, spans: [...input, ...printed], isWrapped: false }];
  });
}

/** The stretches of the script whose output a shell runs: through a pipe, a `<(...)` or a file that the script writes. */
function fedToShell(
  command: SimpleCommand,
  commands: readonly SimpleCommand[],
  textOf: (span: Span) => string,
): { span: Span; reader: string }[] {
  const wordsOf = ({ words }: SimpleCommand) => words.map(textOf);
  const nameOf = (one: SimpleCommand) => programOf(wordsOf(one)).name;
  const scriptOf = (one: SimpleCommand) =>
    runsItsInput(wordsOf(one))
      ? one.redirections.find(({ operator }) => operator === '<')?.target
      : one.words[scriptFileOf(wordsOf(one))];
  const own = scriptOf(command);
  if (own && textOf(own).startsWith('<(')) return [{ span: own, reader: nameOf(command) }];

  let piped = command.pipedTo;
  while (piped && !runsItsInput(wordsOf(piped))) piped = piped.pipedTo;
  const files = command.redirections.flatMap(({ operator, target }) =>
    /^1?>[>|]?$/.test(operator) ? normalize(textOf(target)) : [],
  );
  const runsFile = (other: SimpleCommand) =>
    [scriptOf(other) ?? []].flat().some((word) => files.includes(normalize(textOf(word))));
  const reader =
    piped ?? (files.length > 0 ? commands.slice(commands.indexOf(command) + 1).find(runsFile) : undefined);
  const [first, last] = [command.words[0], command.words.at(-1)];
  if (!reader || !first || !last) return [];
  const opener = GROUP_STARTS.get(textOf(first));
  const start = commands
    .flatMap(({ words }) => words[0] ?? [])
    .findLast((word) => word.from < first.from && textOf(word) === opener);
  return [{ span: { from: (start ?? first).from, to: last.to }, reader: nameOf(reader) }];
}

// yargs reads every command line but those with srun's or sbatch's grammar, and writes all help and completions.

import yargs, { type Argv } from 'yargs';
import { at, Refusal } from '../base/errors.ts';
import { unique } from '../base/lists.ts';
import { didYouMean } from '../base/suggest.ts';
import { VERSION } from '../base/version.ts';
import { listed, shown } from '../base/words.ts';
import { layered, optionIn, type RawOption, settle } from '../request/options/raw.ts';
import { describeOption, type Settled, type Table } from '../request/options/table.ts';
import { flag, oneOf } from '../request/options/values.ts';
import { notAFlag } from '../request/options/words.ts';
import { COMMANDS, type Command, type CommandName, isCommand, tableOf } from './commands.ts';

interface TypedCommand {
  command: CommandName;
  argument?: string;
  /** All of them, for a command that takes several. */
  arguments: string[];
  options: RawOption[];
}

/** A command with its options read. */
export type Invocation<Name extends CommandName> = Name extends unknown
  ? Omit<TypedCommand, 'options'> & {
      command: Name;
      options: OptionValues<(typeof COMMANDS)[Name]['groups']>;
    }
  : never;

type OptionValues<Groups> = Groups extends { Options: infer Own extends Table } ? Settled<Own> : object;

const COMPLETION_FLAG = '--get-yargs-completions';
/** Values stay as typed, since the option tables read them. `--sort -energy` has a value that starts with a dash. */
const AS_TYPED = {
  'camel-case-expansion': false,
  'dot-notation': false,
  'parse-numbers': false,
  'parse-positional-numbers': false,
  'nargs-eats-options': true,
  'strip-aliased': true,
};

/** The flags lie over the settings that apply to the command. */
export async function readInvocation(words: string[]): Promise<Invocation<CommandName> | undefined> {
  const typed = parseInvocation(words);
  if (!typed) return undefined;
  const table = tableOf(typed.command);
  const { loadSettings } = await import('../request/options/settings.ts');
  // A fault in the settings must not keep a script from its srun lines.
  const all = typed.command === 'shim' ? [] : await loadSettings(process.env);
  const settings = all.filter(({ name }) => !optionIn(table, name)?.once);
  const options = settle(table, layered(table, settings, typed.options));
  return { ...typed, options } as Invocation<CommandName>;
}

/** Nothing when the words asked for help, the version or completions, which are printed. */
export function parseInvocation(words: string[]): TypedCommand | undefined {
  const [first = 'help', ...rest] = words;
  const asked = words.find((word) => /^(--help|-h|--version|-V)$/.test(word));
  if (first === COMPLETION_FLAG) complete(rest);
  else if (first === 'help') allCommands().parse([...rest.slice(0, 1), '--help']);
  else if (asked && (first === asked || isCommand(first))) allCommands().parse([first, asked]);
  else if (first === 'completion') printCompletion(parseCommand(first, rest).argument);
  else if (isCommand(first)) return parseCommand(first, rest);
  else {
    const hint = first.startsWith('-')
      ? ' Put the command first, as in costep run -n 2 hostname.'
      : didYouMean(first, Object.keys(COMMANDS)) || ` The commands are ${listed(Object.keys(COMMANDS), 20)}.`;
    throw new Refusal(`unknown command ${shown(first)}.${hint}`);
  }
  return undefined;
}

function parseCommand(command: CommandName, words: string[]): TypedCommand {
  const table = tableOf(command);
  const parser = describe(newParser().help(false).version(false), COMMANDS[command], true)
    .updateStrings({ 'Not enough arguments following: %s': '--%s needs a value.' })
    .fail((message) => {
      throw new Refusal(message);
    });
  const plainWords = words.map((word) => withPlainFlag(word, table));
  const { _: positionals, $0: _, ...values } = parser.parseSync(plainWords);
  const options = Object.entries(values).flatMap(([name, given]) =>
    [given].flat().map((value) => checkedOption(command, name, value)),
  );
  const given = positionals.map(String);
  const { argument: expected }: Command = COMMANDS[command];
  const stray = expected?.many ? undefined : given[expected ? 1 : 0];
  if (stray !== undefined)
    throw new Refusal(`${shown(stray)} has no place in costep ${command}. See costep ${command} --help.`);
  if (given[0] && expected?.choices) oneOf(...expected.choices).parse(given[0]);
  return { command, argument: given[0], arguments: given, options };
}

/** yargs would read `--json=yes` as false. */
function withPlainFlag(word: string, table: Table): string {
  const [, name = '', value = ''] = /^--([^=]+)=(.*)/s.exec(word) ?? [];
  return optionIn(table, name)?.kind === flag
    ? `--${name}=${at(`--${name}`, () => flag.parse(value))}`
    : word;
}

function checkedOption(command: CommandName, name: string, value: unknown): RawOption {
  const table = tableOf(command);
  const option = optionIn(table, name);
  const [place, text] = [`${name.length > 1 ? '--' : '-'}${name}`, String(value)];
  if (!option) {
    const hint = name.length > 1 && didYouMean(name, Object.keys(table), '--');
    throw new Refusal(`unknown option ${shown(place)}.${hint || ` See costep ${command} --help.`}`);
  }
  if (option.kind.hint && value === false) throw notAFlag(name);
  if (text.startsWith('--')) throw new Refusal(`${place} needs a value.`);
  return { name, text, place };
}

function printCompletion(shell?: string): void {
  // yargs chooses the dialect by these.
  if (shell) Object.assign(process.env, { SHELL: shell, ZSH_NAME: '' });
  allCommands().showCompletionScript();
}

/** `words` start with the program's name and end with the word being typed. With no suggestion the shell offers files. */
function complete(words: string[]): void {
  const [, command = '', ...rest] = words;
  const [typing = '', before = ''] = rest.toReversed();
  const choices = isCommand(command) && optionIn(tableOf(command), before.slice(2))?.kind.choices;
  if (rest.length > 0 && !typing.startsWith('-'))
    process.stdout.write(choices ? `${choices.join('\n')}\n` : '');
  // yargs would offer -n as --n.
  else allCommands({ withShort: false }).parse([COMPLETION_FLAG, 'costep', command, ...rest.slice(-1)]);
}

function newParser(): Argv {
  return yargs().scriptName('costep').detectLocale(false).parserConfiguration(AS_TYPED).exitProcess(false);
}

function allCommands({ withShort } = { withShort: true }): Argv {
  const root = newParser()
    .usage(
      'costep runs job steps side by side in a Slurm allocation, and proves that they did.\n\nUsage: costep COMMAND [OPTIONS]',
    )
    .epilogue(
      `Example:\n  costep ${COMMANDS.run.examples[0]?.[0]}\n\ncostep COMMAND --help shows a command's options and examples.`,
    )
    .usageConfiguration({ 'hide-types': true })
    .version(VERSION)
    .alias({ help: 'h', version: 'V' })
    .wrap(Math.min(110, process.stdout.columns || 110));
  for (const [name, command] of Object.entries<Command>(COMMANDS)) {
    const { argument, summary } = command;
    root.command(argument ? `${name} [${argument.name}]` : name, summary, (inner) =>
      describe(inner, command, withShort),
    );
  }
  return root;
}

function describe(inner: Argv, command: Command, withShort: boolean): Argv {
  const { usage, summary, argument, groups, mostUsed = [], examples } = command;
  if (argument) inner.positional(argument.name, { describe: argument.help });
  const options = Object.entries(groups).flatMap(([title, table]) =>
    Object.entries(table).map(([name, option]) => ({ ...option, name, title })),
  );
  const leading = mostUsed.flatMap((wanted) => options.filter(({ name }) => name === wanted));
  for (const option of unique([...leading, ...options])) {
    const { name, title, kind, short } = option;
    inner.option(name, {
      type: kind.hint ? 'string' : 'boolean',
      requiresArg: Boolean(kind.hint),
      alias: withShort ? short : undefined,
      group: leading.includes(option) ? 'Most used:' : `${title}:`,
      describe: `${kind.hint ? `${kind.hint}: ` : ''}${describeOption(option)}`,
    });
  }
  const forms = usage.map((line) => `costep ${line}`).join('\n');
  const shownExamples = examples.map(([line, meaning]) => `# ${meaning}\ncostep ${line}`);
  return inner.usage([`${summary}.`, forms, 'Examples:', ...shownExamples].join('\n\n'));
}

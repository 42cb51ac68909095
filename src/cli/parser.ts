import yargs, { type Argv } from 'yargs';
import { at, Refusal } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { VERSION } from '../base/version.ts';
import { listed, shown } from '../base/words.ts';
import { describeOption, type Option, type Table } from '../request/options.ts';
import { optionIn, type RawOption } from '../request/raw-options.ts';
import { flag, oneOf } from '../request/values.ts';
import { COMMANDS, type Command, type CommandName } from './commands.ts';

export interface Invocation {
  command: CommandName;
  argument?: string;
  options: RawOption[];
}

const COMPLETION_FLAG = '--get-yargs-completions';

/** Reads a command line with no steps in it. Nothing when it asked for help, the version or completions, which are printed. */
export async function parseInvocation(words: string[]): Promise<Invocation | undefined> {
  const [first = 'help', ...rest] = words;
  const asked = words.find((word) => /^(--help|-h|--version|-V)$/.test(word));
  if (first === COMPLETION_FLAG) await complete(rest);
  else if (first === 'help') await described().parseAsync([...rest.slice(0, 1), '--help']);
  else if (asked && (first === asked || isCommand(first))) await described().parseAsync([first, asked]);
  else if (isCommand(first)) return read(first, rest);
  else {
    const hint = first.startsWith('-')
      ? ' Put the command first, as in costep run -n 2 hostname.'
      : didYouMean(first, Object.keys(COMMANDS)) || ` The commands are ${listed(Object.keys(COMMANDS), 9)}.`;
    throw new Refusal(`unknown command ${shown(first)}.${hint}`);
  }
  return undefined;
}

export function printCompletion(shell?: string): void {
  // yargs chooses the dialect by these.
  if (shell) Object.assign(process.env, { SHELL: shell, ZSH_NAME: '' });
  described().showCompletionScript();
}

/** `words` start with the program's name and end with the word being typed. With no suggestion the shell offers files. */
async function complete(words: string[]): Promise<void> {
  const [, command = '', ...rest] = words;
  const [typing = '', before = ''] = rest.toReversed();
  const choices = isCommand(command) && optionIn(tableOf(command), before.slice(2))?.kind.choices;
  if (rest.length > 0 && !typing.startsWith('-'))
    return void process.stdout.write(choices ? `${choices.join('\n')}\n` : '');
  // yargs would offer -n as --n.
  await described({ withShort: false }).parseAsync([COMPLETION_FLAG, 'costep', command, ...rest.slice(-1)]);
}

function tableOf(command: CommandName): Table {
  return Object.assign({}, ...Object.values(COMMANDS[command].groups));
}

function isCommand(word: string): word is CommandName {
  return Object.hasOwn(COMMANDS, word);
}

/** Takes in only the options that are used: yargs would lay out the whole help text on every start otherwise. */
function read(command: CommandName, words: string[]): Invocation {
  const { argument: expected }: Command = COMMANDS[command];
  const table = tableOf(command);
  const parser = plain().help(false).version(false);
  const used = new Set<string>();
  const checked = words.map((word) => {
    const [, dashes, typed = '', value] = /^(--?)([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    if (!dashes || word === '--') return word;
    const name = optionIn(table, typed) ? typed : typed.replace(/^no-/, '');
    const option = optionIn(table, name);
    if (!option) {
      const hint = didYouMean(typed, Object.keys(table), '--') || ` See costep ${command} --help.`;
      throw new Refusal(`unknown option ${shown(dashes + typed)}.${hint}`);
    }
    parser.option(name, typeOf(option));
    used.add(name);
    // yargs would read --json=yes as false.
    return option.kind.hint || value === undefined
      ? word
      : `--${typed}=${at(`--${typed}`, () => flag.parse(value))}`;
  });
  const values = parser.parseSync(checked);
  const [argument, extra] = values._.map(String);
  const stray = expected ? extra : argument;
  if (stray !== undefined)
    throw new Refusal(`${shown(stray)} has no place in costep ${command}. See costep ${command} --help.`);
  if (argument && expected?.choices) oneOf(...expected.choices).parse(argument);
  return {
    command,
    argument,
    options: [...used].map((name) => ({ name, text: String(values[name]), place: `--${name}` })),
  };
}

function typeOf({ kind }: Option) {
  return kind.hint ? ({ type: 'string', nargs: 1 } as const) : ({ type: 'boolean' } as const);
}

function plain(): Argv {
  return yargs()
    .scriptName('costep')
    .detectLocale(false)
    .parserConfiguration({
      'parse-numbers': false,
      'parse-positional-numbers': false,
      'camel-case-expansion': false,
      'dot-notation': false,
      'duplicate-arguments-array': false,
    })
    .exitProcess(false)
    .fail((message) => {
      throw new Refusal(`${message.replace(/Not enough arguments following: (.*)/, '--$1 needs a value')}.`);
    });
}

/** All the commands with their texts, for help and completion. */
function described({ withShort } = { withShort: true }): Argv {
  const root = plain()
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

function describe(
  inner: Argv,
  { usage, summary, argument, groups, examples }: Command,
  withShort: boolean,
): Argv {
  if (argument) inner.positional(argument.name, { describe: argument.help });
  for (const [group, table] of Object.entries(groups)) {
    for (const [name, option] of Object.entries(table)) {
      const { kind, short } = option;
      inner.option(name, {
        ...typeOf(option),
        alias: withShort ? short : undefined,
        group: `${group}:`,
        describe: `${kind.hint ? `${kind.hint}: ` : ''}${describeOption(option)}`,
      });
    }
  }
  return inner
    .usage(`${summary}.\n\n${usage.map((line) => `costep ${line}`).join('\n')}`)
    .epilogue(
      `Examples:\n\n${examples.map(([line, meaning]) => `# ${meaning}\ncostep ${line}`).join('\n\n')}`,
    );
}

import yargs, { type Argv } from 'yargs';
import { at, Refusal } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { VERSION } from '../base/version.ts';
import { listed, shown } from '../base/words.ts';
import { type Given, optionIn } from '../request/given.ts';
import type { Table } from '../request/options.ts';
import { flag } from '../request/values.ts';
import { COMMANDS, type Command, type CommandName } from './commands.ts';

export interface Invocation {
  command: CommandName;
  argument?: string;
  options: Given[];
}

export const COMPLETION_FLAG = '--get-yargs-completions';

/** Reads a command line with no steps in it. Nothing when it asked for help, the version or completions, which are printed. */
export async function parseInvocation(words: string[]): Promise<Invocation | undefined> {
  const [first = '--help'] = words;
  if (!first.startsWith('-') && first !== 'help' && !isCommand(first)) {
    const hint =
      didYouMean(first, Object.keys(COMMANDS)) || ` The commands are ${listed(Object.keys(COMMANDS), 9)}.`;
    throw new Refusal(`unknown command ${shown(first)}.${hint}`);
  }
  const table = isCommand(first) ? tableOf(COMMANDS[first]) : {};
  let invocation: Invocation | undefined;
  const asksForHelp = first === 'help' || words.length === 0;
  await parser(
    words.includes('--help') || words.includes('-h') || first === COMPLETION_FLAG || asksForHelp,
    (found) => {
      invocation = found;
    },
  ).parseAsync(
    asksForHelp ? [...words.slice(1, 2), '--help'] : words.map((word) => checked(word, table, first)),
  );
  return invocation;
}

export function printCompletion(shell?: string): void {
  // yargs chooses the dialect by these.
  if (shell) Object.assign(process.env, { SHELL: shell, ZSH_NAME: '' });
  parser(false, () => {}).showCompletionScript();
}

function isCommand(word: string): word is CommandName {
  return Object.hasOwn(COMMANDS, word);
}

function tableOf({ groups }: Command): Table {
  return Object.assign({}, ...Object.values(groups));
}

/** yargs would name an unknown option with no repair, and read `--json=yes` as false. */
function checked(word: string, table: Table, command: string): string {
  const [, name, value] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
  if (!name || command === COMPLETION_FLAG || name === 'help' || name === 'version') return word;
  const option = optionIn(table, name) ?? optionIn(table, name.replace(/^no-/, ''));
  if (option)
    return option.kind.hint || value === undefined
      ? word
      : `--${name}=${at(`--${name}`, () => flag.parse(value))}`;
  const help = isCommand(command)
    ? ` See costep ${command} --help.`
    : ' Put the command first, as in costep run -n 2 hostname.';
  throw new Refusal(
    `unknown option ${shown(`--${name}`)}.${didYouMean(name, Object.keys(table), '--') || help}`,
  );
}

/** Without `describes`, the texts that only help needs are left out, since yargs is slow to take them in. */
function parser(describes: boolean, found: (invocation: Invocation) => void): Argv {
  const root = yargs()
    .scriptName('costep')
    .locale('en')
    .parserConfiguration({
      'parse-numbers': false,
      'parse-positional-numbers': false,
      'camel-case-expansion': false,
      'dot-notation': false,
      'duplicate-arguments-array': false,
    })
    .usage(
      'costep runs job steps side by side in a Slurm allocation, and proves that they did.\n\nUsage: costep COMMAND [OPTIONS]',
    )
    .example('', `costep ${COMMANDS.run.examples[0]?.[0]}`)
    .epilogue('costep COMMAND --help shows the options of a command. The manual is: man costep')
    .usageConfiguration({ 'hide-types': true })
    .version(VERSION)
    .alias({ help: 'h', version: 'V' })
    .wrap(Math.min(110, process.stdout.columns || 110))
    .demandCommand(1, 'Give a command, as in costep run -n 2 hostname')
    .strict()
    .exitProcess(false)
    .fail((message, error) => {
      throw error instanceof Refusal || !message
        ? error
        : new Refusal(`${message.replace(/\s*\n\s*/g, ' ')}. See --help.`);
    });
  for (const [name, command] of Object.entries<Command>(COMMANDS)) {
    const { argument } = command;
    root.command(
      argument ? `${name} [${argument.name}]` : name,
      command.summary,
      (inner) => define(inner, command, describes),
      (values) => {
        const options = Object.keys(tableOf(command)).flatMap((option) =>
          values[option] === undefined
            ? []
            : [{ name: option, text: String(values[option]), place: `--${option}` }],
        );
        found({
          command: name as CommandName,
          argument: argument && (values[argument.name] as string | undefined),
          options,
        });
      },
    );
  }
  return root;
}

function define(
  inner: Argv,
  { usage, summary, argument, groups, examples }: Command,
  describes: boolean,
): Argv {
  if (argument)
    inner.positional(argument.name, { type: 'string', describe: argument.help, choices: argument.choices });
  for (const [group, table] of Object.entries(groups)) {
    for (const [name, { kind, short, help, fallback }] of Object.entries(table)) {
      const type = kind.hint ? ({ type: 'string', nargs: 1 } as const) : ({ type: 'boolean' } as const);
      if (!describes) inner.option(name, type);
      else {
        const describe = `${kind.hint ? `${kind.hint}: ` : ''}${help}${fallback && kind.hint ? ` (default: ${fallback})` : ''}`;
        inner.option(name, { ...type, alias: short, group: `${group}:`, describe });
      }
    }
  }
  if (!describes) return inner;
  const shownExamples = examples.map(([line, meaning]) => `# ${meaning}\ncostep ${line}`);
  return inner
    .usage(`${summary}.\n\n${usage.map((line) => `costep ${line}`).join('\n')}`)
    .epilogue(`Examples:\n\n${shownExamples.join('\n\n')}`);
}

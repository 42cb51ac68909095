import yargs, { type Argv } from 'yargs';
import { VERSION } from '../base/version.ts';
import { optionIn } from '../request/options/raw.ts';
import { describeOption, type Table } from '../request/options/table.ts';
import { COMMANDS, COMPLETION_FLAG, type Command, isCommand, tableOf } from './commands.ts';

/** `words` are a command, if any, and `--help` or `--version`. */
export async function printHelp(words: string[]): Promise<void> {
  await described().parseAsync(words);
}

export function printCompletion(shell?: string): void {
  // yargs chooses the dialect by these.
  if (shell) Object.assign(process.env, { SHELL: shell, ZSH_NAME: '' });
  described().showCompletionScript();
}

/** `words` start with the program's name and end with the word being typed. With no suggestion the shell offers files. */
export async function complete(words: string[]): Promise<void> {
  const [, command = '', ...rest] = words;
  const [typing = '', before = ''] = rest.toReversed();
  const choices = isCommand(command) && optionIn(tableOf(command), before.slice(2))?.kind.choices;
  if (rest.length > 0 && !typing.startsWith('-'))
    return void process.stdout.write(choices ? `${choices.join('\n')}\n` : '');
  // yargs would offer -n as --n.
  await described({ withShort: false }).parseAsync([COMPLETION_FLAG, 'costep', command, ...rest.slice(-1)]);
}

/** All the commands with their texts. yargs only shows them: it never reads an option's value. */
function described({ withShort } = { withShort: true }): Argv {
  const root = yargs()
    .scriptName('costep')
    .detectLocale(false)
    .parserConfiguration({ 'camel-case-expansion': false, 'dot-notation': false })
    .exitProcess(false)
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
  const { usage, summary, argument, examples } = command;
  if (argument) inner.positional(argument.name, { describe: argument.help });
  for (const [group, table] of groupsOf(command)) {
    for (const [name, option] of Object.entries(table)) {
      const { kind, short } = option;
      inner.option(name, {
        type: kind.hint ? 'string' : 'boolean',
        alias: withShort ? short : undefined,
        group: `${group}:`,
        describe: `${kind.hint ? `${kind.hint}: ` : ''}${describeOption(option)}`,
      });
    }
  }
  const forms = usage.map((line) => `costep ${line}`).join('\n');
  const shownExamples = examples.map(([line, meaning]) => `# ${meaning}\ncostep ${line}`);
  return inner.usage([`${summary}.`, forms, 'Examples:', ...shownExamples].join('\n\n'));
}

/** The most used options come first, and are not listed again. */
function groupsOf({ groups, mostUsed = [] }: Command): [string, Table][] {
  const options = Object.values(groups).flatMap((table) => Object.entries(table));
  const leading = mostUsed.flatMap((wanted) => options.filter(([name]) => name === wanted));
  const others = Object.entries(groups).map(([title, table]): [string, Table] => [
    title,
    Object.fromEntries(Object.entries(table).filter(([name]) => !mostUsed.includes(name))),
  ]);
  return [['Most used', Object.fromEntries(leading)], ...others];
}

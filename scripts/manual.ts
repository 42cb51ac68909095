// Writes docs/options.md and the man page from the tables that the CLI itself reads. `npm run docs` saves them.
import { VERSION } from '../src/base/version.ts';
import { COMMANDS, type Command } from '../src/cli/commands.ts';
import { describeOption, type Option, type Table } from '../src/request/options/table.ts';

const commands = Object.entries<Command>(COMMANDS);

export function optionsPage(): string {
  const cell = (text: string) => text.replaceAll('|', '\\|');
  const row = ([name, option]: [string, Option]) =>
    `| \`${cell(flagOf(name, option))}\` | ${cell(describeOption(option))} | ${option.once ? '' : 'yes'} |`;
  const sections = commands.flatMap(([name, { summary, usage, argument, groups }]) => [
    `## costep ${name}`,
    `${summary}.`,
    ['```', ...usage.map((line) => `costep ${line}`), '```'].join('\n'),
    ...(argument ? [`${argument.name.toUpperCase()}: ${argument.help}.`] : []),
    ...firstUses(name, groups).flatMap(([title, table]) => [
      `### ${title}`,
      ['| Option | Meaning | Setting |', '|---|---|---|', ...Object.entries(table).map(row)].join('\n'),
    ]),
  ]);
  const intro =
    'Options marked as settings can also come from a variable or a config file. That, and the forms of TIME and SIZE,\nare in the [reference](reference.md). `npm run docs` writes this page.';
  return `${['# Commands and options', intro, ...sections].join('\n\n')}\n`;
}

/** `reference` is docs/reference.md, which has the variables and the exit codes. */
export function manPage(reference: string): string {
  const entry = (term: string, meaning: string) => ['.TP', `.B ${roff(term)}`, roff(meaning)];
  const tableUnder = (heading: string) =>
    (new RegExp(`^#+ ${heading}\\n[^]*?\\|---.*\\n((?:\\|.*\\n)+)`, 'm').exec(reference)?.[1] ?? '')
      .trim()
      .split('\n')
      .flatMap((line) => {
        const [term = '', meaning = ''] = line.replaceAll('`', '').slice(2, -2).split(' | ');
        return entry(term, meaning);
      });
  const lines = [
    `.TH COSTEP 1 "" "costep ${VERSION}"`,
    '.nh',
    '.ad l',
    '.SH NAME',
    'costep \\- run Slurm job steps side by side, and prove that they did',
    '.SH SYNOPSIS',
    ...commands.flatMap(([, { usage }]) => usage.flatMap((line) => ['.B costep', roff(line), '.br'])),
    '.SH DESCRIPTION',
    'costep places the steps of an allocation, starts each through srun or mpirun when its CPUs, memory and GPUs are free,',
    'says what any other waits for, and checks the run against sacct.',
    'Without Slurm, this machine is the allocation.',
    '.PP',
    'TIME has a unit (90s, 10m) or colons (1:30:00). SIZE is MiB, or has a unit (8G).',
    ...commands.flatMap(([name, { summary, groups, examples }]) => [
      `.SH COSTEP ${name.toUpperCase()}`,
      `${roff(summary)}.`,
      ...firstUses(name, groups).flatMap(([title, table]) => [
        `.SS ${roff(title)}`,
        ...Object.entries(table).flatMap(([key, option]) =>
          entry(flagOf(key, option), describeOption(option)),
        ),
      ]),
      '.SS Examples',
      ...examples.flatMap(([line, meaning]) => entry(`costep ${line}`, meaning)),
    ]),
    '.SH ENVIRONMENT',
    ...['.SS Variables that costep reads', ...tableUnder('Variables that costep reads')],
    ...['.SS Variables that ranks get', ...tableUnder('Variables that ranks get')],
    ...['.SH EXIT STATUS', ...tableUnder('Exit codes')],
    '.SH SEE ALSO',
    'srun(1), sacct(1), and the pages in the docs folder of the package.',
  ];
  return `${lines.join('\n')}\n`;
}

/** `plan` takes the options of `run`, which are not listed again. */
function firstUses(command: string, groups: Record<string, Table>): [string, Table][] {
  return Object.entries(groups).filter(([title]) => command !== 'plan' || !(title in COMMANDS.run.groups));
}

function flagOf(name: string, { short, kind }: Option): string {
  return `${short ? `-${short}, ` : ''}--${name}${kind.hint ? ` ${kind.hint}` : ''}`;
}

function roff(text: string): string {
  return text.replace(/[\\-]/g, '\\$&').replaceAll("'", '\\(aq').replaceAll('`', '').replace(/^\./, '\\&.');
}

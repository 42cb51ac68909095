import { Refusal } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { listed, shown } from '../base/words.ts';
import type { RawOption } from '../request/options/raw.ts';
import { oneOf } from '../request/options/values.ts';
import {
  negationOf,
  readOption,
  type Spelling,
  type Spellings,
  spellingsOf,
} from '../request/options/words.ts';
import { COMMANDS, COMPLETION_FLAG, type Command, type CommandName, isCommand, tableOf } from './commands.ts';

export interface Invocation {
  command: CommandName;
  argument?: string;
  /** All of them, for a command that takes several. */
  arguments: string[];
  options: RawOption[];
}

/** Reads a command line with no steps in it. Nothing when it asked for help, the version or completions, which are printed. */
export async function parseInvocation(words: string[]): Promise<Invocation | undefined> {
  const [first = 'help', ...rest] = words;
  const asked = words.find((word) => /^(--help|-h|--version|-V)$/.test(word));
  const help = () => import('./help.ts');
  if (first === COMPLETION_FLAG) await (await help()).complete(rest);
  else if (first === 'help') await (await help()).printHelp([...rest.slice(0, 1), '--help']);
  else if (asked && (first === asked || isCommand(first))) await (await help()).printHelp([first, asked]);
  else if (first === 'completion') await printCompletion(read(first, rest).argument);
  else if (isCommand(first)) return read(first, rest);
  else {
    const hint = first.startsWith('-')
      ? ' Put the command first, as in costep run -n 2 hostname.'
      : didYouMean(first, Object.keys(COMMANDS)) || ` The commands are ${listed(Object.keys(COMMANDS), 20)}.`;
    throw new Refusal(`unknown command ${shown(first)}.${hint}`);
  }
  return undefined;
}

export async function printCompletion(shell?: string): Promise<void> {
  (await import('./help.ts')).printCompletion(shell);
}

function read(command: CommandName, words: string[]): Invocation {
  const rest = words.toReversed();
  const spellings = spellingsFor(command);
  const options: RawOption[] = [];
  const given: string[] = [];
  for (let word = rest.pop(); word !== undefined; word = rest.pop()) {
    if (word === '--') given.push(...rest.splice(0).reverse());
    else if (!/^-./s.test(word)) given.push(word);
    else {
      const { spelling, typed, value } = readOption(word, rest, spellings, isValue);
      // A flag may be followed by its value: --json false.
      const text = value ?? (/^(true|false)$/.test(rest.at(-1) ?? '') ? rest.pop() : undefined);
      options.push({ name: spelling.name, text: text ?? 'true', place: typed });
    }
  }
  checkArguments(command, given);
  return { command, argument: given[0], arguments: given, options };
}

/** A word that starts with a dash is the next option, unless it is a number or the `-energy` of `--sort`. */
function isValue(next: string, { name }: Spelling): boolean {
  return name === 'sort' ? !next.startsWith('--') : !/^-\D/s.test(next);
}

function checkArguments(command: CommandName, given: string[]): void {
  const { argument: expected }: Command = COMMANDS[command];
  const stray = expected?.many ? undefined : given[expected ? 1 : 0];
  if (stray !== undefined)
    throw new Refusal(`${shown(stray)} has no place in costep ${command}. See costep ${command} --help.`);
  if (given[0] && expected?.choices) oneOf(...expected.choices).parse(given[0]);
}

function spellingsFor(command: CommandName): Spellings<Spelling> {
  const table = tableOf(command);
  const known = spellingsOf(table);
  const unknown = (typed: string, hint = ''): never => {
    throw new Refusal(`unknown option ${shown(typed)}.${hint || ` See costep ${command} --help.`}`);
  };
  return {
    long: (typed) =>
      known.find(({ name }) => name === typed) ??
      negationOf(known.find(({ name }) => `no-${name}` === typed)) ??
      unknown(`--${typed}`, didYouMean(typed, Object.keys(table), '--')),
    short: (letter) => known.find(({ short }) => short === letter) ?? unknown(`-${letter}`),
  };
}

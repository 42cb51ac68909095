// The files and variables that a command names. Nothing here looks at the disk.
import { basename } from 'node:path';
import picomatch from 'picomatch';
import { unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { programOf, scriptIndex } from '../request/filling/script-readers.ts';
import { scanScript } from '../request/filling/shell-context.ts';
import { unquoted } from '../request/filling/shell-words.ts';
import type { StepRequest } from '../request/step-request.ts';
import { pathIn } from './paths.ts';

type Command = Pick<StepRequest, 'command' | 'options'>;

/** Paths as the records have them. */
interface NamedPaths {
  /** Programs, and the scripts of interpreters. */
  programs: string[];
  /** Programs that PATH finds, by name. */
  onPath: string[];
  others: string[];
  /** The targets of `>>`, and of a `>` that is not literal. */
  appended: string[];
}

/** A simple command whose words are as the shell passes them on. Those that only the shell can know are left out. */
interface Call {
  words: string[];
  redirections: { operator: string; path: string; isLiteral: boolean }[];
}

const INTERPRETER =
  /(^|\/)((ba|da|z|k|t?c)?sh|(python|pypy|perl|ruby|lua|tclsh|php)[\d.]*|Rscript|R|julia|node|octave|gnuplot|[gm]?awk|java)$/;
/** Plain words, which may be in quotes, and at most one redirection. */
const PLAIN_LINE = /^([\w .,:+@%/=-]|"[\w .,:+@%/=-]*"|'[\w .,:+@%/=-]*')*(>>? ?[\w.,:+@%/=-]+)?$/;
const TRUNCATES = /^([12]?>\|?|&>)$/;
const MOST_PATH_LENGTH = 4096;

export function namedPathsOf(step: Command, env: Environment): NamedPaths {
  const { command, options } = step;
  const named: NamedPaths = { programs: [], onPath: [], others: [], appended: [] };
  const at = scriptIndex(command);
  const outer: Call = { words: at < 0 ? command : command.with(at, ''), redirections: [] };
  const folders = [options.chdir];
  for (const call of [outer, ...callsIn(command[at] ?? '', step, env)]) {
    addCall(named, call, folders);
    const place = call.words[0] === 'cd' && call.words[1];
    if (place) folders.push(pathIn(folders.at(-1), place));
  }
  // These carry the step's values, such as the path of --each-file.
  for (const [, value] of options.env ?? [])
    named.others.push(...pathsFor(unique([options.chdir, undefined]), value));
  return named;
}

/** Where the text has a `cd`, a word may count from any of `folders`. */
function addCall(named: NamedPaths, { words, redirections }: Call, folders: (string | undefined)[]): void {
  const { index } = programOf(words);
  const program = words[index];
  if (program && !program.includes('/')) named.onPath.push(program);
  let isScriptNext = false;
  for (const [position, word] of words.entries()) {
    if (word.includes('=')) named.others.push(...pathsFor(folders, word.slice(word.indexOf('=') + 1)));
    if (word.startsWith('-')) continue;
    (position === index || isScriptNext ? named.programs : named.others).push(...pathsFor(folders, word));
    isScriptNext = runsScript(word, position === index);
  }
  for (const { operator, path } of redirections)
    (operator.includes('>') ? named.appended : named.others).push(...pathsFor(folders, path));
}

function runsScript(word: string, isProgram: boolean): boolean {
  return INTERPRETER.test(word) || (isProgram && (word === 'source' || word === '.'));
}

function pathsFor(folders: (string | undefined)[], word: string): string[] {
  return word && word.length < MOST_PATH_LENGTH ? folders.map((folder) => pathIn(folder, word)) : [];
}

/** The files that the step's shell text empties with `>`, where the text alone says which. */
export function truncatedBy(step: Command): string[] {
  const { command, options } = step;
  const script = command.some((word) => word.includes('>')) ? command[scriptIndex(command)] : undefined;
  if (!script?.includes('>')) return [];
  const calls = callsIn(script, step, {});
  const moves = /\b(cd|pushd)\b/.test(script) ? script.match(/(^|[\s;&|({`])(cd|pushd)(?=[\s;]|$)/g) : null;
  const [program, place] = calls[0]?.words ?? [];
  const startsElsewhere = moves?.length === 1 && script.startsWith('cd ') && program === 'cd' && place;
  const folder = startsElsewhere ? pathIn(options.chdir, place) : options.chdir;
  const targets = calls
    .flatMap(({ redirections }) => redirections)
    .filter(({ operator, isLiteral }) => isLiteral && TRUNCATES.test(operator))
    .filter(({ path }) => !moves || startsElsewhere || path.startsWith('/'));
  return unique(targets.map(({ path }) => pathIn(folder, path))).filter((path) => !isDevice(path));
}

/** The variables that its shell text names. */
export function variablesOf({ command }: Command): string[] {
  const script = command.some((word) => word.includes('$')) ? command[scriptIndex(command)] : undefined;
  return script ? unique(Array.from(script.matchAll(/\$\{?([A-Za-z_]\w*)/g), ([, name = '']) => name)) : [];
}

export function isDevice(path: string): boolean {
  return /^\/(dev\/(?!shm\/)|proc\/|sys\/)/.test(path);
}

const matchers = new Map<string, (name: string) => boolean>();

/** Whether the step's `--ignore` names a variable, or a path: as the records have it, from its folder, or by its last part. */
export function isIgnored({ options: { ignore, chdir } }: Pick<Command, 'options'>, name: string): boolean {
  return Boolean(
    ignore?.some((glob) =>
      [glob.replace(/^\$/, ''), pathIn(chdir, glob), pathIn(undefined, glob)].some((form) => {
        const matches = matchers.get(form) ?? picomatch(form || '/', { bash: true, dot: true });
        matchers.set(form, matches);
        return name === form || name.startsWith(`${form}/`) || matches(name) || matches(basename(name));
      }),
    ),
  );
}

function callsIn(script: string, { options }: Command, env: Environment): Call[] {
  if (!script) return [];
  // Most lines of a long list are of this kind.
  if (PLAIN_LINE.test(script) && !/\d>/.test(script)) {
    const [text = '', operator, path = ''] = script.split(/(>>?) ?/);
    const words = Array.from(text.matchAll(/([^ "']|"[^"]*"|'[^']*')+/g), ([word]) =>
      word.replace(/["']/g, ''),
    );
    return [{ words, redirections: operator ? [{ operator, path, isLiteral: true }] : [] }];
  }
  const own = Object.fromEntries(options.env ?? []);
  const isAssigned = (name: string) =>
    new RegExp(`(?<!export )\\b${name}\\+?=|\\b(for|read)\\b[^;\\n$]*\\b${name}\\b`).test(script);
  const valueIn = (variables: Environment) => (name: string) =>
    variables[name] === undefined || isAssigned(name) ? undefined : variables[name];
  const [ownValue, inheritedValue] = [valueIn(own), valueIn(env)];
  const anyValue = (name: string) => ownValue(name) ?? inheritedValue(name);
  return scanScript(script).commands.flatMap(({ words, redirections }): Call[] => {
    const texts = words.map(({ written }) => written);
    if (texts.includes('[[')) return [];
    const targets = redirections.flatMap(({ operator, target }) => {
      const text = /<<|&$/.test(operator) ? '' : target.written;
      const path = expanded(text, anyValue);
      return path ? [{ operator, path, isLiteral: expanded(text, ownValue) !== undefined }] : [];
    });
    return [{ words: texts.map((text) => expanded(text, anyValue) ?? ''), redirections: targets }];
  });
}

/** A word without its quotes, and with its variables put in. Nothing where only the shell can know it. */
function expanded(word: string, variable: (name: string) => string | undefined): string | undefined {
  let isKnown = true;
  const filled = (text: string) =>
    text.replace(/\\(.)|\$(\w+)|\$\{(\w+)\}|[$`]/gs, (_, escaped?: string, name?: string, braced = '') => {
      const value = escaped ?? variable(name ?? braced);
      isKnown &&= value !== undefined;
      return value ?? '';
    });
  const text = word
    .replace(/^~(?=\/)/, '$HOME')
    .replace(
      /('[^']*')|"((?:[^"\\]|\\.)*)"|((?:[^'"\\]|\\.)+)/gs,
      (_, single?: string, double?: string, bare = '') => {
        isKnown &&= !/[*?[(]/.test(bare.replace(/\\./gs, ''));
        return single ? unquoted(single) : filled(double ?? bare);
      },
    );
  return isKnown ? text : undefined;
}

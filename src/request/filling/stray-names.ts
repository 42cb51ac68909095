import { Refusal } from '../../base/errors.ts';
import { didYouMean } from '../../base/suggest.ts';
import { clipped, listed, printable } from '../../base/words.ts';
import type { RawOption } from '../options/raw.ts';
import { SWEEP_OPTIONS } from '../options/table.ts';
import { SWEEP_NAME } from '../options/values.ts';
import type { Problems } from '../problems.ts';
import { type Grid, namesIn, type UsedTable } from '../sweeps/combinations.ts';
import type { Mentions, WrittenStep } from '../written-step.ts';
import { PLACEHOLDER } from './placeholders.ts';
import { scriptIndex } from './script-readers.ts';
import { openFrames } from './shell-context.ts';

/** A `{name}` that nothing fills in. */
interface Stray {
  name: string;
  /** It is not inside a quoted program, where braces have other uses. */
  isExposed: boolean;
}

const AWK_STATEMENT = /^(print|printf|next|nextfile|exit|getline|break|continue)$/;

/** Warns of braces that will reach the program, though they look meant for a value. */
export function checkStrayNames(
  grid: Grid,
  written: WrittenStep,
  options: RawOption[],
  mentions: Mentions,
  problems: Problems,
): void {
  const known = namesIn(grid);
  const strays = straysIn(written, options).filter(({ name }) => !known.includes(name));
  if (grid.table)
    refuseMissingColumn(
      grid.table,
      strays.filter(({ name }) => isOneWord(name)),
    );
  const unused = known.filter((name) => !mentions.has(name));
  for (const { name, isExposed } of strays) {
    // Any two short names are near each other.
    const near = name.length > 2 ? known : unused.filter((other) => !grid.table?.columns.includes(other));
    const meant =
      known.find((other) => folded(other) === folded(name)) ??
      (isName(name) ? nearName(name, near) : undefined);
    if (meant !== undefined)
      problems.warn(`{${name}} is not swept, so it stays as it is. Did you mean {${meant}}?`);
    else if (isExposed && isOneWord(name))
      problems.warn(`{${name}} is not swept, so it stays as it is. There ${offered(known)}.`);
  }
}

/** An input file has braces of its own, so one is taken as meant only if it is very near a name that nothing uses. */
export function checkTemplateNames(
  grid: Grid,
  template: string,
  names: string[],
  mentions: Mentions,
  problems: Problems,
): void {
  const known = namesIn(grid);
  const byFolded = new Map(known.map((name) => [folded(name), name]));
  const unused = known.filter((name) => name.length > 3 && !mentions.has(name));
  for (const name of names.filter(
    (one) => !known.includes(one) && !/^\W+$/.test(one.replace(/\p{L}/gu, 'x')),
  )) {
    const meant =
      byFolded.get(folded(name)) ?? (name.length > 3 && isName(name) ? nearName(name, unused) : undefined);
    if (meant !== undefined)
      problems.warn(
        `${template}: {${printable(name)}} is not swept, so it stays as it is. Did you mean {${meant}}?`,
      );
  }
}

/** A name without the case, accents and spacing that are easy to get wrong. */
function folded(name: string): string {
  return name
    .normalize('NFKD')
    .replace(/[\p{M}\s_-]/gu, '')
    .toLowerCase();
}

function nearName(name: string, choices: string[]): string | undefined {
  return /mean (.*)\?$/s.exec(didYouMean(name, choices))?.[1];
}

function isOneWord(name: string): boolean {
  return SWEEP_NAME.test(name) && !name.includes('..') && !AWK_STATEMENT.test(name);
}

/** One word, or several as in the heading of a column. */
function isName(name: string): boolean {
  const [first = '', ...others] = name.split(' ');
  return isOneWord(first) && others.every((word) => /^[\p{L}\p{N}()[\]/%_.-]+$/u.test(word));
}

function offered(names: string[]): string {
  const braced = names.map((name) => `{${printable(clipped(name, 60))}}`);
  return `${names.length > 1 ? 'are' : 'is only'} ${listed(braced, 8)}`;
}

function refuseMissingColumn({ source, columns, isUnnamed }: UsedTable, strays: Stray[]): void {
  const inOtherCase = (name: string) => columns.some((column) => column.toLowerCase() === name.toLowerCase());
  const missing = strays.find(
    ({ name, isExposed }) => isExposed && /^[\w.-]+$/.test(name) && (isUnnamed || inOtherCase(name)),
  );
  if (!missing) return;
  const repair =
    didYouMean(missing.name, columns) ||
    ' The first line must name the columns, with commas, semicolons or tabs between them.';
  throw new Refusal(`${source} has no column for {${missing.name}}. There ${offered(columns)}.${repair}`);
}

/** A name in `after` is left out: it may be that of another step's sweep. */
function straysIn({ command }: WrittenStep, options: RawOption[]): Stray[] {
  const inText = (text: string, isExposed: (offset: number) => boolean) =>
    [...text.matchAll(PLACEHOLDER)].map(({ 1: name = '', index }) => ({ name, isExposed: isExposed(index) }));
  const inScript = (text: string) => inText(text, (offset) => openFrames(text.slice(0, offset)).length === 0);
  const inWord = (word: string) => inText(word, () => !/[\s(]/.test(word));
  const words = typeof command === 'string' ? [command] : command;
  const script = typeof command === 'string' ? 0 : scriptIndex(command);
  return [
    ...words.flatMap((word, index) => (index === script ? inScript(word) : inWord(word))),
    ...options
      .filter(({ name }) => !SWEEP_OPTIONS.has(name) && name !== 'result')
      .flatMap(({ text }) => inWord(text)),
  ];
}

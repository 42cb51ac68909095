import { quote } from '../../base/shell.ts';
import { nearest } from '../../base/suggest.ts';
import { clipped, listed, printable } from '../../base/words.ts';
import { SWEEP_NAME } from '../options/values.ts';
import type { Problems } from '../problems.ts';
import { type Grid, NAME_COLUMN } from '../sweeps/combinations.ts';
import type { AskedNames } from '../written-step.ts';
import type { Passage } from './passages.ts';
import { nameIn } from './placeholders.ts';
import { frameAt } from './shell-context.ts';

/** A written step's values, and what else its braces are compared with. */
export interface NameScope extends Grid {
  asked: AskedNames;
  /** Every name that a `{name}` of the step could stand for. */
  known: ReadonlySet<string>;
  /** The names that any step of the run sweeps, each with that step's place. */
  inRun: ReadonlyMap<string, string>;
  /** The user has said that these braces are text. */
  literal: ReadonlySet<string>;
}

const AWK_STATEMENT = /^(print|printf|next|nextfile|exit|getline|break|continue)$/;
const SERVICE_ADDRESS = /\.(host|port)$/;
/** What stands before the braces of jq and awk, of LaTeX, and of Python, which fails by itself on an unknown name. */
const OTHER_LANGUAGES = [
  /\b(jq|yq|[gmn]?awk)( +-\S+( +[^-\s'"]\S*){0,2})* +(['"][^'"]*)?$/,
  /\\[a-zA-Z]+\*?(\{[^{}]*\})?$|(\$\p{L}_|\^)$/u,
  /(?<![\w-])(f|rf|fr)("+[^"\n]*|'+[^'\n]*)$/,
];
/** curl's `%{size}`, git's `@{u}` and `^{tree}`, a subscript, and the name that xargs replaces. */
const OTHER_SYNTAX = /[%@^\\]$|\b\p{L}_$|\bxargs\b/u;

/** Refuses braces that would reach the program as they are, though they look meant for a value. */
export function checkStrayNames(passage: Passage, names: NameScope, problems: Problems): void {
  for (const braced of new Set(passage.braced)) {
    const isSound = nameIn(names.known, braced) ?? nameIn(names.literal, braced);
    if (isSound !== undefined || AWK_STATEMENT.test(braced) || SERVICE_ADDRESS.test(braced)) continue;
    if (problems.plenty) return;
    const hint = hintFor(braced, passage, names);
    if (!hint || isDefinedIn(passage.text, braced)) continue;
    const asText = quote(`${braced}={${braced}}`);
    problems.add(
      passage.place,
      printable(`{${braced}} has no value. ${hint} To keep it as text, add --set ${asText}.`),
    );
  }
}

/** Whether the text has a variable of its own by this name, as a script with `f"{seed}"` or `${seed}` would. */
export function isDefinedIn(text: string, braced: string): boolean {
  const name = /^\w+/.exec(braced)?.[0];
  const inList = `\\b(for|read|local|declare|lambda|def|as)[ (][-\\w ,()]*\\b${name}\\b`;
  return (
    name !== undefined &&
    new RegExp(`${inList}|(^|[;&'"(]|export )\\s*${name} *=(?! *['"]?[$\\{])`, 'm').test(text)
  );
}

function hintFor(braced: string, passage: Passage, names: NameScope): string | undefined {
  const name = braced.replace(/\?$/, '');
  const sweptAt = names.inRun.get(name);
  const meant = nearName(name, names);
  if (sweptAt === undefined && meant === undefined && !couldBeForgotten(name, passage, names))
    return undefined;
  const offsets = offsetsOf(braced, passage);
  if (offsets.length === 0) return undefined;
  if (sweptAt !== undefined)
    return `Only another step sweeps it (${sweptAt}). Sweep it here too, or name the files with a * in a shell command.`;
  if (meant !== undefined) return `Did you mean {${meant}}?`;
  const isSuspect = unusedIn(names).length > 0 || passage.kind === 'option';
  if (!offsets.some((offset) => standsAsValue(passage, offset, braced.length + 2, isSuspect)))
    return undefined;
  const known = [...names.known].map((one) => `{${clipped(one, 60)}}`);
  const header = names.table?.isUnnamed
    ? ` The first line of ${names.table.source} must name the columns, with commas, semicolons or tabs between them.`
    : '';
  return `There ${known.length > 1 ? 'are' : 'is only'} ${listed(known, 8)}.${header}`;
}

/** The known name that this one would be but for a slip: `{LR}`, `{time step}`, `{sed}`, `{seed:03d}`. An unused `temp` is near `{temperature}`. */
function nearName(name: string, names: NameScope): string | undefined {
  const [known, unused] = [names.known, unusedIn(names)];
  const plain = name.replace(/:[-+0<>.\d]*[defgs]?$/, '');
  if (!/^[\p{L}\p{M}\p{N} ()[\]/%#_.-]{1,100}$/u.test(plain)) return undefined;
  const typed = folded(plain);
  const same = [...known].find((other) => folded(other) === typed);
  if (same !== undefined) return same;
  const longer = unused.find((other) => other.length > 3 && typed.startsWith(folded(other)));
  if (longer !== undefined) return longer;
  const sorted = (text: string) => [...text].sort().join('');
  // Any two short names are near each other.
  return [...unused, ...(typed.length > 2 ? known : [])].find((other) => {
    const wanted = folded(other);
    const isLoose = Math.min(typed.length, wanted.length) > 5 || sorted(typed) === sorted(wanted);
    return Math.max(typed.length, wanted.length) > 2 && nearest(typed, [wanted], isLoose ? 2 : 1);
  });
}

/** The names that the step sweeps, or has as a column, and never asks for. */
function unusedIn({ known, asked, set }: NameScope): string[] {
  return [...known].filter((name) => !asked.has(name) && !set.has(name) && name !== NAME_COLUMN);
}

/** A name without the case, accents and spacing that are easy to get wrong. */
function folded(name: string): string {
  return name
    .normalize('NFKD')
    .replace(/[\p{M}\s_.#-]/gu, '')
    .toLowerCase();
}

/** An input file has many braces of its own, so there it takes a value that nothing uses to raise a doubt. */
function couldBeForgotten(
  name: string,
  { kind }: Passage,
  { known, table, sweeps, asked }: NameScope,
): boolean {
  const hasIdleSweep = table?.isUnnamed || sweeps.some((sweep) => !asked.has(sweep.name));
  const hasValues = kind === 'template' ? hasIdleSweep : known.size > 0;
  return hasValues && SWEEP_NAME.test(name) && !name.includes('..');
}

/** Where `{braced}` stands, other than in a language that has such braces itself. */
function offsetsOf(braced: string, passage: Passage): number[] {
  const { text, kind } = passage;
  const written = kind === 'template' ? Buffer.from(`{${braced}}`).toString('latin1') : `{${braced}}`;
  const offsets: number[] = [];
  for (let at = text.indexOf(written); at >= 0 && offsets.length < 20; at = text.indexOf(written, at + 1))
    if (text[at - 1] !== '$' && !OTHER_LANGUAGES.some((sign) => sign.test(textBefore(passage, at))))
      offsets.push(at);
  return offsets;
}

function textBefore({ text, before = '' }: Passage, offset: number): string {
  return `${before} ${text.slice(Math.max(0, offset - 200), offset)}`;
}

/** As a whole argument, as in `--lr={rate}`. With `isSuspect` also as part of one, though `ckpt_{epoch}.pt` is common. */
function standsAsValue(passage: Passage, offset: number, length: number, isSuspect: boolean): boolean {
  const { text, kind } = passage;
  const [before, after] = [textBefore(passage, offset), text.slice(offset + length, offset + length + 2)];
  const isAlone = /[\s=]['"]?$/.test(before) && /^['"]?(\s|;|$)/.test(after);
  if (kind === 'option') return true;
  if (kind === 'template') return isAlone;
  if (OTHER_SYNTAX.test(before) || /^[<>]/.test(after) || /\{\w+:[.\d]+[def]\}/.test(text)) return false;
  const frame = kind === 'shell' ? frameAt(text, offset) : { from: 0 };
  const isInProgram = frame && /[\s(]/.test(text.slice(frame.from, offset) + after.slice(0, 1));
  return !isInProgram && (isAlone || isSuspect);
}

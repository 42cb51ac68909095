import { present } from '../../base/lists.ts';
import { type SecondReading, secondReadingsIn } from './second-readings.ts';
import { type Context, type Frame, frameAt, scanScript } from './shell-context.ts';
import {
  holds,
  outOfDoubleQuotes,
  type ShellWord,
  type SimpleCommand,
  type TextRange,
  textsOf,
  unquoted,
} from './shell-words.ts';

/** What the shell makes of the place where a `{name}` stands. It does not depend on the value. */
export interface ValuePlace {
  /** How to write a variable here, so that its value arrives as one word. In some places that cannot be done. */
  refer?: (variable: string) => string;
  /** The plain words that would be misread if they were written out here. */
  misreads: RegExp[];
  /** Something reads the value as shell code, after the variable has been expanded. */
  reader?: ValueReader;
  /** The start of a script, around this place, whose shell may not inherit the variable. */
  exportAt?: { offset: number; escape: (text: string) => string };
  /** The place is all of the script of a `bash -c`. */
  isWholeScript?: boolean;
}

export interface ValueReader {
  name: string;
  /** The quotes that the reader finds around the value. */
  context: Context;
}

/** The text that follows is the script of a second shell. */
const BEFORE_SCRIPT = /(?:^|[\s/;&|(])(?:ba|da|z|k)?sh\s+(?:-\S+\s+)*-\w*c\s+$/;
/** Where bash takes text as a sum, it runs a `$(...)` that the text has as the index of an array. */
const HAS_SUM =
  /\(\(|\$\[|\b(let|(declare|local|typeset) -\w*i\w*)\s|\[\[.* -(eq|ne|[lg][te]|v) |\$\{[#!]?\w+(\[[^@*]|:[^-=+?])|\w\[.*\]=/;

/** In the other contexts no variable can stand for a value. */
const REFERENCES: Partial<Record<Context, ValuePlace['refer']>> = {
  bare: (variable) => `"\${${variable}}"`,
  double: (variable) => `\${${variable}}`,
  document: (variable) => `\${${variable}}`,
  single: (variable) => `'"\${${variable}}"'`,
  ansi: (variable) => `'"\${${variable}}"$'`,
};

/** Returns the function that describes a placeholder of `script`. */
export function valuePlacesIn(script: string): (placeholder: TextRange) => ValuePlace {
  const scanned = scanScript(script);
  const secondReadings = secondReadingsIn(scanned.commands);
  const asSum = HAS_SUM.test(script) ? ({ name: 'bash', context: 'arithmetic' } as const) : undefined;
  return (placeholder) => {
    const frames = scanned.frames.filter((frame) => holds(frame, placeholder));
    const commands = scanned.commands.filter(({ words }) => words.some((word) => holds(word, placeholder)));
    const readings = secondReadings.flatMap((reading) => {
      const word = reading.words.find((one) => holds(one, placeholder));
      return word ? [{ ...reading, word }] : [];
    });
    const place = describe({ script, placeholder, frames, commands, readings });
    return { ...place, reader: place.reader ?? asSum };
  };
}

/** How a program that is handed `before`, and then a value, reads that value. */
export function readerAfter(name: string, before: string): ValueReader {
  const frame = frameAt(`${before}%%`, before.length);
  const isScript = frame && BEFORE_SCRIPT.test(before.slice(0, frame.from - 1));
  return { name, context: frame && !isScript ? frame.context : 'bare' };
}

/** A placeholder, with all that lies around it. */
interface Site {
  script: string;
  placeholder: TextRange;
  /** Outermost first. */
  frames: Frame[];
  commands: SimpleCommand[];
  readings: Reading[];
}

type Reading = SecondReading & { word: ShellWord };

function describe(site: Site): ValuePlace {
  const { script, placeholder, frames } = site;
  const written = script.slice(placeholder.from, placeholder.to);
  const isWhole = ({ words, word }: Reading) => words.length === 1 && word.text.trim() === written;
  // A value that is all that eval, ssh or trap is given is a command, and meant to be run.
  const readings = site.readings.filter((reading) => !isWhole(reading) || / -c$|^xargs$/.test(reading.name));
  const own = { refer: referenceAt(site), misreads: misreadAt(site) };
  const shielded = readings
    .map((reading) => ({ reading, place: throughReader(reading, site) }))
    .find(({ place }) => place);
  const other = readings.find((reading) => reading !== shielded?.reading);
  const isQuoted = site.commands.some((command) => /^printf %q/.test(textsOf(command).join(' ')));
  const isDocument = frames.some(({ from, endWord }) => endWord && from === other?.word.from);
  const before =
    other && (isDocument ? outOfDoubleQuotes : unquoted)(script.slice(other.word.from, placeholder.from));
  const reader = other && !isQuoted ? readerAfter(other.name, before ?? '') : undefined;
  if (!shielded?.place) return { ...own, reader };
  const { refer, misreads, exportAt, reader: innerReader } = shielded.place;
  return {
    refer: own.refer && refer,
    misreads: [...own.misreads, ...misreads],
    reader: reader ?? innerReader,
    exportAt: reader ? undefined : exportAt,
    isWholeScript: isWhole(shielded.reading),
  };
}

function referenceAt({ script, placeholder, frames }: Site): ValuePlace['refer'] {
  const context = frames.at(-1)?.context ?? 'bare';
  const isEscaped = context !== 'single' && /(?<!\\)(\\\\)*\\$/.test(script.slice(0, placeholder.from));
  return isEscaped || frames.some((frame) => frame.context === 'arithmetic')
    ? undefined
    : REFERENCES[context];
}

/** Found in any script in which `misreadAt` finds something. */
export const MAY_MISREAD = /\$\w+\{|\}[<>]|<</;

function misreadAt({ script, placeholder, frames }: Site): RegExp[] {
  const { context = 'bare', endWord } = frames.at(-1) ?? {};
  if (context === 'single' || context === 'ansi' || context === 'literal-document') return [];
  const before = script.slice(0, placeholder.from);
  return present([
    // $prefix{v} would name another variable.
    /(?<!\\)\$[A-Za-z_]\w*$/.test(before) && /^\w/,
    // echo {v}>out would redirect the descriptor of that number.
    context === 'bare' && /\s\d*$/.test(before) && /[<>]/.test(script.charAt(placeholder.to)) && /^\d+$/,
    endWord && before.endsWith('\n') && new RegExp(`^${endWord}$`),
  ]);
}

/** Where it is plain to see how `eval` or `bash -c` gets its script, the variable is left for that reader to expand. */
function throughReader(reading: Reading, { script, placeholder, frames }: Site): ValuePlace | undefined {
  const { name, word, words } = reading;
  const isEval = name === 'eval';
  if (!isEval && !BEFORE_SCRIPT.test(script.slice(0, word.from))) return undefined;
  const [quotes, deeper] = frames.filter(({ from }) => from > word.from);
  if (!quotes)
    return isEval || word.from === placeholder.from ? { refer: REFERENCES.single, misreads: [] } : undefined;
  const isScript =
    word === words[0] && quotes.from === word.from + 1 && /['"]/.test(script.charAt(word.from));
  if (!isScript) return undefined;
  return deeper
    ? { misreads: [] }
    : insideQuotes(script, quotes, placeholder, Boolean(reading.isWrapped) && !isEval);
}

function insideQuotes(
  script: string,
  { context, from, to }: Frame,
  placeholder: TextRange,
  isWrapped: boolean,
): ValuePlace {
  const isDouble = context === 'double';
  const upTo = (end: number) =>
    isDouble ? outOfDoubleQuotes(script.slice(from, end)) : script.slice(from, end);
  const escaped = (text: string) =>
    isDouble ? text.replace(/[$"`]|\\(?=[$"`\\\n]|$)/g, '\\$&') : text.replaceAll("'", `'\\''`);
  const inner = valuePlacesIn(upTo(to))({
    from: upTo(placeholder.from).length,
    to: upTo(placeholder.to).length,
  });
  const { refer, exportAt } = inner;
  const place = { ...inner, refer: refer && ((variable: string) => escaped(refer(variable))) };
  if (!exportAt) return { ...place, exportAt: isWrapped ? { offset: from, escape: escaped } : undefined };
  let offset = placeholder.from;
  while (upTo(offset).length > exportAt.offset) offset--;
  return { ...place, exportAt: { offset, escape: (text) => escaped(exportAt.escape(text)) } };
}

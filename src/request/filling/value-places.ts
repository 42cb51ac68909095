import { type SecondReading, secondReadingsIn } from './second-readings.ts';
import { type Context, type Frame, openFrames, scanScript } from './shell-context.ts';
import { holds, outOfDoubleQuotes, type SimpleCommand, type Span, unquoted } from './shell-words.ts';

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
/** An index, or the offset of a substring: `${list[`, `${text:`. */
const BEFORE_NUMBER = /\$\{[#!]?\w+(?:\[[^\]]*|:(?![-=+?])[^}]*)$|\$\[[^\]]*$|(?:^|[\s;&|(])\w+\[$/;

const AS_SUM: ValueReader = { name: 'bash', context: 'arithmetic' };

const REFERENCES: Record<Context, ValuePlace['refer']> = {
  bare: (variable) => `"\${${variable}}"`,
  backquote: (variable) => `"\${${variable}}"`,
  double: (variable) => `\${${variable}}`,
  document: (variable) => `\${${variable}}`,
  single: (variable) => `'"\${${variable}}"'`,
  ansi: (variable) => `'"\${${variable}}"$'`,
  arithmetic: undefined,
  'literal-document': undefined,
};

/** Returns the function that describes a placeholder of `script`. */
export function valuePlacesIn(script: string): (placeholder: Span) => ValuePlace {
  const scanned = scanScript(script);
  const secondReadings = secondReadingsIn(script, scanned.commands);
  return (placeholder) => {
    const frames = scanned.frames.filter((frame) => holds(frame, placeholder));
    const commands = scanned.commands.filter(({ words }) => words.some((word) => holds(word, placeholder)));
    const readings = secondReadings.flatMap((reading) => {
      const word = reading.spans.find((span) => holds(span, placeholder));
      return word ? [{ ...reading, word }] : [];
    });
    const site = { script, placeholder, frames, commands, readings };
    const place = describe(site);
    return { ...place, reader: place.reader ?? variableReader(site, secondReadings, scanned.frames) };
  };
}

/** How a program that is handed `before`, and then a value, reads that value. */
export function readerAfter(name: string, before: string): ValueReader {
  const frame = openFrames(before).at(-1);
  const isScript = frame && BEFORE_SCRIPT.test(before.slice(0, frame.from - 1));
  return { name, context: frame && !isScript ? frame.context : 'bare' };
}

/** A placeholder, with all that lies around it. */
interface Site {
  script: string;
  placeholder: Span;
  /** Outermost first. */
  frames: Frame[];
  commands: SimpleCommand[];
  readings: Reading[];
}

type Reading = SecondReading & { word: Span };

function describe(site: Site): ValuePlace {
  const { script, placeholder, frames } = site;
  const textOf = ({ from, to }: Span) => unquoted(script.slice(from, to));
  const isWhole = ({ spans, word }: Reading) =>
    spans.length === 1 && textOf(word).trim() === textOf(placeholder);
  // A value that is all that eval, ssh or trap is given is a command, and meant to be run.
  const readings = site.readings.filter((reading) => !isWhole(reading) || reading.name.endsWith(' -c'));
  const own = { refer: referenceAt(site), misreads: misreadAt(site) };
  const shielded = readings
    .map((reading) => ({ reading, place: throughReader(reading, site) }))
    .find(({ place }) => place);
  const other = readings.find((reading) => reading !== shielded?.reading);
  const isQuoted = site.commands.some(({ words }) => /^printf %q/.test(words.map(textOf).join(' ')));
  const isDocument = other && frames.includes(other.word as Frame);
  const before =
    other && (isDocument ? outOfDoubleQuotes : unquoted)(script.slice(other.word.from, placeholder.from));
  const reader = other && !isQuoted ? readerAfter(other.name, before ?? '') : numberReader(site);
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

function misreadAt({ script, placeholder, frames }: Site): RegExp[] {
  const { context = 'bare', endWord } = frames.at(-1) ?? {};
  if (context === 'single' || context === 'ansi' || context === 'literal-document') return [];
  const before = script.slice(0, placeholder.from);
  const isCode = context === 'bare' || context === 'backquote';
  return [
    // $prefix{v} would name another variable.
    ...(/(?<!\\)\$[A-Za-z_]\w*$/.test(before) ? [/^\w/] : []),
    // echo {v}>out would redirect the descriptor of that number.
    ...(isCode && /\s\d*$/.test(before) && /[<>]/.test(script.charAt(placeholder.to)) ? [/^\d+$/] : []),
    ...(endWord && before.endsWith('\n') ? [new RegExp(`^${endWord}$`)] : []),
  ];
}

/** Where it is plain to see how `eval` or `bash -c` gets its script, the variable is left for that reader to expand. */
function throughReader(reading: Reading, { script, placeholder, frames }: Site): ValuePlace | undefined {
  const { name, word, spans } = reading;
  const isEval = name === 'eval';
  if (!isEval && !BEFORE_SCRIPT.test(script.slice(0, word.from))) return undefined;
  const [quotes, deeper] = frames.filter(({ from }) => from > word.from);
  if (!quotes)
    return isEval || word.from === placeholder.from ? { refer: REFERENCES.single, misreads: [] } : undefined;
  const isScript =
    word === spans[0] && quotes.from === word.from + 1 && /['"]/.test(script.charAt(word.from));
  if (!isScript) return undefined;
  return deeper ? { misreads: [] } : insideQuotes(script, quotes, placeholder, reading.isWrapped && !isEval);
}

function insideQuotes(
  script: string,
  { context, from, to }: Frame,
  placeholder: Span,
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

/** In `line="echo {v}"; eval $line`, the value reaches a second reader through a variable of the script's own. */
function variableReader(
  { script, placeholder, commands }: Site,
  readings: SecondReading[],
  frames: Frame[],
): ValueReader | undefined {
  const word = commands.flatMap(({ words }) => words).find((one) => holds(one, placeholder));
  const [, variable, before = ''] =
    (word && /^(\w+)\+?=(.*)$/s.exec(script.slice(word.from, placeholder.from))) ?? [];
  if (!word || !variable) return undefined;
  const textOf = (from: number, to: number) => unquoted(script.slice(from, to));
  const isWholeValue = unquoted(before) === '' && /^['"]?$/.test(script.slice(placeholder.to, word.to));
  for (const { 0: written, index } of script.matchAll(
    new RegExp(`(?<!\\\\)\\$(?:${variable}\\b|\\{${variable}\\})`, 'g'),
  )) {
    const use = { from: index, to: index + written.length };
    const context = frames.findLast((frame) => holds(frame, use))?.context;
    const reading = readings.find(({ spans }) => spans.some((span) => holds(span, use)));
    const span = reading?.spans.find((one) => holds(one, use));
    if (!reading || !span || context === 'single' || context === 'literal-document') continue;
    const isWholeCommand =
      isWholeValue && reading.spans.length === 1 && textOf(span.from, span.to) === written;
    if (!isWholeCommand) return readerAfter(reading.name, textOf(span.from, index) + unquoted(before));
  }
  const isInSum = ({ context, from, to }: Frame) =>
    context === 'arithmetic' && script.slice(from, to).split(/\W/).includes(variable);
  return frames.some(isInSum) ? AS_SUM : undefined;
}

/** bash takes text as a sum in these places, and runs a `$(...)` that the text has as the index of an array. */
function numberReader({ script, placeholder, commands }: Site): ValueReader | undefined {
  const isSum = commands.some(({ words }) => {
    const line = words.map(({ from, to }) => script.slice(from, to)).join(' ');
    return (
      /(^|\s)(let|(declare|local|typeset) -\w*i\w*)\s/.test(line) ||
      (/\[\[|\]\]/.test(line) && / -(eq|ne|[lg][te]|v) /.test(line))
    );
  });
  return isSum || BEFORE_NUMBER.test(script.slice(0, placeholder.from)) ? AS_SUM : undefined;
}

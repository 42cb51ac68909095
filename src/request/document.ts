import {
  Composer,
  type CST,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  type Node as YamlNode,
} from 'yaml';
import { Refusal } from '../base/errors.ts';
import { splitLines } from '../base/files.ts';
import { LIMITS } from '../base/limits.ts';
import { sum } from '../base/lists.ts';
import { number, shown } from '../base/words.ts';
import { type Problems, tooManySteps } from './problems.ts';

/** A YAML or JSON value with its place. Scalars stay as they were typed, so `1.10` and `007` survive. */
export type Value = { place: string; size: number } & (
  | { type: 'text'; text: string; isQuoted?: boolean }
  | { type: 'empty' }
  | { type: 'list'; items: Value[] }
  | { type: 'map'; entries: MapEntry[] }
);

export interface MapEntry {
  key: string;
  place: string;
  value: Value;
}

/** What a paste leaves on a line. The parser's own words for these name only the damage. */
const PASTED: [RegExp, string][] = [
  [/^ *\t/, 'the line is indented with a tab. Use spaces'],
  [/^ *\u00a0|[:-]\u00a0/, 'the line has a non-breaking space. Type a plain space in its place'],
  [/^\s*```/, 'the line is a Markdown fence. Remove it'],
];

const TOO_DEEP = 'lists or maps lie hundreds deep inside each other. Close or remove the extra ones';

export function parseValue(saved: string, file: string, problems: Problems): Value {
  try {
    return parse(saved, file, problems);
  } catch (error) {
    // yaml gives a place for only some overflows of the stack.
    throw error instanceof RangeError ? new Refusal(`${file}: ${TOO_DEEP}.`) : error;
  }
}

/** A single value stands for a list of one. */
export function itemsOf(value: Value): Value[] {
  return value.type === 'list' ? value.items : [value];
}

function parse(saved: string, file: string, problems: Problems): Value {
  const lines = splitLines(saved);
  const text = lines.join('\n');
  const lineCounter = new LineCounter();
  const placeAt = (offset: number) => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false });
  const [document, second] = composer.compose(tokensOf(text, lineCounter, placeAt), true, text.length);
  if (second) problems.add(placeAt(second.range[0]), 'a second YAML document starts here. Remove the "---".');
  const comment = lines.findIndex((line) => /^\s*\/\//.test(line));
  if (document?.errors[0] && comment >= 0 && /^\s*(\/\/|\{)/.test(text))
    throw new Refusal(
      `${file}:${comment + 1}: // starts no comment here. Remove the line, or start it with #.`,
    );
  for (const { code, message, pos } of document?.errors ?? []) {
    if (code === 'RESOURCE_EXHAUSTION') throw new Refusal(`${placeAt(pos[0])}: ${TOO_DEEP}.`);
    const line = lines[lineCounter.linePos(pos[0]).line - 1] ?? '';
    // JSON may be indented with tabs.
    const pasted = PASTED.find(([sign]) => sign.test(text.startsWith('{') ? line.trimStart() : line))?.[1];
    problems.add(placeAt(pos[0]), `${pasted || message}.`);
  }
  problems.refuseIfAny();

  // An alias shares its anchor's value, so a bomb is measured without being expanded.
  const anchors = new Map<string, Value>();
  const convert = (node: unknown, parentPlace: string): Value => {
    const start = (node as YamlNode | null)?.range?.[0];
    const place = start === undefined ? parentPlace : placeAt(start);
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (!target)
        throw new Refusal(`${place}: *${node.source} has no complete anchor &${node.source} above it.`);
      return target;
    }
    const value = convertPlain(node, place);
    if (value.size > LIMITS.stepFileValues) {
      throw new Refusal(
        `${place}: aliases expand this to over ${number(LIMITS.stepFileValues)} values. Use defaults and each instead.`,
      );
    }
    const anchor = (node as YamlNode | null)?.anchor;
    if (anchor) anchors.set(anchor, value);
    return value;
  };

  const convertPlain = (node: unknown, place: string): Value => {
    if (isSeq(node)) {
      const items = node.items.map((item) => convert(item, place));
      return { type: 'list', place, items, size: 1 + sum(items, (item) => item.size) };
    }
    if (isMap(node)) {
      const [pair, second] = node.items;
      // YAML reads an unquoted {event} as a map with one key. Here it can only be a placeholder.
      if (node.flow && !second && isScalar(pair?.key) && pair.key.type === 'PLAIN' && pair.value === null) {
        return { type: 'text', place, size: 1, text: `{${pair.key.value}}` };
      }
      const entries = node.items.map(({ key, value }) => {
        const name = convert(key, place);
        const text = name.type === 'text' ? name.text : '';
        return { key: text, place: name.place, value: convert(value, name.place) };
      });
      const size = 1 + sum(entries, (entry) => entry.value.size);
      return { type: 'map', place, entries: merged(entries, problems), size };
    }
    const isEmpty = !isScalar(node) || (node.type === 'PLAIN' && node.value === '');
    return isEmpty
      ? { type: 'empty', place, size: 1 }
      : { type: 'text', place, size: 1, text: String(node.value), isQuoted: node.type !== 'PLAIN' };
  };

  return convert(document?.contents, `${file}:1:1`);
}

/** Stops at a list that is longer than any run can use, which would take gigabytes to parse to its end. */
function* tokensOf(
  text: string,
  lines: LineCounter,
  placeAt: (offset: number) => string,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    const open = parser.stack.at(-1);
    // A comma or a comment at the end of a list makes one more item.
    if (open && 'items' in open && open.items.length > LIMITS.steps + 1)
      throw tooManySteps(placeAt(open.offset));
  }
  yield* parser.end();
}

/** Applies YAML's `<<` key: what the map states itself wins. */
function merged(entries: MapEntry[], problems: Problems): MapEntry[] {
  const byKey = new Map<string, MapEntry>();
  for (const entry of entries) {
    if (entry.key === '<<') continue;
    if (byKey.has(entry.key))
      problems.add(entry.place, `the key ${shown(entry.key)} is given twice. Keep one.`);
    byKey.set(entry.key, entry);
  }
  if (byKey.size === entries.length) return entries;
  const sources = entries.filter(({ key }) => key === '<<').flatMap(({ value }) => itemsOf(value));
  for (const { place } of sources.filter(({ type }) => type !== 'map'))
    problems.add(place, '<< takes a map, or an alias of one.');
  for (const entry of sources.flatMap((source) => (source.type === 'map' ? source.entries : [])))
    if (!byKey.has(entry.key)) byKey.set(entry.key, entry);
  return [...byKey.values()];
}

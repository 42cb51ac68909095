import { Refusal } from '../../base/errors.ts';
import { LIMITS } from '../../base/limits.ts';
import { BASH, type Edit, edited, isPlainWord, quote } from '../../base/shell.ts';
import { shown } from '../../base/words.ts';
import { fillText, nameIn, PLACEHOLDER, type Swept } from './placeholders.ts';
import { scriptIndex, scriptReadersIn, shellIndex } from './script-readers.ts';
import type { Context } from './shell-context.ts';
import {
  MAY_MISREAD,
  readerAfter,
  type ValuePlace,
  type ValueReader,
  valuePlacesIn,
} from './value-places.ts';

/** A `{name}` that will be filled in. */
interface Slot {
  name: string;
  variable: string;
  offset: number;
  length: number;
  place: ValuePlace;
}

const SPECIAL_UNQUOTED = /[`;&|<>()\n'" \t$*?[{\\]|^[#~]/;

/** By the quotes that a second reader finds around a value: what it would split, change or run. */
const SPECIAL_IN: Partial<Record<Context, RegExp>> = { single: /'/, double: /["`$\\]/, arithmetic: /\$\(|`/ };

/**
 * Returns the function that fills in a written command. `variables` has the variable of each name to fill in.
 * In shell text, a value that is more than a plain word is replaced by its variable, quoted to suit the place,
 * so that the shell never parses it.
 */
export function commandFiller(
  written: string | string[],
  variables: ReadonlyMap<string, string>,
): (swept: Swept) => string[] {
  const words = typeof written === 'string' ? [BASH, '--norc', '-c', written] : written;
  if (variables.size === 0) return () => words;
  const script = typeof written === 'string' ? 3 : scriptIndex(words);
  const read = slotsThatAreRead(words, script, variables);
  const mayMisread = MAY_MISREAD.test(words[script] ?? '');
  let slots: Slot[] | undefined;
  return (swept) => {
    for (const slot of [...read.values()].flat()) checkReader(slot, swept.get(slot.name) ?? '');
    // Most values are plain words, for which the script need not be parsed.
    const isScanned = mayMisread || ![...swept.values()].every(isPlainWord);
    return words.map((word, index) => {
      if (index !== script || !isScanned) return fillText(word, swept);
      slots ??= slotsInScript(word, variables, shellIndex(words) > 0 && !read.has(script));
      return fillScript(word, slots, swept);
    });
  };
}

/** An `export` ends with its variable's name once more, so that it can be found inside any quotes. */
const VALUE_EXPORT = /export (COSTEP_EACH_\w+)=.*? \1; /gs;

/** A command without the `export`s that carry its values, which do not change what it does. */
export function withoutValueExports(command: readonly string[]): string[] {
  return command.map((word) => word.replace(VALUE_EXPORT, ''));
}

function slotsIn(
  text: string,
  variables: ReadonlyMap<string, string>,
  placeAt: (offset: number, length: number) => ValuePlace,
): Slot[] {
  return [...text.matchAll(PLACEHOLDER)].flatMap(({ 0: { length }, 1: braced = '', index }) => {
    const name = nameIn(variables, braced) ?? '';
    const variable = variables.get(name);
    return variable ? [{ name, variable, offset: index, length, place: placeAt(index, length) }] : [];
  });
}

/** Behind `env -i` or in a container, the script's shell may not inherit the variables. */
function slotsInScript(script: string, variables: ReadonlyMap<string, string>, isWrapped: boolean): Slot[] {
  // A name may hold brackets and quotes, and bash has a `{name}>` of its own.
  const masked = script.replace(PLACEHOLDER, (whole, braced) =>
    nameIn(variables, braced) ? '%'.repeat(whole.length) : whole,
  );
  if (masked === script) return [];
  const describe = valuePlacesIn(masked);
  const atStart = isWrapped ? { offset: 0, escape: (text: string) => text } : undefined;
  return slotsIn(script, variables, (from, length) => {
    const place = describe({ from, to: from + length });
    const isWholeScript = place.isWholeScript || script.trim().length === length;
    return { ...place, isWholeScript, exportAt: place.exportAt ?? atStart };
  });
}

/** The placeholders in words that the command's program reads as shell code, as `flock -c` and `ssh` do, by word. */
function slotsThatAreRead(
  words: string[],
  script: number,
  variables: ReadonlyMap<string, string>,
): Map<number, Slot[]> {
  const slots = new Map<number, Slot[]>();
  for (const { name, indexes, index: program } of scriptReadersIn(words)) {
    if (program === shellIndex(words) && indexes[0] === script) continue;
    for (const index of indexes) {
      const word = words[index] ?? '';
      const found = slotsIn(word, variables, (offset, length) => {
        const isWholeCommand = indexes.length === 1 && length === word.length;
        const reader = isWholeCommand ? undefined : readerAfter(name, word.slice(0, offset));
        return { misreads: [], reader };
      });
      slots.set(index, found);
    }
  }
  return slots;
}

function fillScript(script: string, slots: Slot[], swept: Swept): string {
  const edits: Edit[] = [];
  const exports = new Map<string, Edit>();
  for (const slot of slots) {
    const { name, variable, offset, length, place } = slot;
    const value = swept.get(name) ?? '';
    const isWrittenOut = isPlainWord(value) && !place.misreads.some((pattern) => pattern.test(value));
    edits.push({ at: offset, length, text: isWrittenOut ? value : referenceTo(slot, value) });
    if (isWrittenOut || !place.exportAt) continue;
    const text = place.exportAt.escape(`export ${variable}=${quote(value)} ${variable}; `);
    exports.set(`${place.exportAt.offset} ${name}`, { at: place.exportAt.offset, text });
  }
  return edited(script, [...exports.values(), ...edits]);
}

function referenceTo(slot: Slot, value: string): string {
  const { name, variable, place } = slot;
  if (!place.refer)
    throw new Refusal(
      `{${name}} stands where the shell cannot take ${shown(value)} as one word of text. Use "$${variable}" in a script.`,
    );
  checkReader(slot, value);
  if (place.isWholeScript && /\s/.test(value))
    throw new Refusal(
      `${shown(value)} would be taken as the name of one program. To run it as a command, write eval {${name}}, and if it is such a name, exec {${name}}.`,
    );
  return place.refer(variable);
}

function checkReader({ name, variable, place: { reader } }: Slot, value: string): void {
  if (!reader || !(SPECIAL_IN[reader.context] ?? SPECIAL_UNQUOTED).test(value)) return;
  const code = reader.context === 'arithmetic' ? 'a sum' : 'shell code';
  throw new Refusal(
    `${reader.name} reads the value of {${name}} as ${code}, and would split, change or run ${shown(value)}. ${repairFor(reader, name, variable)}`,
  );
}

function repairFor(reader: ValueReader, name: string, variable: string): string {
  if (reader.context === 'arithmetic') return 'Give it a number.';
  if (reader.name === 'xargs') return "Give xargs -d '\\n'.";
  if (reader.name === 'ssh')
    return `Quote it for that host's shell, in a shell command: ssh HOST "... $(printf %q {${name}})".`;
  return `Let ${reader.name} expand the variable itself: write "$${variable}" there, inside single quotes or a <<'EOF'. Without the double quotes it is split.`;
}

export function tooLong(what: string): string {
  return `${what} is longer than ${LIMITS.wordBytes / 1024} KiB, the most that Linux hands to a program. Put it in a file.`;
}

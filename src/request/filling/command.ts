import { Refusal } from '../../base/errors.ts';
import { BASH, isPlainWord, quote } from '../../base/shell.ts';
import { shown } from '../../base/words.ts';
import { fillText, PLACEHOLDER, type Swept } from './placeholders.ts';
import { scriptIndex, scriptReadersIn, shellIndex } from './script-readers.ts';
import type { Context } from './shell-context.ts';
import { readerAfter, type ValuePlace, type ValueReader, valuePlacesIn } from './value-places.ts';

/** Is told, once for each step, of a value that may not arrive as it was written. */
export type Warn = (name: string, message: string) => void;

/** A `{name}` that will be filled in. */
interface Slot {
  name: string;
  variable: string;
  offset: number;
  place: ValuePlace;
}

const RUNS_UNQUOTED = /[`;&|<>()\n'"]/;

/** By the quotes that a second reader finds around a value: what it would run, and what it would split or change. */
const SECOND_READING: Partial<Record<Context, { runs: RegExp; changes?: RegExp }>> = {
  bare: { runs: RUNS_UNQUOTED, changes: /[ \t$*?[{\\]|^[#~]/ },
  single: { runs: /'/ },
  double: { runs: /["`]|\$\(|\\$/, changes: /[$\\]/ },
  arithmetic: { runs: /\$\(|`/ },
};

/**
 * Returns the function that fills in a written command. `variables` has the variable of each name to fill in.
 * In shell text, a value that is more than a plain word is replaced by its variable, quoted to suit the place,
 * so that the shell never parses it.
 */
export function commandFiller(
  written: string | string[],
  variables: ReadonlyMap<string, string>,
): (swept: Swept, warn: Warn) => string[] {
  const words = typeof written === 'string' ? [BASH, '--norc', '-c', written] : written;
  if (variables.size === 0) return () => words;
  const script = typeof written === 'string' ? 3 : scriptIndex(words);
  const read = slotsThatAreRead(words, script, variables);
  const slots = slotsInScript(words[script] ?? '', variables, shellIndex(words) > 0 && !read.has(script));
  return (swept, warn) => {
    for (const slot of [...read.values()].flat()) checkReader(slot, swept.get(slot.name) ?? '', warn);
    return words.map((word, index) =>
      index === script ? fillScript(word, slots, swept, warn) : fillText(word, swept),
    );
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
  return [...text.matchAll(PLACEHOLDER)].flatMap(({ 0: whole, 1: name = '', index }) => {
    const variable = variables.get(name);
    return variable ? [{ name, variable, offset: index, place: placeAt(index, whole.length) }] : [];
  });
}

/** Behind `env -i` or in a container, the script's shell may not inherit the variables. */
function slotsInScript(script: string, variables: ReadonlyMap<string, string>, isWrapped: boolean): Slot[] {
  let describe: ReturnType<typeof valuePlacesIn> | undefined;
  const atStart = isWrapped ? { offset: 0, escape: (text: string) => text } : undefined;
  return slotsIn(script, variables, (from, length) => {
    describe ??= valuePlacesIn(script);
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
        return {
          misreads: [],
          reader: isWholeCommand ? undefined : readerAfter(name, word.slice(0, offset)),
        };
      });
      slots.set(index, found);
    }
  }
  return slots;
}

function fillScript(script: string, slots: Slot[], swept: Swept, warn: Warn): string {
  const edits: Edit[] = [];
  const exports = new Map<string, Edit>();
  for (const slot of slots) {
    const { name, variable, offset, place } = slot;
    const value = swept.get(name) ?? '';
    const isWrittenOut = isPlainWord(value) && !place.misreads.some((pattern) => pattern.test(value));
    edits.push({
      offset,
      length: name.length + 2,
      text: isWrittenOut ? value : referenceTo(slot, value, warn),
    });
    if (isWrittenOut || !place.exportAt) continue;
    const text = place.exportAt.escape(`export ${variable}=${quote(value)} ${variable}; `);
    exports.set(`${place.exportAt.offset} ${name}`, { offset: place.exportAt.offset, length: 0, text });
  }
  return edited(script, [...exports.values(), ...edits]);
}

function referenceTo(slot: Slot, value: string, warn: Warn): string {
  const { name, variable, place } = slot;
  if (!place.refer)
    throw new Refusal(
      `{${name}} stands where the shell cannot take ${shown(value)} as one word of text. Use "$${variable}" in a script.`,
    );
  checkReader(slot, value, warn);
  if (place.isWholeScript && /\s/.test(value))
    warn(
      name,
      `${shown(value)} is taken as the name of one program. To run a value as a command, write: eval {${name}}`,
    );
  return place.refer(variable);
}

function checkReader({ name, variable, place: { reader } }: Slot, value: string, warn: Warn): void {
  if (!reader) return;
  const { runs, changes } = SECOND_READING[reader.context] ?? { runs: RUNS_UNQUOTED };
  if (runs.test(value))
    throw new Refusal(
      `${readsAgain(reader, name)}, and would run part of ${shown(value)}. ${repairFor(reader, variable)}`,
    );
  if (changes?.test(value))
    warn(
      name,
      `${readsAgain(reader, name)}, and will split or change ${shown(value)}. ${repairFor(reader, variable)}`,
    );
}

function readsAgain({ name: reader, context }: ValueReader, name: string): string {
  return `${reader} reads the value of {${name}} as ${context === 'arithmetic' ? 'a sum' : 'shell code'}`;
}

function repairFor({ name, context }: ValueReader, variable: string): string {
  if (context === 'arithmetic') return 'Give it a number.';
  if (name === 'ssh')
    return 'Put the command in a script on that host, and feed it the value on standard input.';
  return `Let ${name} expand the variable itself: write "$${variable}" there, inside single quotes or a <<'EOF'.`;
}

interface Edit {
  offset: number;
  length: number;
  text: string;
}

function edited(script: string, edits: Edit[]): string {
  let [text, from] = ['', 0];
  for (const edit of edits.toSorted((a, b) => a.offset - b.offset)) {
    text += script.slice(from, edit.offset) + edit.text;
    from = edit.offset + edit.length;
  }
  return text + script.slice(from);
}

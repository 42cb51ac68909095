import { basename, isAbsolute } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { pathPart } from '../base/hash.ts';
import { BASH } from '../base/shell.ts';
import { shown } from '../base/words.ts';
import { SWEEP_OPTIONS } from './options.ts';
import type { RawOption } from './raw-options.ts';
import { fillShell, fillText, type Swept, sweepVariable } from './shell-text.ts';

const SHELL = /^(ba|da|z|k)?sh$/;

export function fillCommand(command: string | string[], swept: Swept): string[] {
  if (typeof command === 'string') return [BASH, '--norc', '-c', fillShell(command, swept)];
  const script = swept.size > 0 ? scriptIndex(command) : -1;
  return command.map((word, index) => (index === script ? fillShell : fillText)(word, swept));
}

/** With `rowPlace`, an option that a row fills in is blamed on that row. */
export function fillOptions(options: RawOption[], swept: Swept, rowPlace?: string): RawOption[] {
  const plain = options.filter(({ name }) => !SWEEP_OPTIONS.has(name));
  if (swept.size === 0) return plain;
  const writesFiles = options.some(({ name }) => name === 'output' || name === 'error');
  const filled = plain.map((raw) => {
    const place = rowPlace && raw.text.includes('{') ? `${rowPlace}: ${raw.place}` : raw.place;
    const text = fillText(raw.text, swept, (value) => {
      if (raw.name === 'output' || raw.name === 'error') return pathPart(value);
      if (raw.name === 'chdir' && writesFiles && (isAbsolute(value) || /^$|(^|\/)\.\.(\/|$)/.test(value))) {
        throw new Refusal(
          `${place}: ${shown(value)} would lead the output file out of its folder. Sweep over plain folder names.`,
        );
      }
      return value;
    });
    return { ...raw, text, place };
  });
  const carried = [...swept].map(([name, value]) => ({
    name: 'env',
    text: `${sweepVariable(name)}=${value}`,
    place: rowPlace ?? name,
  }));
  return [...filled, ...carried];
}

/** In `bash -c SCRIPT`, wherever it stands in the command, SCRIPT is shell text and no mere argument. */
export function scriptIndex(command: string[]): number {
  const shell = command.findIndex((word) => SHELL.test(basename(word)));
  let hasScript = false;
  for (let i = shell + 1; shell >= 0 && i < command.length; i++) {
    const word = command[i] ?? '';
    if (!/^[-+]/.test(word)) return hasScript ? i : -1;
    hasScript ||= /^-\w*c/.test(word);
    if (/^[-+]\w*o$/i.test(word)) i++;
  }
  return -1;
}

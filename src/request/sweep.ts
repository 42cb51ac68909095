import { basename, isAbsolute } from 'node:path';
import { at, Refusal } from '../base/errors.ts';
import { pathPart } from '../base/hash.ts';
import { BASH } from '../base/shell.ts';
import { shown } from '../base/words.ts';
import type { RawOption } from './raw-options.ts';
import { fillShell, fillText, type Swept, sweepVariable } from './shell-text.ts';
import { type Sweep, sweepAssignment, sweeps } from './values.ts';

const SHELL = /^(ba|da|z|k)?sh$/;

export function sweepsOf(options: RawOption[]): Sweep[] {
  const raw = options
    .filter(({ name }) => name === 'each')
    .flatMap(({ text, list, place }) =>
      at(place, () => (list ? [{ name: sweepAssignment(text)[0], values: list }] : sweeps.parse(text))),
    );
  return [...new Map(raw.map((sweep) => [sweep.name, sweep])).values()];
}

/** Every combination, with the last name changing fastest. With no sweep there is one, which is empty. */
export function combinations(all: Sweep[]): Swept[] {
  return all.reduce<Swept[]>(
    (done, { name, values }) =>
      done.flatMap((swept) => values.map((value) => new Map([...swept, [name, value]]))),
    [new Map()],
  );
}

export function fillCommand(command: string | string[], swept: Swept): string[] {
  if (typeof command === 'string') return [BASH, '--norc', '-c', fillShell(command, swept)];
  const script = swept.size > 0 ? scriptIndex(command) : -1;
  return command.map((word, index) => (index === script ? fillShell : fillText)(word, swept));
}

export function fillOptions(options: RawOption[], swept: Swept): RawOption[] {
  const plain = options.filter(({ name }) => name !== 'each');
  if (swept.size === 0) return plain;
  const writesFiles = options.some(({ name }) => name === 'output' || name === 'error');
  const filled = plain.map((raw) => {
    const text = fillText(raw.text, swept, (value) => {
      if (raw.name === 'output' || raw.name === 'error') return pathPart(value);
      if (raw.name === 'chdir' && writesFiles && (isAbsolute(value) || /^$|(^|\/)\.\.(\/|$)/.test(value))) {
        throw new Refusal(
          `${raw.place}: ${shown(value)} would lead the output file out of its folder. Sweep over plain folder names.`,
        );
      }
      return value;
    });
    return { ...raw, text };
  });
  const carried = [...swept].map(([name, value]) => ({
    name: 'env',
    text: `${sweepVariable(name)}=${value}`,
    place: name,
  }));
  return [...filled, ...carried];
}

/** In `bash -c SCRIPT`, wherever it stands in the command, SCRIPT is shell text and no mere argument. */
function scriptIndex(command: string[]): number {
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

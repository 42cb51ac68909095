import type { StepOptions } from './options.ts';
import type { RawOption } from './raw-options.ts';
import { PLACEHOLDER, sweepVariable } from './shell-text.ts';

/** A step as it was written, which a sweep may turn into many. */
export interface Template {
  place: string;
  /** A list is run as it is; a string goes to the shell. */
  command: string | string[];
  options: RawOption[];
  /** The `defaults` of its file. */
  defaults?: RawOption[];
  after: { text: string; place: string }[];
  /** What to call it when it has no name (default: its program). */
  label?: string;
}

/** One step that the user asked for. */
export interface StepRequest {
  index: number;
  name: string;
  /** The user chose the name, so it identifies the step from one run to the next. */
  named: boolean;
  /** A table's row is known by what it does and by this, its `-J`, since other rows can change its name. */
  knownAs?: string;
  command: string[];
  options: StepOptions;
  /** The indexes of the steps that must succeed first. */
  after: number[];
  /** Its swept values and all the columns of its table row, by name. */
  values?: Record<string, string>;
}

/** All that stands in braces in a step with these options. */
export function placeholdersOf(template: Template, options: RawOption[]): string[] {
  return textsOf(template, options).flatMap((text) =>
    [...text.matchAll(PLACEHOLDER)].map(([, name]) => name ?? ''),
  );
}

/** Whether the step has `{name}`, or the variable that carries it. */
export function isNamedIn(template: Template, options: RawOption[], name: string): boolean {
  const variable = new RegExp(`${sweepVariable(name)}\\b`);
  return (
    placeholdersOf(template, options).includes(name) ||
    textsOf(template, options).some((text) => variable.test(text))
  );
}

function textsOf({ command, after }: Template, options: RawOption[]): string[] {
  return [command, [...options, ...after].map(({ text }) => text)].flat();
}

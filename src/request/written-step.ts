import type { RawOption } from './raw-options.ts';
import { PLACEHOLDER, sweepVariable } from './shell-text.ts';

/** A step as it was written, which a sweep may turn into many. */
export interface WrittenStep {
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

/** All that stands in braces in a step with these options. */
export function placeholdersOf(written: WrittenStep, options: RawOption[]): string[] {
  return textsOf(written, options).flatMap((text) =>
    [...text.matchAll(PLACEHOLDER)].map(([, name]) => name ?? ''),
  );
}

/** Whether the step has `{name}`, or the variable that carries it. */
export function isNamedIn(written: WrittenStep, options: RawOption[], name: string): boolean {
  const variable = new RegExp(`${sweepVariable(name)}\\b`);
  return (
    placeholdersOf(written, options).includes(name) ||
    textsOf(written, options).some((text) => variable.test(text))
  );
}

function textsOf({ command, after }: WrittenStep, options: RawOption[]): string[] {
  return [command, [...options, ...after].map(({ text }) => text)].flat();
}

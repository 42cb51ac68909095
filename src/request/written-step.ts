import { placeholdersIn, spelledOutVariable, sweepVariable } from './filling/placeholders.ts';
import type { RawOption } from './options/raw.ts';

/** A step as it was written, which a sweep may turn into many. */
export interface WrittenStep {
  place: string;
  /** A list is run as it is; a string goes to the shell. */
  command: string | string[];
  options: RawOption[];
  /** The `defaults` of its file. */
  defaults?: RawOption[];
  after: Need[];
  /** Its line in a list of commands. */
  line?: number;
  /** What to call it when it has no name (default: its program). */
  label?: string;
}

export interface WrittenSteps {
  steps: WrittenStep[];
  /** The `vars` of their file, each as a `--set`. */
  vars?: RawOption[];
}

/** One item of `after` or `after-any`. */
export interface Need {
  text: string;
  place: string;
  mayFail: boolean;
}

/** The names by which a written step asks for values. */
export interface AskedNames {
  /** All that stands in braces, in the order in which it is written. */
  placeholders: string[];
  /** Whether the step has `{name}`, or the variable that carries it. */
  has(name: string): boolean;
}

/** `inTemplates` is what stands in braces in the step's templates. A `--result` changes no step, so its names do not count. */
export function namesAskedBy(
  { command, after }: Pick<WrittenStep, 'command' | 'after'>,
  options: RawOption[],
  inTemplates: Iterable<string> = [],
): AskedNames {
  const others = [...options.filter(({ name }) => name !== 'result'), ...after];
  const texts = [command, others.map(({ text }) => text)].flat();
  const placeholders = [...texts.flatMap(placeholdersIn), ...inTemplates];
  const variables = texts.flatMap((text): string[] => text.match(/COSTEP_EACH_\w+/g) ?? []);
  return {
    placeholders,
    has: (name) =>
      placeholders.includes(name) ||
      variables.includes(sweepVariable(name)) ||
      variables.includes(spelledOutVariable(name)),
  };
}

/** A stretch of a script: `from` is its first character, and `to` the one after its last. */
export interface TextRange {
  from: number;
  to: number;
}

export function holds(outer: TextRange, inner: TextRange): boolean {
  return outer.from <= inner.from && inner.from < outer.to;
}

export interface ShellWord extends TextRange {
  written: string;
  /** As `unquoted` gives it. */
  text: string;
}

/** One program with its arguments, as bash's manual uses the term. */
export interface SimpleCommand {
  /** With the assignments in front of the program. */
  words: ShellWord[];
  /** The target of a `<<` is the here-document's text. */
  redirections: { operator: string; target: ShellWord }[];
}

export function textsOf(command?: SimpleCommand): string[] {
  return command?.words.map(({ text }) => text) ?? [];
}

/** A word, or the start of one, without its quotes and backslashes. Substitutions stay as they were written. */
export function unquoted(word: string): string {
  return word.replace(
    /\\(.)|\$?'([^']*)'?|"((?:[^"\\]|\\.)*)"?/gs,
    (_, escaped?: string, single?: string, double = '') => escaped ?? single ?? outOfDoubleQuotes(double),
  );
}

/** The text between double quotes, as the shell hands it on. */
export function outOfDoubleQuotes(text: string): string {
  return text.replace(/\\([$`"\\])/g, '$1');
}

/** Which of a simple command's words is the program: the first behind assignments, `command` and the like. */
export function programIndex(words: readonly string[]): number {
  const index = words.findIndex((word) => !/^(time|-p|command|builtin|\w+\+?=.*)$/s.test(word));
  return index < 0 ? words.length : index;
}

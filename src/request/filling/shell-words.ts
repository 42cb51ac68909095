/** A stretch of a script: `from` is its first character, and `to` the one after its last. */
export interface Span {
  from: number;
  to: number;
}

export function holds(outer: Span, inner: Span): boolean {
  return outer.from <= inner.from && inner.from < outer.to;
}

/** One program with its arguments, as bash's manual uses the term. */
export interface SimpleCommand {
  /** With the keywords and assignments in front of the program. */
  words: Span[];
  /** The target of a `<<` is the here-document's text. */
  redirections: { operator: string; target: Span }[];
  pipedTo?: SimpleCommand;
}

/** Gathers the simple commands at one depth of a script, as the scanner meets their parts. */
export class CommandBuilder {
  /** `${` that are open in the current word, where a space or `#` is text. */
  openBraces = 0;
  private command?: SimpleCommand;
  private pipedFrom?: SimpleCommand;
  private wordFrom?: number;
  private operator?: string;

  constructor(private readonly commands: SimpleCommand[]) {}

  get isInWord(): boolean {
    return this.wordFrom !== undefined;
  }

  continueWord(at: number): void {
    this.wordFrom ??= at;
  }

  endWord(to: number): void {
    if (this.wordFrom === undefined) return;
    const word = { from: this.wordFrom, to };
    if (this.operator) this.addRedirection(this.operator, word);
    else this.current().words.push(word);
    [this.wordFrom, this.operator] = [undefined, undefined];
  }

  /** The next word is the target of `operator`. */
  redirect(operator: string, at: number): void {
    this.endWord(at);
    this.operator = operator;
  }

  addRedirection(operator: string, target: Span): void {
    this.current().redirections.push({ operator, target });
  }

  endCommand(at: number, isPiped = false): void {
    this.endWord(at);
    if (this.command) this.pipedFrom = isPiped ? this.command : undefined;
    this.command = undefined;
  }

  private current(): SimpleCommand {
    if (this.command) return this.command;
    this.command = { words: [], redirections: [] };
    if (this.pipedFrom) this.pipedFrom.pipedTo = this.command;
    this.commands.push(this.command);
    return this.command;
  }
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

/** A keyword, an assignment, the `f()` of a function, or the `(a)` of a pattern. */
const BEFORE_PROGRAM =
  /^(?:[{!]|if|then|elif|else|while|until|do|time|-p|command|builtin|\w+(?:\(\)\{?|\+?=.*)|\(.*\))$/s;
/** These are followed by words of their own: `case WORD in`, `function NAME`. */
const HEADS = new Map([
  ['case', 3],
  ['function', 2],
]);

/** Which of a simple command's words is the program: the first behind keywords and assignments. */
export function programIndex(words: readonly string[]): number {
  let index = 0;
  for (let word = words[0]; word !== undefined; word = words[index]) {
    const skipped = HEADS.get(word) ?? Number(BEFORE_PROGRAM.test(word));
    if (skipped === 0) break;
    index += skipped;
  }
  return index;
}

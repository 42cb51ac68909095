import { CommandBuilder, type SimpleCommand, type Span } from './shell-words.ts';

export type Context =
  'bare' | 'single' | 'double' | 'ansi' | 'backquote' | 'arithmetic' | 'document' | 'literal-document';

/** The text inside a pair of quotes, a substitution or a here-document. One that is never closed has no end. */
export interface Frame extends Span {
  context: Context;
  endWord?: string;
}

export interface ScannedScript {
  /** In the order in which they open. */
  frames: Frame[];
  commands: SimpleCommand[];
  endsInComment: boolean;
}

type Opener = [token: string, opens: Context];

const SUBSTITUTIONS: Opener[] = [
  ['$((', 'arithmetic'],
  ['$(', 'bare'],
  ['`', 'backquote'],
];
const ALL_OPENERS: Opener[] = [
  ...SUBSTITUTIONS,
  ["$'", 'ansi'],
  ["'", 'single'],
  ['"', 'double'],
  ['((', 'arithmetic'],
  ['(', 'bare'],
];

/** What ends each context, what can start inside it, and whether it has backslash escapes and commands. */
const RULES: Record<Context, { closer?: string; openers: Opener[]; escapes: boolean; isCode?: true }> = {
  bare: { closer: ')', openers: ALL_OPENERS, escapes: true, isCode: true },
  backquote: { closer: '`', openers: ALL_OPENERS, escapes: true, isCode: true },
  arithmetic: { closer: '))', openers: ALL_OPENERS, escapes: true },
  double: { closer: '"', openers: SUBSTITUTIONS, escapes: true },
  document: { openers: SUBSTITUTIONS, escapes: true },
  ansi: { closer: "'", openers: [], escapes: true },
  single: { closer: "'", openers: [], escapes: false },
  'literal-document': { openers: [], escapes: false },
};

const OPERATOR =
  /(?<redirection>\d*(?:<<<|<>|[<>]&|>>|>\||&>>?|[<>](?!\()))|(?<pipe>\|(?!\|)&?)|\|\||[;&\n]/y;
const DOCUMENT = /<<-?\s*(['"\\]?)([\w-]+)['"]?/y;

/** Finds a script's quotes and commands. It runs nothing, and takes any text, with errors or cut short. */
export function scanScript(script: string): ScannedScript {
  const scanner = new Scanner(script);
  for (let at = 0; at < script.length; ) at += scanner.read(at);
  return scanner.end();
}

/** The quotes and substitutions that are open at the end of `script`, outermost first. */
export function openFrames(script: string): Frame[] {
  return scanScript(script).frames.filter(({ to }) => to === Infinity);
}

class Scanner {
  private readonly found: ScannedScript = { frames: [], commands: [], endsInComment: false };
  /** Each open frame, with the commands around it. */
  private readonly open: { frame: Frame; outer: CommandBuilder }[] = [];
  private builder = new CommandBuilder(this.found.commands);
  /** A here-document starts on the line after its `<<`. */
  private readonly awaitedDocuments: Frame[] = [];

  constructor(private readonly script: string) {}

  /** Reads the token that starts at `at`, and returns its length. */
  read(at: number): number {
    const { script } = this;
    const { context = 'bare', endWord } = this.open.at(-1)?.frame ?? {};
    const { closer, openers, escapes, isCode } = RULES[context];
    const lastLine = endWord ? this.endOfDocument(at, endWord) : 0;
    if (lastLine > 0) return this.close(at, lastLine) + this.openDocument(at + lastLine - 1) - 1;
    if (escapes && script[at] === '\\') {
      if (isCode && script[at + 1] !== '\n') this.builder.continueWord(at);
      return 2;
    }
    if (closer && script.startsWith(closer, at)) return this.readCloser(at, closer);
    const [token, opens] = openers.find(([token]) => script.startsWith(token, at)) ?? [];
    if (!token || !opens) return isCode ? this.readCode(at) : 1;
    this.builder.continueWord(at);
    this.push({ context: opens, from: at + token.length, to: Infinity });
    return token.length;
  }

  end(): ScannedScript {
    for (const builder of [this.builder, ...this.open.map(({ outer }) => outer)])
      builder.endCommand(this.script.length);
    return this.found;
  }

  /** The length of the line at `at`, if it is the one that ends the here-document. */
  private endOfDocument(at: number, endWord: string): number {
    if (this.script[at - 1] !== '\n') return 0;
    const line = this.script.slice(at, this.endOfLine(at));
    return line.replace(/^\t+/, '') === endWord ? line.length + 1 : 0;
  }

  private endOfLine(at: number): number {
    const end = this.script.indexOf('\n', at);
    return end < 0 ? this.script.length : end;
  }

  private push(frame: Frame): void {
    this.found.frames.push(frame);
    this.open.push({ frame, outer: this.builder });
    this.builder = new CommandBuilder(this.found.commands);
  }

  /** A `)` between `case` and `esac` ends a pattern, and no frame. */
  private readCloser(at: number, closer: string): number {
    const inside = closer === ')' ? this.script.slice(this.open.at(-1)?.frame.from ?? at, at) : '';
    const cases = inside.match(/(?:^|[\s;(])case\s+\S+\s+in\s/g)?.length ?? 0;
    if (cases <= (inside.match(/[\s;]esac\b/g)?.length ?? 0)) return this.close(at, closer.length);
    this.builder.endCommand(at);
    return 1;
  }

  private close(at: number, length: number): number {
    this.builder.endCommand(at);
    const closed = this.open.pop();
    if (closed) [closed.frame.to, this.builder] = [at, closed.outer];
    return length;
  }

  /** `at` is a line end. */
  private openDocument(at: number): number {
    const document = this.awaitedDocuments.shift();
    if (document) this.push(Object.assign(document, { from: at + 1 }));
    return 1;
  }

  private readCode(at: number): number {
    const { script, builder } = this;
    const character = script.charAt(at);
    if (character === '{' && (script[at - 1] === '$' || builder.openBraces > 0)) builder.openBraces++;
    if (builder.openBraces > 0) {
      if (character === '}') builder.openBraces--;
      return 1;
    }
    if (character === '#' && !builder.isInWord) {
      this.found.endsInComment = this.endOfLine(at) === script.length;
      return this.endOfLine(at) - at;
    }
    const isText = /\d/.test(character) ? builder.isInWord : !'<>&|;\n'.includes(character);
    const length = isText ? 0 : this.readDocumentStart(at) || this.readOperator(at);
    if (length > 0) return length;
    if (character === ' ' || character === '\t') builder.endWord(at);
    else builder.continueWord(at);
    return 1;
  }

  private readDocumentStart(at: number): number {
    const [token = '', quoted, endWord] = this.match(DOCUMENT, at) ?? [];
    if (!endWord) return 0;
    const frame: Frame = {
      context: quoted ? 'literal-document' : 'document',
      endWord,
      from: Infinity,
      to: Infinity,
    };
    this.builder.endWord(at);
    this.builder.addRedirection('<<', frame);
    this.awaitedDocuments.push(frame);
    return token.length;
  }

  private readOperator(at: number): number {
    const found = this.match(OPERATOR, at);
    if (!found) return 0;
    if (found.groups?.redirection) this.builder.redirect(found[0], at);
    else this.builder.endCommand(at, Boolean(found.groups?.pipe));
    return found[0] === '\n' ? this.openDocument(at) : found[0].length;
  }

  private match(sticky: RegExp, at: number): RegExpExecArray | null {
    sticky.lastIndex = at;
    return sticky.exec(this.script);
  }
}

export type Context =
  'bare' | 'single' | 'double' | 'ansi' | 'backquote' | 'arithmetic' | 'document' | 'literal-document';

export interface Frame {
  context: Context;
  /** Where its text starts, when a second shell will read that text. */
  scriptFrom?: number;
  endWord?: string;
}

/** The text that follows is read by a second shell: `bash -c '...'`, `eval "..."`. */
export const BEFORE_SCRIPT = /(?:(?:^|[\s/;&|(])(?:ba|da|z|k)?sh\s+(?:-\S+\s+)*-\w*c|(?:^|[\s;&|(])eval)\s+$/;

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

/** The quotes and substitutions that are open at the end of `script`, outermost first. */
export function openFrames(script: string): Frame[] {
  const scanner = new Scanner(script);
  for (let at = 0; at < script.length; ) at += scanner.read(at);
  return scanner.frames;
}

class Scanner {
  readonly frames: Frame[] = [];
  /** A here-document starts on the line after its `<<`. */
  private awaitedDocument?: Frame;

  constructor(private readonly script: string) {}

  /** Reads the token that starts at `at`, and returns its length. */
  read(at: number): number {
    const { script, frames } = this;
    const { context = 'bare', endWord } = frames.at(-1) ?? {};
    const { closer, openers, escapes, isCode } = RULES[context];
    if (endWord && this.endsDocument(at, endWord)) return this.close(1);
    if (escapes && script[at] === '\\') return 2;
    if (closer && script.startsWith(closer, at)) return this.close(closer.length);
    const opener = openers.find(([token]) => script.startsWith(token, at));
    if (opener) return this.open(opener, at);
    return isCode ? this.readCode(at) : 1;
  }

  private endsDocument(at: number, endWord: string): boolean {
    return (
      this.script[at] === '\n' &&
      this.script
        .slice(at + 1)
        .replace(/^\t+/, '')
        .startsWith(`${endWord}\n`)
    );
  }

  private close(length: number): number {
    this.frames.pop();
    return length;
  }

  private open([token, context]: Opener, at: number): number {
    const isScript = (token === '"' || token === "'") && BEFORE_SCRIPT.test(this.script.slice(0, at));
    this.frames.push({ context, scriptFrom: isScript ? at + 1 : undefined });
    return token.length;
  }

  /** Comments and here-documents. */
  private readCode(at: number): number {
    const { script } = this;
    if (script[at] === '#' && /^\s?$/.test(script[at - 1] ?? '')) return `${script}\n`.indexOf('\n', at) - at;
    if (script[at] === '\n' && this.awaitedDocument) {
      this.frames.push(this.awaitedDocument);
      this.awaitedDocument = undefined;
    }
    if (script[at] !== '<') return 1;
    const [token = '<', quoted, endWord] =
      /^<<(?:<|-?\s*(['"\\]?)([\w-]+)['"]?)/.exec(script.slice(at)) ?? [];
    if (endWord) this.awaitedDocument = { context: quoted ? 'literal-document' : 'document', endWord };
    return token.length;
  }
}

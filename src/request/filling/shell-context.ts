import { forEachChild, parse, type Redirection, type SyntaxNode } from 'unbash';
import { holds, type ShellWord, type SimpleCommand, type TextRange, unquoted } from './shell-words.ts';

export type Context =
  'bare' | 'single' | 'double' | 'ansi' | 'arithmetic' | 'document' | 'literal-document' | 'unknown';

/** The text inside a pair of quotes, a substitution or a here-document. */
export interface Frame extends TextRange {
  context: Context;
  endWord?: string;
}

interface ScannedScript {
  /** Each before those inside it. */
  frames: Frame[];
  commands: SimpleCommand[];
}

/** Finds a script's quotes and commands. It runs nothing, and takes any text, with errors or cut short. */
export function scanScript(script: string): ScannedScript {
  const found: ScannedScript = { frames: [], commands: [] };
  const visit = (node: SyntaxNode) => {
    const [frame, command] = [frameOf(node), commandOf(node, script)];
    if (frame) found.frames.push(frame);
    if (command) found.commands.push(command);
    if (frame?.context !== 'unknown') forEachChild(node, visit);
  };
  visit(parse(script));
  return found;
}

/** The innermost quotes or substitution around `offset`. */
export function frameAt(script: string, offset: number): Frame | undefined {
  return scanScript(script).frames.findLast((frame) => holds(frame, { from: offset, to: offset }));
}

/** Whether a command on the line below `script` would be one of its own. */
export function endsWithCommand(script: string): boolean {
  return parse(`${script}\n:`).commands.some(({ pos }) => pos > script.length);
}

function frameOf(node: SyntaxNode): Frame | undefined {
  const inside = (context: Context, opener: number): Frame => ({
    context,
    from: node.pos + opener,
    to: node.end - 1,
  });
  switch (node.type) {
    case 'SingleQuoted':
      return inside('single', 1);
    case 'AnsiCQuoted':
      return inside('ansi', 2);
    case 'DoubleQuoted':
    case 'LocaleString':
      return inside('double', node.text.indexOf('"') + 1);
    case 'CommandExpansion':
    case 'ProcessSubstitution':
      // Backquotes with a backslash in them hold another text than the one that is written.
      return inside(node.script?.source === undefined ? 'bare' : 'unknown', 1);
    case 'ArithmeticExpansion':
    case 'ArithmeticCommand':
      return inside('arithmetic', 2);
    case 'ArithmeticFor':
      return { context: 'arithmetic', from: node.pos, to: node.body.pos };
    case 'HereDoc': {
      const context = node.delimiter?.quoted ? 'literal-document' : 'document';
      return { from: node.body.pos, to: node.body.end, context, endWord: node.delimiter?.value };
    }
    default:
      return undefined;
  }
}

/** The head of a loop, a `case` and a test count as commands, with their keyword as the program. */
function commandOf(node: SyntaxNode, script: string): SimpleCommand | undefined {
  const wordOf = ({ pos, end }: Pick<SyntaxNode, 'pos' | 'end'>): ShellWord => {
    const written = script.slice(pos, end);
    return { from: pos, to: end, written, text: unquoted(written) };
  };
  const redirectionOf = (one: Redirection) => {
    const target = one.type === 'HereDoc' ? one.body : one.target;
    const descriptor = one.descriptor?.type === 'FileDescriptor' ? one.descriptor.value : '';
    return target ? { operator: `${descriptor}${one.operator}`, target: wordOf(target) } : [];
  };
  const headed = (keyword: string, words: readonly SyntaxNode[]) => ({
    words: [{ pos: node.pos, end: node.pos + keyword.length }, ...words].map(wordOf),
    redirections: [],
  });
  switch (node.type) {
    case 'Command': {
      const assignments = node.prefix.filter(({ type }) => type === 'Assignment');
      const words = [...assignments, node.name ?? [], ...node.args].flat().map(wordOf);
      return { words, redirections: node.redirects.flatMap(redirectionOf) };
    }
    case 'Redirected':
      return { words: [], redirections: node.redirects.flatMap(redirectionOf) };
    case 'For':
      return headed('for', node.wordlist ?? []);
    case 'Case':
      return headed('case', [node.word]);
    case 'TestCommand':
      return headed('[[', [node.expression]);
    case 'ArithmeticCommand':
      return headed('((', node.expression ? [node.expression] : []);
    default:
      return undefined;
  }
}

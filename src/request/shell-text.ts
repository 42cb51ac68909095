import { Refusal } from '../base/errors.ts';
import { isPlainWord } from '../base/shell.ts';
import { shown } from '../base/words.ts';

export type Swept = ReadonlyMap<string, string>;

type Context =
  'bare' | 'single' | 'double' | 'ansi' | 'backquote' | 'arithmetic' | 'document' | 'literal-document';

/** The text that follows is read by a second shell: `bash -c '...'`, `eval "..."`. */
const BEFORE_SCRIPT = /(?:(?:^|[\s/;&|(])(?:ba|da|z|k)?sh\s+(?:-\S+\s+)*-\w*c|(?:^|[\s;&|(])eval)\s+$/;

/** The variable that carries a swept value to the ranks. */
export function sweepVariable(name: string): string {
  return `COSTEP_EACH_${name.replaceAll('-', '_')}`;
}

/** Replaces each `{name}` of a swept name. `${name}` and all other braces are left alone. */
export function fillText(
  text: string,
  swept: Swept,
  render = (value: string, _name: string, _offset: number) => value,
): string {
  if (swept.size === 0) return text;
  return text.replace(/(?<!\$)\{([\w-]+)\}/g, (whole, name: string, offset: number) => {
    const value = swept.get(name);
    return value === undefined ? whole : render(value, name, offset);
  });
}

/**
 * Fills in a shell command. A value that is more than a plain word never enters the command: the
 * shell gets a reference to a variable, quoted to suit the place, so the value is never parsed.
 */
export function fillShell(script: string, swept: Swept): string {
  return fillText(script, swept, (value, name, offset) => {
    if (isPlainWord(value)) return value;
    const reference = referenceIn(contextsAt(script, offset), `\${${sweepVariable(name)}}`);
    if (reference) return reference;
    throw new Refusal(
      `{${name}} stands where the shell cannot take ${shown(value)} as one word of text. Use "$${sweepVariable(name)}" in a script.`,
    );
  });
}

interface Frame {
  context: Context;
  /** Where its text starts, when a second shell will read that text. */
  scriptFrom?: number;
  endWord?: string;
}

function referenceIn(
  { frames, script }: { frames: Frame[]; script: string },
  variable: string,
): string | undefined {
  const { context, scriptFrom } = frames.at(-1) ?? { context: 'bare' };
  if (frames.slice(0, -1).some((frame) => frame.scriptFrom !== undefined || frame.context === 'arithmetic'))
    return undefined;
  if (scriptFrom !== undefined) {
    const inner = script.slice(scriptFrom);
    const unescaped = context === 'double' ? inner.replace(/\\([$`"\\])/g, '$1') : inner;
    const reference = referenceIn(contextsAt(unescaped, unescaped.length), variable);
    if (context === 'double') return reference?.replace(/[$"]/g, '\\$&');
    return reference?.replaceAll("'", `'\\''`);
  }
  switch (context) {
    case 'bare':
    case 'backquote':
      return /(?:^|[\s;&|(])eval\s[^;&|\n]*$/.test(script) || BEFORE_SCRIPT.test(script)
        ? `'"${variable}"'`
        : `"${variable}"`;
    case 'double':
    case 'document':
      return variable;
    case 'single':
      return `'"${variable}"'`;
    case 'ansi':
      return `'"${variable}"$'`;
    case 'arithmetic':
    case 'literal-document':
      return undefined;
  }
}

/** The quotes and substitutions that are open at `offset`, outermost first. */
function contextsAt(whole: string, offset: number): { frames: Frame[]; script: string } {
  const script = whole.slice(0, offset);
  const frames: Frame[] = [];
  let awaitedDocument: Frame | undefined;
  for (let i = 0; i < script.length; i++) {
    const top = frames.at(-1);
    const context = top?.context ?? 'bare';
    const char = script[i];
    const opens = (token: string, opened: Context) => {
      if (!script.startsWith(token, i)) return false;
      const isScript = (token === '"' || token === "'") && BEFORE_SCRIPT.test(script.slice(0, i));
      i += token.length - 1;
      frames.push({ context: opened, scriptFrom: isScript ? i + 1 : undefined });
      return true;
    };
    if (
      top?.endWord &&
      char === '\n' &&
      script
        .slice(i + 1)
        .replace(/^\t+/, '')
        .startsWith(`${top.endWord}\n`)
    )
      frames.pop();
    else if (context === 'literal-document') continue;
    else if (char === '\\' && context !== 'single') i++;
    else if (context === 'single' || context === 'ansi') {
      if (char === "'") frames.pop();
    } else if (context === 'arithmetic' && script.startsWith('))', i)) {
      frames.pop();
      i++;
    } else if ((context === 'double' && char === '"') || (context === 'backquote' && char === '`'))
      frames.pop();
    else if (opens('$((', 'arithmetic') || opens('$(', 'bare') || opens('`', 'backquote')) continue;
    else if (context === 'double' || context === 'document') continue;
    else if (opens("$'", 'ansi') || opens("'", 'single') || opens('"', 'double')) continue;
    else if (opens('((', 'arithmetic') || opens('(', 'bare')) continue;
    else if (char === ')' && context === 'bare') frames.pop();
    else if (char === '#' && /^\s?$/.test(script[i - 1] ?? '')) i = `${script}\n`.indexOf('\n', i) - 1;
    else if (char === '<' && context !== 'arithmetic') {
      const [token, quoted, endWord] = /^<<(?:<|-?\s*(['"\\]?)([\w-]+)['"]?)/.exec(script.slice(i)) ?? [];
      if (endWord) awaitedDocument = { context: quoted ? 'literal-document' : 'document', endWord };
      i += (token?.length ?? 1) - 1;
    } else if (char === '\n' && awaitedDocument) {
      frames.push(awaitedDocument);
      awaitedDocument = undefined;
    }
  }
  return { frames, script };
}

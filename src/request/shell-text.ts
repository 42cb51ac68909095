import { Refusal } from '../base/errors.ts';
import { isPlainWord } from '../base/shell.ts';
import { shown } from '../base/words.ts';
import { BEFORE_SCRIPT, openFrames } from './shell-context.ts';

export type Swept = ReadonlyMap<string, string>;

/** `{name}`, but not `${name}`. A column's name may hold spaces. */
export const PLACEHOLDER = /(?<!\$)\{([^{}]+)\}/g;

/** The variable that carries a swept value to the ranks. */
export function sweepVariable(name: string): string {
  return `COSTEP_EACH_${name.replace(/\W/g, '_')}`;
}

/** Replaces each `{name}` of a swept name. `${name}` and all other braces are left alone. */
export function fillText(
  text: string,
  swept: Swept,
  render = (value: string, _name: string, _offset: number) => value,
): string {
  if (swept.size === 0) return text;
  return text.replace(PLACEHOLDER, (whole, name: string, offset: number) => {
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
    const reference = referenceIn(script.slice(0, offset), `\${${sweepVariable(name)}}`);
    if (reference) return reference;
    throw new Refusal(
      `{${name}} stands where the shell cannot take ${shown(value)} as one word of text. Use "$${sweepVariable(name)}" in a script.`,
    );
  });
}

/** How to write `variable` at the end of `script`. */
function referenceIn(script: string, variable: string): string | undefined {
  const frames = openFrames(script);
  const { context, scriptFrom } = frames.at(-1) ?? { context: 'bare' };
  if (frames.slice(0, -1).some((frame) => frame.scriptFrom !== undefined || frame.context === 'arithmetic'))
    return undefined;
  if (scriptFrom !== undefined) {
    const inner = script.slice(scriptFrom);
    const unescaped = context === 'double' ? inner.replace(/\\([$`"\\])/g, '$1') : inner;
    const reference = referenceIn(unescaped, variable);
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

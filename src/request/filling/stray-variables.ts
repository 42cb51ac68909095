import type { Problems } from '../problems.ts';
import type { Passage } from './passages.ts';
import { type Context, frameAt } from './shell-context.ts';
import { isDefinedIn, type NameScope } from './stray-names.ts';

const VARIABLE = /(?<!\\)\$(?:\{(\w+)\}|([A-Za-z_]\w*))/g;
const LITERAL: Context[] = ['single', 'ansi', 'literal-document'];
const SETS_UNSEEN_VARIABLES = /(^|[\s;&|(])(source|\.|eval|module)\s/;

/** Refuses `${seed}` and `$seed` where `{seed}` has a value, and nothing sets such a variable. */
export function checkStrayVariables(
  passage: Passage,
  { known, literal, asked }: NameScope,
  isInherited: (variable: string) => boolean,
  problems: Problems,
): void {
  const seen = new Set<string>();
  for (const { 0: written, 1: braced, 2: name = braced ?? '', index } of passage.text.matchAll(VARIABLE)) {
    if (!known.has(name) || literal.has(name) || seen.has(name) || isInherited(name)) continue;
    if (!looksMeant(passage, written, index, asked.has(name))) continue;
    seen.add(name);
    const assignment = new RegExp(`(^|[;&|({]|\\b(do|then|export))\\s*${name}=`, 'm');
    if (isDefinedIn(passage.text, name) || (passage.kind === 'shell' && assignment.test(passage.text)))
      continue;
    problems.add(
      passage.place,
      `${written} is a variable that nothing sets. For the value, write {${name}}. To set the variable, add --env '${name}={${name}}'.`,
    );
  }
}

/** Hydra and LAMMPS have a `${seed}` of their own. A step that sets that from the value has `{seed}` too. */
function looksMeant({ text, kind }: Passage, written: string, offset: number, hasValue: boolean): boolean {
  if (kind === 'option') return true;
  const isExpanded = kind === 'shell' && !LITERAL.includes(frameAt(text, offset)?.context ?? 'bare');
  if (hasValue) return isExpanded && !SETS_UNSEEN_VARIABLES.test(text);
  return isExpanded || written.endsWith('}') || text.endsWith(written);
}

// No edit has a line end, so bash's line numbers hold.

import { forEachChild, type Pipeline, parse, type Statement, type SyntaxNode } from 'unbash';
import type { Edit } from '../base/shell.ts';
import { piece } from '../shell/scripts.ts';

/** Where a script's pipelines and `>(...)` are. Of a script that has a syntax error, nothing is known. */
export interface Outline {
  pipelines: Pipeline[];
  readers: { pos: number; end: number }[];
  /** It starts something with `&`. */
  hasJobs?: boolean;
  /** Its last statement, if that ends in `&`. */
  finalJob?: Statement;
}

const NOTHING: Outline = { pipelines: [], readers: [] };
/** Such a script may hand its functions to another shell, which lacks costep's. */
const HANDS_ON_FUNCTIONS = /\b(?:(?:export|declare|typeset) +(?:-\w+ +)*-\w*f|set +-\w*a|allexport)/;

export function outlineOf(script: string): Outline {
  if (!/\||>\(|[^&>]&[^&>]|&$/.test(script)) return NOTHING;
  const tree = parse(script);
  if (tree.errors?.length) return NOTHING;
  const last = tree.commands.at(-1);
  const outline: Outline = { pipelines: [], readers: [], finalJob: last?.background ? last : undefined };
  const visit = (node: SyntaxNode, parent: SyntaxNode): void => {
    if (node.type === 'Function' && HANDS_ON_FUNCTIONS.test(script)) return;
    // Positions between backquotes with escapes count in another text.
    if (node.type === 'Script' && (node.source !== undefined || node.errors?.length)) return;
    // Braces around a pipeline with `&` would change its $!.
    const isJob = parent.type === 'Statement' && parent.background;
    outline.hasJobs ||= isJob;
    if (node.type === 'Pipeline' && node.commands.length > 1 && !isJob) outline.pipelines.push(node);
    if (node.type === 'ProcessSubstitution' && node.operator === '>') outline.readers.push(node);
    forEachChild(node, (child) => visit(child, node));
  };
  visit(tree, tree);
  return outline;
}

/**
 * Under pipefail `yes | head` fails, since `yes` dies of SIGPIPE. These calls around each pipeline let that pass, in a
 * condition and in `$(...)` too. A pipeline whose PIPESTATUS the script goes on to read is left as it is.
 */
export function forgivingSigpipe(
  script: string,
  pipelines: readonly Pipeline[],
  runsShellCode: (name: string) => boolean,
): Edit[] {
  const calls = pipelines.flatMap(({ commands, end }) => {
    const next = pipelines.find(({ pos }) => pos >= end);
    if (script.slice(end, next?.end).includes('PIPESTATUS')) return [];
    const functions = commands.filter(
      (one) => one.type === 'Command' && runsShellCode(one.name?.value ?? ''),
    );
    return [
      // `&& :` keeps errexit off the $? that is handed on, and the redirection keeps the calls out of `set -x`.
      { at: commands[0]?.pos ?? 0, text: '{ { _costep_pipe && :; } 2>/dev/null; ' },
      ...functions.flatMap(({ pos, end }) => [
        { at: pos, text: `{ ${piece('restore_pipefail')}; ` },
        { at: end, text: '; }' },
      ]),
      { at: end, text: '; { _costep_piped; } 2>/dev/null; }' },
    ];
  });
  const text = `_costep_pipe() { ${piece('before_pipeline')}; }; _costep_piped() { ${piece('after_pipeline')}; }; `;
  return calls.length > 0 ? [{ at: 0, text }, ...calls] : [];
}

/** Has the process of each `>(...)` make itself known to the shell that will wait for it. */
export function announcingReaders(readers: Outline['readers']): Edit[] {
  return readers.flatMap(({ pos, end }) => [
    { at: pos + '>('.length, text: `${piece('join_readers')}; ` },
    { at: end, text: `$(${piece('await_joining')})` },
  ]);
}

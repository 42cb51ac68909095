import { Refusal } from '../base/errors.ts';
import { shown } from '../base/words.ts';
import { scriptIndex } from './filling/script-readers.ts';
import { scanScript } from './filling/shell-context.ts';
import type { StepRequest } from './step-request.ts';

/** What differs between ranks, or between hosts. */
const TELLS_APART =
  /(\$\{?|\(\( [ !]*)\w*(RANK|PROCID|LOCALID|NODEID|PID|RANDOM|HOST|NODENAME|VISIBLE_DEVICES)|\$\{?\$|(\$\(|`)[^)`]*\b(hostname|uname|mktemp|uuidgen|RANK)\b/;
/** Behind one of these that asks which rank it is, the ranks go their own ways. */
const PARTS_WAYS = /^(\[\[?|\(\(|test|case|cd|pushd)$/;
/** Each node has its own. */
const ON_NODE = /^(\/(tmp|var\/tmp|dev\/shm|local\w*)\/|\$\{?\w*(TMP|LOCAL|LSCRATCH|JOBFS))/;

export function refuseTruncationByEachRank(
  { name, command }: Pick<StepRequest, 'name' | 'command'>,
  { ranks, nodeCount, maxPerNode }: { ranks: number; nodeCount?: number; maxPerNode?: number },
): void {
  const file =
    ranks > 1 ? fileTruncatedByEachRank(command, ranks === nodeCount || maxPerNode === 1) : undefined;
  if (file === undefined) return;
  throw new Refusal(
    `${name}: all ${ranks} ranks run the command, so each one truncates ${shown(file)} and writes over the others. Use -o or -n1, or give each rank a file of its own: >${file}.$COSTEP_RANK. If they may overwrite it, write >| for >.`,
  );
}

/** The `out` of `>out` in a shell command, unless each rank has its own, or only some ranks write it. */
export function fileTruncatedByEachRank(
  command: readonly string[],
  isAloneOnNode = false,
): string | undefined {
  const script = command[scriptIndex(command)];
  if (!script?.includes('>')) return undefined;
  const ownVariables: string[] = [];
  const differs = (text: string) =>
    TELLS_APART.test(text) ||
    ownVariables.some((name) => new RegExp(`\\b${name}\\b`).test(text) && /[$(]/.test(text));
  const isOwn = (path: string) => differs(path) || (isAloneOnNode && ON_NODE.test(path));
  const ownVariableIn = (word: string) => {
    const [, name, value = ''] = /^(\w+)=(.*)/s.exec(word) ?? [];
    return name && isOwn(value) ? name : [];
  };
  for (const { words, redirections } of scanScript(script).commands) {
    const texts = words.map(({ text }) => text);
    if (PARTS_WAYS.test(texts[0] ?? '') && [texts.join(' '), ...texts].some(isOwn)) return undefined;
    ownVariables.push(...texts.flatMap(ownVariableIn));
    const shared = redirections
      .filter(({ operator }) => /^(\d*>&?|&>)$/.test(operator))
      .map(({ target }) => target.text)
      .find((path) => !/^(\/dev\/(?!shm)|\/proc\/|\/sys\/|\d+-?$|-$|>\()/.test(path) && !isOwn(path));
    const file =
      shared ?? (ownVariables.length === 0 ? fileTruncatedByEachRank(texts, isAloneOnNode) : undefined);
    if (file !== undefined) return file;
  }
  return undefined;
}

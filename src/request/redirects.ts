import { scriptIndex } from './filling/script-readers.ts';
import { scanScript } from './filling/shell-context.ts';
import { unquoted } from './filling/shell-words.ts';

/** What a line may use to give each rank a file or a folder of its own, or to let only one of them write. */
const TELLS_RANKS_APART = /RANK|PROCID|LOCALID|NODEID|TASK_PID|BASHPID|RANDOM|\$\$|mktemp/;

/** The `out` of `>out` in a shell command: with several ranks, each one empties that file and writes over the others. */
export function fileTruncatedByEachRank(command: readonly string[]): string | undefined {
  const script = command[scriptIndex(command)];
  if (!script?.includes('>') || TELLS_RANKS_APART.test(script)) return undefined;
  return scanScript(script)
    .commands.flatMap(({ words, redirections }) =>
      words[0] && script.startsWith('[[', words[0].from) ? [] : redirections,
    )
    .filter(({ operator }) => /^(\d*>[|&]?|&>)$/.test(operator))
    .map(({ target }) => unquoted(script.slice(target.from, target.to)))
    .find((path) => !/^(\/dev\/|\d+-?$|-$|>\()/.test(path));
}

import { addTo } from '../base/lists.ts';
import { type ProcessStat, parseStat } from '../base/processes.ts';

/** A line of `list_processes`. */
export interface NodeProcess extends ProcessStat {
  host: string;
  claim: string;
  written: number;
}

export function parseProcesses(host: string, lines: string[]): NodeProcess[] {
  return lines.flatMap((line) => {
    const [, claim = '', written, rest = ''] = /^(\S+) (\d+) (.*)/.exec(line) ?? [];
    const stat = parseStat(rest);
    return stat ? [{ ...stat, host, claim, written: Number(written) }] : [];
  });
}

/** A step's processes on one node: its ranks, or failing those all that carry its claim, and their descendants. */
export function processesOf(all: NodeProcess[], claim: string, rankPids: number[]): NodeProcess[] {
  const children = new Map<number, NodeProcess[]>();
  for (const seen of all) addTo(children, seen.parent, seen);
  const isRoot = (seen: NodeProcess) =>
    rankPids.length > 0 ? rankPids.includes(seen.pid) || rankPids.includes(seen.group) : seen.claim === claim;
  // The steps of a nested costep are started by Slurm, and descend from no rank.
  const found = new Set(all.filter((seen) => isRoot(seen) || seen.claim.startsWith(`${claim}.`)));
  for (const { pid } of found) for (const child of children.get(pid) ?? []) found.add(child);
  return [...found];
}

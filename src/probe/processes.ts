import { addTo } from '../base/lists.ts';
import { type ProcessStat, parseStat } from '../base/processes.ts';
import { oneLine } from '../launchers/launcher.ts';

/** Lists the user's processes on a node: the claim of each, the bytes that it has written, and its stat line. */
export const LIST_PROCESSES = oneLine(`
  claims=(); while IFS= read -r -d '' line; do p=\${line#/proc/}; claims[\${p%%/*}]=\${line##*=};
  done < <(grep -saHz '^COSTEP_CLAIM=' /proc/[0-9]*/environ);
  for p in /proc/[0-9]*; do [[ -O $p ]] && read -r stat <$p/stat || continue;
    written=0; { read -r _; read -r _ written; } <$p/io;
    printf '%s %s %s\\n' "\${claims[\${p#/proc/}]:--}" "\${written:-0}" "$stat";
  done 2>/dev/null`);

export interface Seen extends ProcessStat {
  host: string;
  claim: string;
  written: number;
}

export interface IdleProcess {
  host: string;
  pid: number;
  command: string;
  state: string;
  cpuSeconds: number;
}

/** When a step last showed progress, and where each of its processes stood then. */
export interface Anchor {
  at: number;
  processes: Map<string, Seen>;
}

/** A process that polls a lock, or wakes for a timer, stays under this part of a core. */
const IDLE_SHARE = 0.01;
const CLOCK_NOISE_SECONDS = 0.035;

export function parseProcesses(host: string, lines: string[]): Seen[] {
  return lines.flatMap((line) => {
    const [, claim = '', written, rest = ''] = /^(\S+) (\d+) (.*)/.exec(line) ?? [];
    const stat = parseStat(rest);
    return stat ? [{ ...stat, host, claim, written: Number(written) }] : [];
  });
}

/** A step's processes on one node: its ranks, or failing those all that carry its claim, and their descendants. */
export function processesOf(all: Seen[], claim: string, rankPids: number[]): Seen[] {
  const children = new Map<number, Seen[]>();
  for (const seen of all) addTo(children, seen.parent, seen);
  const isRoot = (seen: Seen) =>
    rankPids.length > 0 ? rankPids.includes(seen.pid) || rankPids.includes(seen.group) : seen.claim === claim;
  // The steps of a nested costep are started by Slurm, and descend from no rank.
  const found = new Set(all.filter((seen) => isRoot(seen) || seen.claim.startsWith(`${claim}.`)));
  for (const { pid } of found) for (const child of children.get(pid) ?? []) found.add(child);
  return [...found];
}

/** Whether any process has computed since the anchor, or written, where that is the only sign of output. */
export function hasProgressed(
  anchor: Anchor,
  processes: Seen[],
  now: number,
  countsWrites: boolean,
): boolean {
  const noise = Math.max(CLOCK_NOISE_SECONDS, IDLE_SHARE * (now - anchor.at));
  return processes.some((seen) => {
    const before = anchor.processes.get(keyOf(seen));
    return (
      seen.cpuSeconds - (before?.cpuSeconds ?? 0) > noise ||
      (countsWrites && seen.written > (before?.written ?? 0))
    );
  });
}

export function anchorAt(at: number, processes: Seen[]): Anchor {
  return { at, processes: new Map(processes.map((seen) => [keyOf(seen), seen])) };
}

function keyOf({ host, pid, startTick }: Seen): string {
  return `${host} ${pid} ${startTick}`;
}

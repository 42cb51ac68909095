// A packed run has so many steps that their lines are written short. Each can still be read by itself.

import { toThousandths } from '../base/units.ts';
import { isPacked } from '../placement/packed.ts';
import type { Entry, Launched, Line, RecordedWitness } from './entries.ts';

/** What a short `launched` line means where it has no such key. */
const USUAL: Record<string, unknown> = { hold: 'shared', cpusPerRank: 1, sharesCpus: false, witnessed: true };

/** A packed step's one witness: it ran from `start` for `seconds`. */
type Seen = [
  host: string,
  pid: number,
  start: number,
  seconds: number,
  cpus: string,
  onlineCpus: string,
  gpus?: string[] | null,
];

/** What stands in a short line for `shares` and `ranks`. */
interface CompactRanks {
  cores?: number[];
  gpus?: string[];
  memoryMiB?: number;
  gpuMiB?: number;
  seen?: Seen;
}

/** A copy of the entry to write at the time `at`. */
export function shortened(entry: Entry, at: number): object {
  if (entry.type === 'launched' && isPacked(entry)) return shortLaunch(entry, at);
  const witness = entry.type === 'ended' ? entry.ranks?.[0] : undefined;
  if (witness?.end === undefined) return Object.assign({}, entry);
  return Object.assign({}, entry, { ranks: undefined, seen: seenOf(witness, witness.end) });
}

/** Gives a line that was read all that `shortened` left out. */
export function restore(line: Line & CompactRanks): void {
  if (line.type === 'ended' && Array.isArray(line.seen)) line.ranks = [witnessOf(line.seen)];
  if (line.type !== 'launched' || !line.cores) return;
  const { hosts: host, cores, gpus = [], memoryMiB = 0, gpuMiB } = line;
  line.shares = [{ host, ranks: 1, cores, memoryMiB, gpus, gpuMiB }];
  line.due ??= line.at;
  line.gpusPerRank ??= gpus.length;
  line.hold ??= 'shared';
  line.cpusPerRank ??= 1;
  line.sharesCpus ??= false;
  line.witnessed ??= true;
}

function shortLaunch({ shares: [share], due, ...launched }: Launched, at: number): object {
  const short: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(launched)) if (USUAL[key] !== value) short[key] = value;
  return Object.assign(short, {
    gpusPerRank: launched.gpusPerRank === share?.gpus.length ? undefined : launched.gpusPerRank,
    due: at - due < 0.1 ? undefined : due,
    cores: share?.cores ?? [],
    gpus: share?.gpus.length ? share.gpus : undefined,
    memoryMiB: share?.memoryMiB || undefined,
    gpuMiB: share?.gpuMiB,
  });
}

function seenOf({ host, pid, start, cpus, onlineCpus, gpus }: RecordedWitness, end: number): Seen {
  const [from, to] = [Math.round(start * 1000), Math.round(end * 1000)];
  const seen: Seen = [host, pid, from / 1000, (to - from) / 1000, cpus, onlineCpus];
  if (gpus?.length !== 0) seen.push(gpus ?? null);
  return seen;
}

function witnessOf([host, pid, start, seconds, cpus, onlineCpus, gpus = []]: Seen): RecordedWitness {
  const end = toThousandths(start + seconds);
  return { rank: 0, host, pid, start, end, cpus, onlineCpus, gpus: gpus ?? undefined };
}

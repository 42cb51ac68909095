import type { Entry } from './entries.ts';

/** What a `launched` line means where it has no such key. */
export const USUAL = {
  hold: 'exclusive',
  cpusPerRank: 1,
  gpusPerRank: 0,
  sharesCpus: false,
  witnessed: false,
} as const;

/** A copy of the entry to write. A packed run has so many steps that their launches leave out what is usual. */
export function shortened(entry: Entry): object {
  if (entry.type !== 'launched' || entry.launcher !== 'packed') return Object.assign({}, entry);
  const usual: Record<string, unknown> = USUAL;
  return Object.fromEntries(Object.entries(entry).filter(([key, value]) => usual[key] !== value));
}

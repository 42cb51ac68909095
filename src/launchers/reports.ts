import { deviceName, gpuEntries } from '../allocation/allocation.ts';
import { parseStat } from '../base/processes.ts';
import type { Witness } from '../engine/ports.ts';
import { gpusOfRank, type Shape, usesGpus } from '../placement/shape.ts';

export type RankReport =
  | { type: 'up'; rank: number; pid: number; stepId?: string; witness?: Witness; host?: string }
  | { type: 'exit'; rank: number; code: number };

/** What the shell that stays around a rank tells of it at its end. */
type EndReport = { type: 'cpu'; seconds: number } | { type: 'leftovers' };

/** Reads a report, less its mark. With `plainIndices`, nothing renumbers the GPUs, as on a workstation. */
export function parseReport(
  line: string,
  shape: Shape,
  plainIndices: boolean,
): RankReport | EndReport | undefined {
  const [type, rank, pid, stepId, ...seen] = line.split('|');
  if (type === 'exit') return { type, rank: Number(rank), code: Number(pid) };
  if (type === 'leftovers') return { type };
  if (type === 'cpu') return { type, seconds: parseStat(rank ?? '')?.cpuSeconds ?? 0 };
  if (type !== 'up' || stepId === undefined) return undefined;
  const up = { rank: Number(rank), pid: Number(pid) };
  const report = { type, ...up, stepId: stepId || undefined } as const;
  if (seen.length !== 7) return report;
  const [host = '', start = '', cpus = '', onlineCpus = '', visible = '', devices = '', own] = seen;
  const all = usesGpus(shape) ? physicalGpus(visible, gpuEntries(devices), plainIndices) : [];
  const each = gpusOfRank(shape);
  // A rank that was told of no GPU in particular, or sees more than it should, takes the first ones.
  const gpus = each ? all?.slice(Number(own), Number(own) + each) : all;
  return { ...report, witness: { ...up, host, start: clockSeconds(start), cpus, onlineCpus, gpus } };
}

/** bash writes times with the locale's decimal mark. */
export function clockSeconds(clock = ''): number {
  return Number(clock.replace(',', '.'));
}

/**
 * An index counts among the devices that the rank may open, so under device cgroups every rank has GPU 0.
 * `visible` is "?" when no variable limits the rank.
 */
export function physicalGpus(
  visible: string,
  devices: string[],
  plainIndices: boolean,
): string[] | undefined {
  if (visible === '?') return devices.length > 0 ? devices.map(deviceName) : undefined;
  const entries = gpuEntries(visible);
  const isIndex = (entry: string) => /^[\d.]+$/.test(entry);
  if (plainIndices) return entries.map((entry) => (isIndex(entry) ? `gpu${entry}` : entry));
  if (devices.length === 0) return entries.some(isIndex) ? undefined : entries;
  return entries.flatMap((entry) => {
    if (!isIndex(entry)) return entry;
    const device = devices[Number(entry)];
    return device ? deviceName(device) : [];
  });
}

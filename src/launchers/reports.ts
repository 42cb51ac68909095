import { gpuEntries } from '../allocation/allocation.ts';
import { type Shape, usesGpus } from '../placement/shape.ts';

/** What a rank saw of itself as it started. */
export interface Witness {
  rank: number;
  host: string;
  pid: number;
  /** By the node's own clock. */
  start: number;
  /** The CPUs it may run on, and all the node's, as the kernel lists them. */
  cpus: string;
  onlineCpus: string;
  /** Its own GPUs, named so that two ranks of a node agree: "nvidia2", or a UUID. Absent when that cannot be known. */
  gpus?: string[];
}

export type RankReport =
  { type: 'up'; witness: Witness; stepId?: string } | { type: 'exit'; rank: number; code: number };

/** Reads a report, less its mark. With `plainIndices`, nothing renumbers the GPUs, as on a workstation. */
export function parseReport(line: string, shape: Shape, plainIndices: boolean): RankReport | undefined {
  const [type, rank, ...fields] = line.split('|');
  if (type === 'exit') return { type, rank: Number(rank), code: Number(fields[0]) };
  if (type !== 'up' || fields.length !== 9) return undefined;
  const [host = '', pid, stepId, start = '', cpus = '', onlineCpus = '', visible = '', devices = '', own] =
    fields;
  const seen = usesGpus(shape) ? physicalGpus(visible, gpuEntries(devices), plainIndices) : [];
  const each = shape.gpuMiB ? 1 : shape.gpusPerRank;
  // A rank that was told of no GPU in particular, or sees more than it should, takes the first ones.
  const gpus = each ? seen?.slice(Number(own), Number(own) + each) : seen;
  const witness = {
    rank: Number(rank),
    host,
    pid: Number(pid),
    start: Number(start.replace(',', '.')),
    cpus,
    onlineCpus,
    gpus,
  };
  return { type, witness, stepId: stepId || undefined };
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
  if (visible === '?') return devices.length > 0 ? devices.map((device) => `nvidia${device}`) : undefined;
  const entries = gpuEntries(visible);
  const isIndex = (entry: string) => /^[\d.]+$/.test(entry);
  if (plainIndices) return entries.map((entry) => (isIndex(entry) ? `gpu${entry}` : entry));
  if (devices.length === 0) return entries.some(isIndex) ? undefined : entries;
  return entries.flatMap((entry) =>
    !isIndex(entry) ? entry : devices[Number(entry)] ? `nvidia${devices[Number(entry)]}` : [],
  );
}

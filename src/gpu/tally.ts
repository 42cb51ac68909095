import { groupBy, maxOf, sum, unique } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import type { GpuUsage, Witness } from '../engine/ports.ts';
import type { RunSpec } from '../launchers/launcher.ts';
import { isOfClaim, rankOf } from './processes.ts';
import type { GpuUse } from './use.ts';

/** An idle GPU reads 1%. */
const LEAST_BUSY = 0.02;

/** What the samples have shown of one attempt. */
export class GpuTally {
  readonly since = now();
  readonly hosts: string[];
  /** The most that one rank had on its GPUs. */
  peakMiB = 0;
  /** Whether it has computed since this was last reset. */
  wasBusy = false;
  /** It was seen on a GPU that had no MPS server. */
  wasWithoutMps = false;
  /** It was seen to share a GPU with a process of somebody else's, or of another run. */
  hasMetStrangers = false;
  /** The attempts of this run that share a GPU with it now, and the most that did at once. */
  readonly neighbours = new Set<GpuTally>();
  mostNeighbours = 0;
  private ranks: readonly Witness[] = [];
  private lastSample?: ReadonlyMap<string, GpuUse[]>;
  private readonly places: string[];
  private readonly utilizations: number[] = [];
  /** By rank, the GPUs that it was seen on. */
  private readonly seenOn = new Map<number, GpuUse[]>();

  constructor(readonly spec: RunSpec) {
    const { shares } = spec.placement;
    this.hosts = shares.map(({ host }) => host);
    this.places = unique(shares.flatMap(({ host, gpus }) => gpus.map((gpu) => `${host} ${gpu}`)));
  }

  meet(other: GpuTally): void {
    if (!this.places.some((place) => other.places.includes(place))) return;
    this.neighbours.add(other);
    other.neighbours.add(this);
    for (const one of [this, other]) one.mostNeighbours = Math.max(one.mostNeighbours, one.neighbours.size);
  }

  /** A packed step's witness comes late, and behind `env -i` only its pid tells which processes were the step's. */
  witness(ranks: readonly Witness[]): void {
    this.ranks = ranks;
    if (!this.lastSample || this.seenOn.size > 0) return;
    this.utilizations.pop();
    this.add(this.lastSample);
  }

  add(byHost: ReadonlyMap<string, GpuUse[]>): void {
    if (!this.hosts.every((host) => byHost.has(host))) return;
    this.lastSample = byHost;
    const all = this.hosts.flatMap((host) => byHost.get(host) ?? []);
    const rankOfUse = (use: GpuUse) => rankOf(use, use.host, this.ranks);
    const own = all.filter((use) => isOfClaim(use, this.spec.watched.claim) || rankOfUse(use));
    const busy = sum(own, ({ utilization = 0 }) => utilization);
    const gpus = unique(own.map(({ host, gpu }) => `${host} ${gpu}`));
    if (own.every(({ utilization }) => utilization !== undefined))
      this.utilizations.push(busy / Math.max(1, this.places.length, gpus.length));
    this.wasBusy ||= busy >= LEAST_BUSY;
    this.wasWithoutMps ||= own.some(({ hasMpsServer }) => !hasMpsServer);
    for (const [rank, uses] of groupBy(own, (use) => rankOfUse(use)?.rank ?? -use.pid)) {
      const byGpu = groupBy(uses, ({ gpu }) => gpu);
      const mostMiB = maxOf(byGpu.values(), (onGpu) => sum(onGpu, ({ usedMiB = 0 }) => usedMiB));
      this.peakMiB = Math.max(this.peakMiB, mostMiB);
      const known = this.seenOn.get(rank) ?? [];
      const fresh = uses.filter((use) => !known.some(({ gpu }) => gpu === use.gpu));
      this.seenOn.set(rank, [...known, ...fresh]);
    }
    const ownGpus = this.ranks.flatMap(({ gpus = [] }) => gpus);
    this.hasMetStrangers ||= all.some((use) => !own.includes(use) && ownGpus.some((gpu) => isGpu(use, gpu)));
  }

  get usage(): GpuUsage | undefined {
    const { utilizations } = this;
    const [first] = [...this.seenOn.values()].flat();
    if (!first) return undefined;
    const mean = sum(utilizations, (part) => part) / utilizations.length;
    return {
      gpuUtilization: utilizations.length > 0 ? Math.min(1, Math.round(mean * 100) / 100) : undefined,
      maxGpuMiB: this.peakMiB || undefined,
      gpuSizeMiB: first.totalMiB,
    };
  }

  /**
   * The witnesses, with the GPUs that a rank really used where those are none of its own. A context on a further GPU
   * does not count: NCCL and PyTorch often leave one.
   */
  correctedRanks(): Witness[] {
    return this.ranks.map((witness) => {
      const { rank, gpus = [] } = witness;
      const uses = this.seenOn.get(rank) ?? [];
      const isInPlace = gpus.some((gpu) => gpu.startsWith('MIG-') || uses.some((use) => isGpu(use, gpu)));
      const hasStrayed = gpus.length > 0 && uses.length > 0 && !isInPlace;
      return hasStrayed ? { ...witness, gpus: unique(uses.map(({ gpu }) => gpu)) } : witness;
    });
  }
}

/** `name` is a witness's: a device's, or the start of a UUID. */
function isGpu({ gpu, uuid }: GpuUse, name: string): boolean {
  return gpu === name || Boolean(uuid?.startsWith(name));
}

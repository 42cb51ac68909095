import type { Gpu } from '../allocation/allocation.ts';
import { IDLE_PART } from '../allocation/local-gpus.ts';
import { sum } from '../base/lists.ts';
import { sayIfSlow } from '../base/voice.ts';
import type { Claim, GpuMemory, GpuOffer } from '../engine/ports.ts';
import { sliceMiB } from '../placement/gpu-slices.ts';
import type { NodeSet } from '../placement/node-set.ts';
import { allowedNodes } from '../placement/place.ts';
import type { GpuBudget, Pool } from '../placement/pool.ts';
import type { Shape } from '../placement/shape.ts';
import { poorestNode } from '../placement/shared-flags.ts';
import type { GpuProbes } from './probes.ts';
import { isOfClaim } from './processes.ts';
import { type GpuReading, LIST_GPUS, listingIn, type NodeReadings, readGpus } from './reading.ts';

interface ClaimOnGpu {
  id: string;
  name: string;
  claimedMiB: number;
  /** What its processes have, as far as they can be found. */
  usedMiB: number;
}

/** Parts of a GPU leave this much of it over, so that they still fit once an MPS server has started there. */
const SPARE_PART = 0.01;

/** Measures the free memory of the allocation's GPUs, on the nodes that have them. */
export class GpuMeter implements GpuMemory {
  /** By node, what it said when it was last measured. */
  private nodes = new Map<string, NodeReadings>();

  constructor(
    private readonly probes: GpuProbes,
    private readonly nodeSet: NodeSet,
  ) {}

  /** Why some GPU has no reading. Such a GPU is not offered. */
  get fault(): string | undefined {
    const [host, node] = [...this.nodes].find(([, { fault }]) => fault) ?? [];
    return node && `on ${host}, ${node.fault}`;
  }

  get isBlind(): boolean {
    return [...this.nodes.values()].every(({ readings }) => readings.size === 0);
  }

  readingOf(host: string, gpu: string): GpuReading | undefined {
    return this.nodes.get(host)?.readings.get(gpu);
  }

  faultOn(host: string): string | undefined {
    return this.nodes.get(host)?.fault;
  }

  async measure(usableHosts?: ReadonlySet<string>): Promise<void> {
    const { nodeSet, probes } = this;
    const nodes = nodeSet.nodes.filter(
      ({ name, gpus }) => gpus.length > 0 && (usableHosts?.has(name) ?? true),
    );
    const hosts = nodes.map(({ name }) => name);
    const asking = probes.ask(hosts, LIST_GPUS);
    const { answers, failures } = await (this.fault
      ? asking
      : sayIfSlow("waiting to hear of the GPUs' free memory", asking));
    this.nodes = new Map();
    const reach = probes.allocation.release.capsGpuRequests ? poorestNode(nodeSet) : Infinity;
    for (const { name, gpus } of nodes) {
      const lines = answers.get(name);
      this.nodes.set(
        name,
        readGpus(gpus.slice(0, reach), lines ? listingIn(lines) : { fault: failures.get(name) }),
      );
      for (const gpu of gpus) noteTraits(gpu, this.readingOf(name, gpu.id));
    }
  }

  /** As if every GPU were empty. */
  readonly totals: GpuBudget = (host, gpu) => this.readingOf(host, gpu)?.totalMiB ?? 0;

  /**
   * What is free, and what the claims have taken up already. A claim whose processes cannot be found has taken
   * nothing, so it is counted twice rather than not at all.
   */
  budget(claims: readonly Claim[]): GpuBudget {
    return this.budgetBy(claims, Math.min);
  }

  /** The most there could be once all of costep's claims have ended. */
  budgetAfter(claims: readonly Claim[]): GpuBudget {
    return this.budgetBy(claims, Math.max);
  }

  bestOffer(pool: Pool, shape: Shape, claims: readonly Claim[]): GpuOffer | undefined {
    const offers = allowedNodes(pool, shape).flatMap((node) =>
      pool.sliceOffers(node, shape).map((offer) => ({ ...offer, host: node.name })),
    );
    const [best] = offers
      .filter(({ host, gpu }) => this.totals(host, gpu.id) >= sliceMiB(shape, gpu))
      .sort((a, b) => b.freeMiB - a.freeMiB);
    const reading = best && this.readingOf(best.host, best.gpu.id);
    if (!best || !reading) return undefined;
    const own = claimsOnGpu(claims, best.host, best.gpu.id, reading);
    const strangers = reading.users.filter((user) => !own.some(({ id }) => isOfClaim(user, id)));
    return {
      host: best.host,
      index: reading.index,
      needMiB: sliceMiB(shape, best.gpu),
      roomMiB: best.freeMiB,
      totalMiB: reading.totalMiB,
      strangers: strangers
        .map(({ pid, name, user, usedMiB }) => ({ pid, name, user, usedMiB }))
        .sort((a, b) => (b.usedMiB ?? 0) - (a.usedMiB ?? 0)),
      claims: own.map(({ name, claimedMiB, usedMiB }) => ({
        name,
        claimedMiB: Math.max(claimedMiB, usedMiB),
      })),
    };
  }

  private budgetBy(
    claims: readonly Claim[],
    counted: (claimedMiB: number, usedMiB: number) => number,
  ): GpuBudget {
    const known = new Map<GpuReading, number>();
    return (host, gpu) => {
      const reading = this.readingOf(host, gpu);
      if (reading && !known.has(reading)) {
        const own = claimsOnGpu(claims, host, gpu, reading);
        const taken = sum(own, ({ claimedMiB, usedMiB }) => counted(claimedMiB, usedMiB));
        known.set(reading, Math.min(reading.totalMiB, reading.freeMiB + taken));
      }
      return (reading && known.get(reading)) ?? 0;
    };
  }
}

/** What placement must know of a GPU, and does not change during a run. */
function noteTraits(gpu: Gpu, reading?: GpuReading): void {
  if (!reading || gpu.memory) return;
  const { totalMiB, freeMiB, users, isExclusive } = reading;
  const idleMiB = freeMiB + sum(users, ({ claim, usedMiB = 0 }) => (claim ? usedMiB : 0));
  const isIdle = idleMiB >= totalMiB * (1 - IDLE_PART);
  const usableMiB = Math.floor((isIdle ? Math.min(idleMiB, totalMiB) : totalMiB) * (1 - SPARE_PART));
  [gpu.memory, gpu.isExclusive] = [{ totalMiB, usableMiB }, isExclusive];
}

function claimsOnGpu(claims: readonly Claim[], host: string, gpu: string, reading: GpuReading): ClaimOnGpu[] {
  return claims.flatMap(({ id, name, hold, shares }) => {
    const share = hold === 'none' ? undefined : shares.find((one) => one.host === host);
    const slices = share?.gpus.filter((one) => one === gpu).length ?? 0;
    if (slices === 0) return [];
    const usedMiB = sum(reading.users, (user) => (isOfClaim(user, id) ? (user.usedMiB ?? 0) : 0));
    return [{ id, name, claimedMiB: slices * (share?.gpuMiB ?? reading.totalMiB), usedMiB }];
  });
}

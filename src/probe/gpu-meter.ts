import { type Allocation, gpusOfJob } from '../allocation/allocation.ts';
import { groupBy, sum } from '../base/lists.ts';
import { lineage } from '../base/step-names.ts';
import type { Environment } from '../base/tool.ts';
import { sayIfSlow } from '../base/voice.ts';
import type { Claim, GpuMemory, GpuOffer } from '../engine/ports.ts';
import type { NodeSet } from '../placement/node-set.ts';
import { allowedNodes } from '../placement/place.ts';
import type { GpuBudget, Pool } from '../placement/pool.ts';
import type { Shape } from '../placement/shape.ts';
import { allGpusFlag, gpusInReach } from '../placement/shared-flags.ts';
import {
  budgetOf,
  type ClaimOnGpu,
  claimsOnGpu,
  MEASURE_GPUS,
  type Reading,
  readGpus,
} from './gpu-memory.ts';
import { Probe } from './probe.ts';

/** Measures the free memory of the allocation's GPUs, on the nodes that have them. */
export class GpuMeter implements GpuMemory {
  /** Why some GPU has no reading. Such a GPU is not offered. */
  fault?: string;
  private readings = new Map<string, Map<string, Reading>>();
  private readonly probes: { hosts: string[]; reach: number; probe: Probe }[];

  constructor(
    allocation: Allocation,
    private readonly nodeSet: NodeSet,
    env: Environment,
  ) {
    // One shared step sees one count of GPUs, so nodes that differ, and components, need a step each.
    const groups = groupBy(
      nodeSet.nodes.filter(({ gpus }) => gpus.length > 0),
      (node) => `${node.hetGroup} ${gpusOfJob(node)}`,
    );
    this.probes = [...groups.values()].map((nodes) => {
      const hosts = nodes.map(({ name }) => name);
      const probe = new Probe(allocation, env, allGpusFlag(hosts, nodeSet, allocation));
      return { hosts, probe, reach: gpusInReach(hosts, nodeSet, allocation.release) };
    });
  }

  get isBlind(): boolean {
    return sum(this.readings.values(), ({ size }) => size) === 0;
  }

  async measure(usableHosts?: ReadonlySet<string>): Promise<void> {
    const asking = Promise.all(
      this.probes.map(async ({ hosts: all, reach, probe }) => {
        const hosts = all.filter((host) => usableHosts?.has(host) ?? true);
        return { hosts, reach, replies: await probe.ask(hosts, MEASURE_GPUS) };
      }),
    );
    const answers = await (this.fault
      ? asking
      : sayIfSlow("waiting to hear of the GPUs' free memory", asking));
    this.readings = new Map();
    this.fault = undefined;
    for (const { hosts, reach, replies } of answers) {
      for (const node of hosts.flatMap((host) => this.nodeSet.node(host) ?? [])) {
        const lines = replies.answers.get(node.name);
        const { readings, fault } = lines
          ? readGpus(node.gpus.slice(0, reach), lines)
          : { readings: new Map(), fault: replies.failures.get(node.name) };
        this.readings.set(node.name, readings);
        if (fault) this.fault ??= `on ${node.name}, ${fault}`;
      }
    }
  }

  /** As if every GPU were empty. */
  readonly totals: GpuBudget = (host, gpu) => this.readings.get(host)?.get(gpu)?.totalMiB ?? 0;

  budget(claims: readonly Claim[]): GpuBudget {
    return this.budgetBy(claims, budgetOf);
  }

  /** The most there could be once all of costep's claims have ended. */
  budgetAfter(claims: readonly Claim[]): GpuBudget {
    return this.budgetBy(claims, ({ freeMiB, totalMiB }, own) =>
      Math.min(totalMiB, freeMiB + sum(own, ({ claimedMiB }) => claimedMiB)),
    );
  }

  bestOffer(pool: Pool, shape: Shape, claims: readonly Claim[]): GpuOffer | undefined {
    const offers = allowedNodes(pool, shape).flatMap((node) =>
      pool.sliceOffers(node, shape).map((offer) => ({ ...offer, host: node.name })),
    );
    const [best] = offers
      .filter(({ host, id }) => this.totals(host, id) >= shape.gpuMiB)
      .sort((a, b) => b.freeMiB - a.freeMiB);
    const reading = best && this.readings.get(best.host)?.get(best.id);
    if (!best || !reading) return undefined;
    const own = claimsOnGpu(claims, best.host, best.id, reading.totalMiB);
    const strangers = reading.users.filter(({ claim }) => !own.some(({ id }) => lineage(claim).includes(id)));
    strangers.sort((a, b) => (b.usedMiB ?? 0) - (a.usedMiB ?? 0));
    return {
      host: best.host,
      index: reading.index,
      roomMiB: best.freeMiB,
      totalMiB: reading.totalMiB,
      strangers,
      claims: own,
    };
  }

  async close(): Promise<void> {
    await Promise.all(this.probes.map(({ probe }) => probe.close()));
  }

  private budgetBy(
    claims: readonly Claim[],
    rule: (reading: Reading, own: ClaimOnGpu[]) => number,
  ): GpuBudget {
    const known = new Map<Reading, number>();
    return (host, gpu) => {
      const reading = this.readings.get(host)?.get(gpu);
      if (reading && !known.has(reading))
        known.set(reading, rule(reading, claimsOnGpu(claims, host, gpu, reading.totalMiB)));
      return (reading && known.get(reading)) ?? 0;
    };
  }
}

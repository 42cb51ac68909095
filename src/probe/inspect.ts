import type { Inspection } from '../engine/ports.ts';
import type { Placement } from '../placement/shape.ts';
import type { Probe } from './probe.ts';
import { processesOf } from './processes.ts';

export interface InspectedAttempt {
  claim: string;
  placement: Placement;
  /** Those that have reported. `host` is there where the launcher need not follow the placement. */
  ranks: readonly { rank: number; pid: number; host?: string }[];
  /** Each rank's process is costep's shell, with the program under it. */
  isKept: boolean;
  /** costep does not see all of its output. */
  countsWrites: boolean;
}

/** Finds an attempt's processes on all its nodes. */
export async function inspect(
  probe: Probe,
  { claim, placement, ranks, isKept, countsWrites }: InspectedAttempt,
): Promise<Inspection> {
  const hosts = placement.shares.map(({ host }) => host);
  const { answers, failures } = await probe.processesOn(hosts);
  const [reason] = hosts.flatMap((host) => failures.get(host) ?? []);
  if (reason) return { ok: false, reason };
  const processes = hosts.flatMap((host) => {
    const pids = ranks
      .filter((one) => (one.host ?? placement.hosts[one.rank]) === host)
      .map(({ pid }) => pid);
    const own = processesOf(answers.get(host) ?? [], claim, pids);
    const parents = new Set(own.map(({ parent }) => parent));
    return own.map((one) => ({
      ...one,
      isWrapper: isKept && parents.has(one.pid) && pids.includes(one.pid),
    }));
  });
  return { ok: true, processes, countsWrites };
}

import { groupBy } from '../base/lists.ts';
import type { Inspection } from '../engine/ports.ts';
import type { Placement } from '../placement/shape.ts';
import type { Probe } from './probe.ts';
import { processesOf } from './processes.ts';
import { addStacks } from './stacks.ts';

interface InspectedAttempt {
  claim: string;
  placement: Pick<Placement, 'shares' | 'hosts'>;
  /** The ranks that have reported. `host` is there where the launcher need not follow the placement. */
  ranks: readonly { rank: number; pid: number; host?: string }[];
  /** costep does not see all of its output. */
  countsWrites: boolean;
}

/** Finds an attempt's processes on all its nodes. */
export async function inspect(probe: Probe, attempt: InspectedAttempt): Promise<Inspection> {
  const { processes, failures } = await findProcesses(probe, attempt);
  const [reason] = failures.values();
  if (reason) return { ok: false, reason };
  const { countsWrites } = attempt;
  return { ok: true, processes, countsWrites, addStacks: (some) => addStacks(probe, some) };
}

/** The attempt's processes on the nodes that answer, and why each other node does not. */
export async function findProcesses(
  probe: Probe,
  { claim, placement, ranks }: Omit<InspectedAttempt, 'countsWrites'>,
) {
  const hosts = new Set(placement.shares.map(({ host }) => host));
  const { answers, failures } = await probe.processesOn([...hosts]);
  const ranksOn = groupBy(ranks, ({ host, rank }) => host ?? placement.hosts[rank]);
  const processes = [...hosts].flatMap((host) => {
    const ranksByPid = new Map(ranksOn.get(host)?.map(({ pid, rank }) => [pid, rank]));
    return processesOf(answers.get(host) ?? [], claim, ranksByPid);
  });
  return { processes, failures: new Map([...failures].filter(([host]) => hosts.has(host))) };
}

import type { Node } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { LIMITS } from '../../base/limits.ts';
import { groupBy, sum, unique } from '../../base/lists.ts';
import type { MpirunRequest } from '../../launchers/mpirun/request.ts';
import { countsOf, deal } from '../../placement/deal.ts';
import type { HostEntry } from './hosts.ts';

export interface NodeRanks {
  node: Node;
  ranks: number;
}

/** The job as mpirun sees it. */
export interface MpirunJob {
  /** In Slurm's order, each with the header's tasks there, which mpirun calls slots. */
  slots: NodeRanks[];
  /** The node that mpirun runs on, if that is one of the job's. */
  here?: string;
}

export interface MpirunLayout {
  /** Those that the line may use. */
  nodes: Node[];
  /** Its ranks on each node when it runs alone. Absent where they exceed the slots, or depend on the hardware. */
  alone?: NodeRanks[];
}

interface Entry {
  node: Node;
  slots?: number;
}

export function mpirunLayoutOf(request: MpirunRequest, job: MpirunJob, named?: HostEntry[]): MpirunLayout {
  if ((request.ranks ?? 0) > LIMITS.ranks) throw new Refusal('it has too many ranks');
  const isOpenMpi = request.flavour.startsWith('openmpi');
  const entries = named && entriesOf(named, job, isOpenMpi);
  const nodes = unique((entries ?? job.slots).map(({ node }) => node));
  if (request.mapping === 'unknown') return { nodes };
  const alone = (isOpenMpi ? byOpenMpi : byHydra)(request, job, entries);
  return { nodes, alone: alone?.filter(({ ranks }) => ranks > 0) };
}

function entriesOf(named: HostEntry[], { slots, here }: MpirunJob, knowsLocalhost: boolean): Entry[] {
  const nodes = new Map(slots.map(({ node }) => [node.name, node]));
  return named.map(({ name, slots }) => {
    const node =
      nodes.get(name === 'localhost' && knowsLocalhost ? (here ?? name) : name) ??
      nodes.get(name.replace(/\..*/, ''));
    if (!node) throw new Refusal(`it names ${name}, which is no node of this job`);
    return { node, slots };
  });
}

/** It starts on its own node. Open MPI 4 goes on in the job's order, and 5 in the line's. */
function byOpenMpi(request: MpirunRequest, job: MpirunJob, entries?: Entry[]): NodeRanks[] | undefined {
  const { flavour, hosts, perNode, mapping } = request;
  const inJob = new Map(job.slots.map(({ node, ranks }) => [node, ranks]));
  const byNode = groupBy(entries ?? [], ({ node }) => node);
  const slotsOn = (node: Node) => {
    const [own = [], most = 0] = [byNode.get(node), inJob.get(node)];
    // A hostfile's lone name with no count has all the job's slots there.
    const isBare = own.length === 0 || (hosts?.topic !== 'hosts' && own.length === 1 && !own[0]?.slots);
    const stated = sum(own, ({ slots = 1 }) => slots);
    return isBare ? most : Math.min(most, stated);
  };
  const listed = entries && flavour === 'openmpi5' ? [...byNode.keys()] : [...inJob.keys()];
  const isHere = ({ name }: Node) => Number(name === job.here);
  const nodes = listed.filter((node) => !entries || byNode.has(node)).sort((a, b) => isHere(b) - isHere(a));
  if (perNode && nodes.some((node) => slotsOn(node) < perNode)) return undefined;
  const room = nodes.map((node) => perNode ?? slotsOn(node));
  const total = sum(room, (n) => n);
  const { ranks = total } = request;
  if (ranks > total) return undefined;
  const counts = countsOf(deal(room, ranks, mapping === 'node' && !perNode ? 1 : 0), nodes.length);
  return nodes.map((node, i) => ({ node, ranks: counts[i] ?? 0 }));
}

/** It goes round its entries, and srun then starts them on their nodes in the job's order. */
function byHydra(request: MpirunRequest, job: MpirunJob, entries?: Entry[]): NodeRanks[] | undefined {
  const round = entries
    ? roundOf(request, entries)
    : job.slots.map(({ node, ranks }) => ({ node, ranks: request.perNode ?? ranks }));
  if (!round) return undefined;
  const total = sum(round, ({ ranks }) => ranks);
  const { ranks = total } = request;
  let left = ranks % total;
  const counts = round.map(({ ranks: each }) => {
    const extra = Math.min(left, each);
    left -= extra;
    return each * Math.floor(ranks / total) + extra;
  });
  const used = new Set(round.filter((_, i) => counts[i]).map(({ node }) => node));
  return job.slots
    .filter(({ node }) => used.has(node))
    .map(({ node }, i) => ({ node, ranks: counts[i] ?? 0 }));
}

function roundOf(
  { flavour, hosts, perNode, ranks }: MpirunRequest,
  entries: Entry[],
): NodeRanks[] | undefined {
  const byNode = groupBy(entries, ({ node }) => node);
  if (entries.filter(({ node }, i) => node !== entries[i - 1]?.node).length > byNode.size)
    throw new Refusal('its list of hosts comes back to a host');
  const round = [...byNode].map(([node, own]) => ({ node, ranks: sum(own, ({ slots = 1 }) => slots) }));
  if (flavour === 'mpich') return round.map(({ node, ranks }) => ({ node, ranks: perNode ?? ranks }));
  // Intel MPI heeds the counts only of a -machinefile. Elsewhere it goes by -ppn, or else by the machine's cores.
  if (hosts?.topic === 'machinefile') return round;
  if (byNode.size === 1 && ranks) return round;
  return perNode && entries.length === byNode.size
    ? round.map(({ node }) => ({ node, ranks: perNode }))
    : undefined;
}

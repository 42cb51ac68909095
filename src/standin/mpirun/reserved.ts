import { Refusal } from '../../base/errors.ts';
import { readIfThere } from '../../base/files.ts';
import { sum } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import { RESERVATION, type Reservation } from '../../launchers/mpirun/reservation.ts';
import { countsOf, deal } from '../../placement/deal.ts';
import type { MpirunStart } from './command.ts';
import { type MpirunRequest, setsGpus } from './request.ts';
import { hasOwnGpus } from './rules.ts';

/** The reservation of the step of `costep run` that this line is part of. A job that such a step submits has none. */
export function readReservation(env: Environment): Reservation | undefined {
  const text = env[RESERVATION] && readIfThere(env[RESERVATION]);
  const reservation: Reservation | undefined = text ? JSON.parse(text) : undefined;
  return reservation?.jobId === env.SLURM_JOB_ID ? reservation : undefined;
}

/** The step has its nodes and its counts on each already, so the line only says how many of those ranks start. */
export function inReservation(
  request: MpirunRequest,
  whole: Reservation,
  env: Environment,
): Pick<MpirunStart, 'request' | 'reservation' | 'choosesHosts' | 'binding' | 'keepsGpus'> {
  if (request.hosts) throw new Refusal('it names its own hosts');
  const room = whole.nodes.map(({ ranks }) => ranks);
  const reserved = sum(room, (n) => n);
  const { ranks = reserved } = request;
  const rest = countsOf(deal(room, ranks % reserved, 0), room.length);
  const nodes = whole.nodes
    .map((node, i) => ({ ...node, ranks: node.ranks * Math.floor(ranks / reserved) + (rest[i] ?? 0) }))
    .filter((node) => node.ranks > 0);
  const options = request.options.filter(({ topic }) => topic !== 'per-node');
  return {
    request: { ...request, options, perNode: undefined, mapping: 'slot', mapBy: undefined },
    // The step's record would take any other count for a plan that did not hold.
    reservation: { ...whole, nodes, reports: ranks === reserved ? whole.reports : undefined },
    choosesHosts: true,
    binding: request.binding,
    keepsGpus: setsGpus(request) || hasOwnGpus(env, whole.gpusHere),
  };
}

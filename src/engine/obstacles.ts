// What keeps steps from starting. Several `shapes` are those of `--together`.
import { unique } from '../base/lists.ts';
import { placeAll } from '../placement/place.ts';
import { Pool } from '../placement/pool.ts';
import type { Head } from '../placement/schedule.ts';
import { claimsGpuMemory, type Shape } from '../placement/shape.ts';
import { shortageOf } from '../placement/shortage.ts';
import type { Wait } from './events.ts';
import type { RunState } from './run-state.ts';

/** Another costep process of the job holds room, or waits for some. */
export function hasOtherProcesses({ claims, ports }: RunState): boolean {
  return claims.hasOthers || ports.ledger.oldestWaiter(Infinity) !== undefined;
}

/** Whether the shapes would still be blocked once all of costep's own steps had ended. */
export function isBlockedFromOutside({ claims, foreign, nodes, ports }: RunState, shapes: Shape[]): boolean {
  if (foreign.steps.length === 0 && !shapes.some(claimsGpuMemory)) return false;
  const idle = new Pool(nodes.usable, [], ports.gpuMemory?.budgetAfter(claims.all));
  return !foreign.within(idle, () => placeAll(idle, shapes));
}

export function obstacleOf(run: RunState, shapes: Shape[], isTogether: boolean, head?: Head): Wait {
  const { claims, foreign } = run;
  const { gpuMemory, ledger } = run.ports;
  const { pool } = claims.occupancy;
  const fits = Boolean(placeAll(pool, shapes));
  const meetsForeign = foreign.steps.length > 0 && !foreign.within(pool, () => placeAll(pool, shapes));
  if (meetsForeign && (fits || isBlockedFromOutside(run, shapes)))
    return { kind: 'foreign', steps: foreign.steps };
  if (fits) {
    const ahead = ledger.oldestWaiter(head?.since ?? Infinity) ?? head?.step;
    return { kind: 'turn', behind: ahead?.name ?? '' };
  }
  const holders = unique(claims.all.filter(({ hold }) => hold !== 'none').map(({ name }) => name));
  const [shape] = shapes;
  if (isTogether || !shape) return { kind: 'together', holders };
  const shortage = shortageOf(pool, shape);
  if (!gpuMemory || !claimsGpuMemory(shape) || !shortage.lacking.includes('gpus'))
    return { kind: 'room', shortage, holders };
  const best = gpuMemory.bestOffer(pool, shape, claims.all);
  return { kind: 'gpu-memory', best, fault: gpuMemory.fault, shortage };
}

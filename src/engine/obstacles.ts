import { unique } from '../base/lists.ts';
import { placeAll } from '../placement/place.ts';
import { Pool } from '../placement/pool.ts';
import type { Head } from '../placement/schedule.ts';
import { claimsGpuMemory, type Shape } from '../placement/shape.ts';
import { shortageOf } from '../placement/shortage.ts';
import type { Claims } from './claims.ts';
import type { Wait } from './events.ts';
import type { ForeignSteps } from './foreign-steps.ts';
import type { Ports } from './ports.ts';

/** Works out what keeps steps from starting. Several `shapes` are those of `--together`. */
export class Obstacles {
  constructor(
    private readonly ports: Ports,
    private readonly claims: Claims,
    private readonly foreign: ForeignSteps,
  ) {}

  /** Another costep process of the job holds room, or waits for some. */
  get hasOtherProcesses(): boolean {
    return this.claims.hasOthers || this.ports.ledger.oldestWaiter(Infinity) !== undefined;
  }

  /** Whether they would still be blocked once all of costep's own steps had ended. */
  isBlockedFromOutside(shapes: Shape[]): boolean {
    if (this.foreign.steps.length === 0 && !shapes.some(claimsGpuMemory)) return false;
    const idle = new Pool(
      this.claims.occupancy.nodeSet,
      [],
      this.ports.gpuMemory?.budgetAfter(this.claims.all),
    );
    return !this.fitBesideForeign(idle, shapes);
  }

  explain(shapes: Shape[], isTogether: boolean, head?: Head): Wait {
    const { pool } = this.claims.occupancy;
    const fits = Boolean(placeAll(pool, shapes));
    const { steps } = this.foreign;
    if (
      steps.length > 0 &&
      !this.fitBesideForeign(pool, shapes) &&
      (fits || this.isBlockedFromOutside(shapes))
    )
      return { kind: 'foreign', steps };
    if (fits) {
      const ahead = this.ports.ledger.oldestWaiter(head?.since ?? Infinity) ?? head?.step;
      return { kind: 'turn', behind: ahead?.name ?? '' };
    }
    const claims = this.claims.all;
    const holders = unique(claims.filter(({ hold }) => hold !== 'none').map(({ name }) => name));
    const [shape] = shapes;
    if (isTogether || !shape) return { kind: 'together', holders };
    const shortage = shortageOf(pool, shape);
    const { gpuMemory } = this.ports;
    if (!gpuMemory || !claimsGpuMemory(shape) || !shortage.lacking.includes('gpus'))
      return { kind: 'room', shortage, holders };
    return {
      kind: 'gpu-memory',
      best: gpuMemory.bestOffer(pool, shape, claims),
      fault: gpuMemory.fault,
      shortage,
    };
  }

  private fitBesideForeign(pool: Pool, shapes: Shape[]): boolean {
    return this.foreign.within(pool, () => Boolean(placeAll(pool, shapes)));
  }
}

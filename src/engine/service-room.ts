import type { Backlog } from '../placement/backlog.ts';
import { place } from '../placement/place.ts';
import { Pool } from '../placement/pool.ts';
import { keyOf } from '../placement/shape.ts';
import type { Support } from '../placement/support.ts';
import type { Attempt } from './attempt.ts';
import type { Emit } from './events.ts';
import type { Nodes } from './nodes.ts';
import type { Retries } from './retries.ts';
import type { Steps } from './steps.ts';

interface Parts {
  backlog: Backlog;
  support: Support;
  nodes: Nodes;
  retries: Retries;
  steps: Steps;
}

/** A service ends only after its clients, so a step that it stands in the way of would wait for ever. */
export class ServiceRoom {
  /** The shapes for whose sake their own services were started again, on an emptier job. */
  private readonly retried = new Set<string>();

  constructor(
    private readonly emit: Emit,
    private readonly parts: Parts,
  ) {}

  /** For when only these services run. If nothing can start beside them, it stops some. Returns whether it has acted. */
  make(services: Attempt[]): boolean {
    const { backlog, support, nodes, retries, steps } = this.parts;
    const held = services.map(({ assignment }) => assignment.placement);
    const hasRoom = () =>
      backlog.readyByShape.some(({ shape }) => place(new Pool(nodes.usable, held), shape));
    if (hasRoom()) return false;
    // A step would rather run on a node where steps have failed than cost a service its state.
    for (const step of backlog.readyByShape) retries.endDetour(step);
    if (backlog.hasReady) nodes.avoidNone();
    if (hasRoom()) return true;

    const step = backlog.readyByShape[0] ?? support.firstHeld;
    if (!step) return false;
    const kind = `${step.uses} ${keyOf(step.shape)}`;
    const all = services.map((service) => service.step);
    const others = all.filter(
      ({ index, shape, uses }) => !step.uses?.includes(index) && (shape.hold !== 'none' || uses),
    );
    if (others.length === 0 && this.retried.has(kind)) {
      steps.drop(step, { state: 'not-started', code: 1, cause: { kind: 'too-few-nodes' } });
      return true;
    }
    if (others.length === 0) this.retried.add(kind);
    const evicted = others.length > 0 ? others : all;
    this.emit({ type: 'making-room', step, services: evicted });
    for (const service of evicted) support.evict(service);
    return true;
  }
}

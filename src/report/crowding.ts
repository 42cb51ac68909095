import { Refusal } from '../base/errors.ts';
import type { NodeSet } from '../placement/node-set.ts';
import { place } from '../placement/place.ts';
import { Pool } from '../placement/pool.ts';
import { keyOf } from '../placement/shape.ts';
import { shortageOf } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import { names } from './resources.ts';
import { describeShortage } from './shortage.ts';

const REPAIR =
  'A service holds its room until its clients have ended. Ask for more, or give a light service --overlap, which claims nothing.';

/** Refuses a run in which one of `steps` would not fit beside its services. `all` is by index. */
export function refuseCrowding(steps: Step[], all: Step[], nodeSet: NodeSet): void {
  const checked = new Set<string>();
  for (const step of steps) {
    const key = step.uses && `${step.uses} ${keyOf(step.shape)}`;
    if (!key || checked.has(key)) continue;
    checked.add(key);
    const services = step.uses?.flatMap((index) => (all[index]?.options.service ? all[index] : [])) ?? [];
    const pool = new Pool(nodeSet);
    for (const [position, next] of [...services, step].entries()) {
      const placement = place(pool, next.shape);
      if (!placement) {
        const beside = names(services.slice(0, position)) || 'its clients';
        const why = describeShortage(next, shortageOf(pool, next.shape));
        throw new Refusal(`${next.name} cannot run beside ${beside}: ${why}\n${REPAIR}`);
      }
      pool.add(placement);
    }
  }
}

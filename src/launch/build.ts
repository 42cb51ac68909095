import type { Launch, Order } from './launch.ts';
import { localLaunch } from './local.ts';
import { mpirunLaunch } from './mpirun.ts';
import { srunLaunch } from './srun.ts';

/** The command lines, environment and files of one attempt. `plan` shows this, and `run` starts it. */
export function buildLaunch(order: Order): Launch {
  const { launcher } = order.step;
  if (launcher === 'srun') return srunLaunch(order);
  return launcher === 'local' ? localLaunch(order) : mpirunLaunch(order, launcher);
}

import type { Launch, LaunchSpec } from './launcher.ts';
import { localLaunch } from './local/command.ts';
import { mpirunLaunch } from './mpirun/command.ts';
import { srunLaunch } from './srun/command.ts';

/** The command lines, environment and files of one attempt. `plan` shows this, and `run` starts it. */
export function buildLaunch(order: LaunchSpec): Launch {
  const { launcher } = order.step;
  if (launcher === 'srun') return srunLaunch(order);
  return launcher === 'local' ? localLaunch(order) : mpirunLaunch(order, launcher);
}

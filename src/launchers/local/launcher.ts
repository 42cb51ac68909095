import type { Launcher } from '../launcher.ts';
import { localLaunch } from './command.ts';

/** With no Slurm, costep starts each rank itself. */
export const local: Launcher = {
  names: ['local'],
  choose: ({ allocation }) => (allocation.kind === 'local' ? { launcher: 'local' } : undefined),
  describe: localLaunch,
  open: async (context) => (await import('./starter.ts')).localStarter(context),
};

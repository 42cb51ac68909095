import type { Launcher } from '../launcher.ts';
import { localLaunch } from './command.ts';

/** With no Slurm, costep starts each rank itself. */
export const local: Launcher = {
  names: ['local'],
  choose: ({ allocation }) => (allocation.kind === 'local' ? { launcher: 'local' } : undefined),
  describe: localLaunch,
  async open(context) {
    const { startLocally } = await import('./starter.ts');
    return { start: (spec, emit) => startLocally(spec, context, emit) };
  },
};

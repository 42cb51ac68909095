import { Refusal } from '../../base/errors.ts';
import type { Launcher } from '../launcher.ts';
import { needsWrapperForGpus, srunLaunch, takesWrapper } from './command.ts';

export const srun: Launcher = {
  names: ['srun'],
  choose: () => ({ launcher: 'srun' }),
  check(step, allocation) {
    if (!takesWrapper(step) && needsWrapperForGpus(step, allocation))
      throw new Refusal(
        'here each rank needs a shell in front of it to get its own GPU, and --multi-prog and --bcast allow none. Drop them.',
      );
  },
  describe: srunLaunch,
  open: async (context) => (await import('./starter.ts')).srunStarter(context),
};

import { PACKED } from '../../placement/packed.ts';
import type { Launcher } from '../launcher.ts';
import { srunLaunch } from '../srun/command.ts';
import { obstacleTo } from './eligible.ts';

export const packed: Launcher = {
  names: [PACKED],
  choose: (question) =>
    question.options.pack && question.allocation.kind !== 'local' && !obstacleTo(question)
      ? { launcher: PACKED, sharedBecause: 'packed', inWorker: true }
      : undefined,
  // A worker takes its orders from costep, so a plan shows the srun that would run the step in the same place.
  describe: srunLaunch,
  open: async (context) => new (await import('./starter.ts')).PackedStarter(context),
};

import { PACKED } from '../../placement/packed.ts';
import type { Launcher } from '../launcher.ts';
import { localLaunch } from '../local/command.ts';
import { srunLaunch } from '../srun/command.ts';
import { obstacleTo, refuseOwnContainer, refuseSharedStepNumber, unpackedNote } from './eligible.ts';

export const packed: Launcher = {
  names: [PACKED],
  choose(question) {
    if (!question.options.pack || obstacleTo(question)) return undefined;
    if (question.allocation.kind !== 'local')
      return { launcher: PACKED, sharedBecause: 'packed', inWorker: true };
    // A lone step keeps costep's terminal, and has nothing to gain.
    return question.lone ? undefined : { launcher: PACKED, inWorker: true };
  },
  check: refuseOwnContainer,
  checkAll: refuseSharedStepNumber,
  notes: unpackedNote,
  // A worker takes its orders from costep, so a plan shows the command that would run the step in the same place.
  describe: (spec) => (spec.allocation.kind === 'local' ? localLaunch(spec) : srunLaunch(spec)),
  open: async (context) => new (await import('./starter.ts')).PackedStarter(context),
};

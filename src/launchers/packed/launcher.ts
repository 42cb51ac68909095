import { PACKED } from '../../placement/packed.ts';
import type { Launcher } from '../launcher.ts';
import { localLaunch } from '../local/command.ts';
import { srunLaunch } from '../srun/command.ts';
import { obstacleTo, refuseOwnContainer, refuseSharedStepNumber, unpackedNote } from './eligible.ts';

export const packed: Launcher = {
  names: [PACKED],
  choose(question) {
    const { options, allocation, lone, ordered = true } = question;
    const isLocal = allocation.kind === 'local';
    // Without Slurm a worker costs a step no accounting and no enforcement. A lone step keeps costep's terminal.
    const isWanted = isLocal ? (options.pack ?? !ordered) && !lone : options.pack;
    if (!isWanted || obstacleTo(question)) return undefined;
    return { launcher: PACKED, inWorker: true, ...(!isLocal && { sharedBecause: 'packed' }) };
  },
  check: refuseOwnContainer,
  checkAll: refuseSharedStepNumber,
  notes: unpackedNote,
  // A worker takes its orders from costep, so a plan shows the command that would run the step in the same place.
  describe: (spec) => (spec.allocation.kind === 'local' ? localLaunch(spec) : srunLaunch(spec)),
  open: async (context) => new (await import('./starter.ts')).PackedStarter(context),
};

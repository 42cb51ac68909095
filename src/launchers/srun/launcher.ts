import { Refusal } from '../../base/errors.ts';
import type { Launcher } from '../launcher.ts';
import { needsWrapperForGpus, srunLaunch, takesWrapper } from './command.ts';
import { secondLevelNote } from './layout.ts';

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
  async open(context) {
    const starter = (await import('./starter.ts')).srunStarter(context);
    const said = new Set<string>();
    return {
      ...starter,
      start(spec, emit) {
        const note = secondLevelNote(spec);
        if (note && !said.has(note)) context.say(`${spec.step.name}: ${note}`);
        if (note) said.add(note);
        return starter.start(spec, emit);
      },
    };
  },
};

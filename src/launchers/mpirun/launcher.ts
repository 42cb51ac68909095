import { dirname, join } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { SRUN_OPTIONS } from '../../request/options/srun.ts';
import { exportsOf } from '../environment.ts';
import type { Launcher } from '../launcher.ts';
import { FLAVOURS, mpirunLaunch } from './command.ts';
import { MPIRUN_LINE, OWN_MPIRUN } from './line.ts';
import { mpirunLineLaunch } from './line-command.ts';

/** mpirun's options for what costep itself decides here, with costep's own for each. */
const DECIDED: [option: RegExp, instead: string][] = [
  [/^--?(np?|c)(=|$)/, 'Give the count with -n'],
  [/^--?(H|hosts?|hostlist)(=|$)/, 'Name the nodes with -w'],
  [
    /^--?(f|hostfile|machinefile|machine|rf|rankfile)(=|$)/,
    "Name the nodes with -w, or each rank's with -m arbitrary",
  ],
];

export const mpirun: Launcher = {
  names: FLAVOURS,
  choose({ options, flavours }) {
    const launcher = options.launcher === 'mpirun' && flavours.get(options.mpirun);
    if (!launcher) return undefined;
    return {
      launcher,
      sharedBecause: 'mpirun',
      wraps: launcher === 'mpich' || launcher === 'intel' || undefined,
    };
  },
  check({ options }) {
    const words = options['launcher-arg'] ?? [];
    const srunOnly = words.find((word) => SRUN_OPTIONS.has(/^--([\w-]+)/.exec(word)?.[1] ?? ''));
    if (srunOnly) throw new Refusal(`${srunOnly} is an option of srun. Drop it, or use --launcher srun.`);
    for (const [option, instead] of DECIDED) {
      const word = words.find((one) => option.test(one));
      if (word)
        throw new Refusal(
          `--launcher-arg=${word} would clash with the one that costep gives mpirun. ${instead}, or keep your mpirun line as it is with costep mpirun.`,
        );
    }
    if (exportsOf(options).only)
      throw new Refusal('mpirun passes on the whole environment. Drop --export, or use --launcher srun.');
  },
  describe: (spec) => mpirunLaunch(spec, join(dirname(spec.hostfile), `mpi-${spec.serial}`)),
  open: async (context) => (await import('./starter.ts')).mpirunStarter(context),
};

/** For a step whose own command calls mpirun. */
export const mpirunLine: Launcher = {
  names: [MPIRUN_LINE],
  choose: ({ options }) =>
    options.launcher === 'mpirun' && options.mpirun === OWN_MPIRUN
      ? { launcher: MPIRUN_LINE, sharedBecause: 'mpirun' }
      : undefined,
  check({ options }) {
    const [word] = options['launcher-arg'] ?? [];
    const unserved = word ?? (exportsOf(options).only && '--export') ?? (options.torch && '--torch');
    if (unserved)
      throw new Refusal(
        `its command calls mpirun itself, so ${unserved} has nothing to act on. Drop one of the two.`,
      );
  },
  describe: (spec) => mpirunLineLaunch(spec, 'eval "$(costep shim --mpirun)"'),
  open: async (context) => (await import('./line-starter.ts')).mpirunLineStarter(context),
};

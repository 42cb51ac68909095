import { dirname, resolve } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { SRUN_OPTIONS } from '../../request/options/srun.ts';
import { exportsOf } from '../environment.ts';
import type { Launcher } from '../launcher.ts';
import { callOfStep } from './call.ts';
import { mpirunLaunch } from './command.ts';
import { FLAVOURS, isOpenMpi } from './flavours.ts';

/** mpirun's options for what costep itself decides here, with costep's own for each. */
const DECIDED: [option: RegExp, instead: string][] = [
  [/^--?(np?|c)(=|$)/, 'Give the count with -n'],
  [/^--?(H|hosts?|hostlist)(=|$)/, 'Name the nodes with -w'],
  [
    /^--?(f|hostfile|machinefile|machine|rf|rankfile)(=|$)/,
    "Name the nodes with -w, or each rank's with -m arbitrary",
  ],
  [/^--?cpu-(set|list)(=|$)/, "Give each rank's CPUs with -c"],
];
const OR_AS_LINE = 'or keep your mpirun line as it is with costep mpirun.';

export const mpirun: Launcher = {
  names: FLAVOURS,
  choose({ options, flavours }) {
    const launcher = options.launcher === 'mpirun' && flavours.get(options.mpirun);
    if (!launcher) return undefined;
    return { launcher, sharedBecause: 'mpirun', wraps: !isOpenMpi(launcher) || undefined };
  },
  check(step) {
    const words = step.options['launcher-arg'] ?? [];
    const srunOnly = words.find((word) => SRUN_OPTIONS.has(/^--([\w-]+)/.exec(word)?.[1] ?? ''));
    if (srunOnly) throw new Refusal(`${srunOnly} is an option of srun. Drop it, or use --launcher srun.`);
    for (const [option, instead] of DECIDED) {
      const word = words.find((one) => option.test(one));
      if (word)
        throw new Refusal(
          `--launcher-arg=${word} would clash with the one that costep gives mpirun. ${instead}, ${OR_AS_LINE}`,
        );
    }
    if (exportsOf(step.options).only)
      throw new Refusal('mpirun passes on the whole environment. Drop --export, or use --launcher srun.');
    try {
      callOfStep(step);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(
        `costep cannot keep this mpirun off other steps' cores, because ${error.message}. Change that, ${OR_AS_LINE}`,
      );
    }
  },
  describe(spec) {
    const session = resolve(dirname(spec.hostfile), `mpi-${spec.serial}`);
    return mpirunLaunch(spec, callOfStep(spec.step), spec.step.launcher === 'openmpi4' ? session : undefined);
  },
  open: async (context) => (await import('./starter.ts')).mpirunStarter(context),
};

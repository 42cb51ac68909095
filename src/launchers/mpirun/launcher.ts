import { dirname, join } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { SRUN_OPTIONS } from '../../request/srun-options.ts';
import { exportsOf } from '../environment.ts';
import type { Launcher } from '../launcher.ts';
import { FLAVOURS, mpirunLaunch } from './command.ts';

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
    const srunOnly = options['launcher-arg']?.find((word) =>
      SRUN_OPTIONS.has(/^--([\w-]+)/.exec(word)?.[1] ?? ''),
    );
    if (srunOnly) throw new Refusal(`${srunOnly} is an option of srun. Drop it, or use --launcher srun.`);
    if (exportsOf(options).only)
      throw new Refusal('mpirun passes on the whole environment. Drop --export, or use --launcher srun.');
  },
  describe: (spec) => mpirunLaunch(spec, join(dirname(spec.hostfile), `mpi-${spec.serial}`)),
  open: async (context) => (await import('./starter.ts')).mpirunStarter(context),
};

import { expect, test } from 'vitest';
import { warningInScript } from '../../src/slurm/warning-signal.ts';

test.each([
  ['#SBATCH --signal=USR1@60', 'SIGUSR1'],
  ['#SBATCH -t 5 --signal SIGusr2 # not B:', 'SIGUSR2'],
  ['#SBATCH --signal="R:10@90"', 'SIGUSR1'],
  ['#SBATCH --signal=B:USR1@60', undefined],
  ['#SBATCH --signal=USR1\n\n#SBATCH --signal=RB:USR1', undefined],
  ['##SBATCH --signal=USR1\n#SBATCH -n1 # --signal=USR1', undefined],
  ['module load x\n#SBATCH --signal=USR1', undefined],
  ['#SBATCH --signal=KILL', undefined],
])('the steps of a job with %j get %s', (header, signal) => {
  const warning = warningInScript(`#!/bin/bash\n${header}\n`);
  expect(warning?.reachesSteps ? warning.signal : undefined).toBe(signal);
});

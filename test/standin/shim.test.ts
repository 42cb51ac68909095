import { expect, test } from 'vitest';
import { isInstalled } from '../rig/images.ts';
import { sh } from '../rig/local.ts';

/** A site's wrapper, which looks for the next srun on PATH. */
const FILES = {
  'site/srun': '#!/bin/bash\nPATH=${PATH#*/site:} exec srun --from-site "$@"\n',
  'slurm/srun': '#!/bin/sh\necho slurm "$@"\n',
};
const PATH = 'PATH=$PWD/site:$PWD/slurm:$PATH';

for (const shell of ['bash', 'sh', 'zsh']) {
  test.skipIf(!isInstalled(shell))(
    `in ${shell} the shim is first on PATH once, and reaches Slurm's srun`,
    async () => {
      const ran = await sh(`${PATH}; export XDG_CACHE_HOME="$PWD/a b"; ${shell} script`, {
        ...FILES,
        script: `eval "$(costep shim)"; eval "$(costep shim)"
        echo "$PATH" | tr : '\\n' | grep -n costep-shim- | cut -d: -f1; srun -n1 'x  y'`,
      });
      expect([ran.out, ran.err]).toEqual(['1\nslurm --from-site -n1 x  y\n', '']);
    },
  );
}

test("a script of the user's that calls costep is not taken for Slurm's srun", async () => {
  const ran = await sh(`${PATH}; PATH=$PWD/own:$PATH; srun a`, {
    ...FILES,
    'own/srun': '#!/bin/sh\nexec costep srun "$@"\n',
  });
  expect(ran.out).toBe('slurm --from-site a\n');
});

test('where its costep is gone, the shim says so and runs plain srun', async () => {
  const ran = await sh(
    `PATH=$PWD/slurm:$PATH; mkdir -p copy/dist; cp -r $PROJECT/bin copy; cp $PROJECT/dist/costep.cjs copy/dist
     eval "$(copy/bin/costep.cjs shim)"; rm -r copy; srun a`,
    FILES,
  );
  expect(ran.out).toBe('slurm a\n');
  expect(ran.err).toContain('so this line goes to plain srun');
});

test.skipIf(isInstalled('srun'))('with no srun at all the exit code is 127', async () => {
  const ran = await sh('eval "$(costep shim)"; srun a');
  expect([ran.code, ran.err]).toEqual([127, expect.stringContaining('srun is not on PATH')]);
});

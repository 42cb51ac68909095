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

const MPIS = {
  'one/mpirun': '#!/bin/sh\necho one "$@"\n',
  'two/mpirun': '#!/bin/sh\necho two "$@"\n',
  'two/mpiexec': '#!/bin/sh\necho two mpiexec "$@"\n',
};

test('only with --mpirun does the shim stand in for mpirun', async () => {
  const ran = await sh(
    `PATH=$PWD/one:$PATH; for flag in '' --mpirun; do (eval "$(costep shim $flag)"; command -v mpirun | grep -c costep-shim-); done`,
    MPIS,
  );
  expect(ran.out).toBe('0\n1\n');
});

test('the shim stays first when a module is loaded, finds that mpirun, and leaves when it is taken out', async () => {
  const ran = await sh(
    `set -u; PATH=$PWD/one:$PATH; eval "$(costep shim --mpirun)"; mpirun a
     PATH=$PWD/two:$PATH; false | true; echo "\${PIPESTATUS[*]}"
     timeout 60 mpirun 'b  c'; mpiexec d; echo "$PATH" | tr : '\\n' | grep -n costep-shim- | cut -d: -f1
     PATH=\${PATH#*:}; echo "$PATH" | grep -c costep-shim-`,
    MPIS,
  );
  expect([ran.out, ran.err]).toEqual(['one a\n1 0\ntwo b  c\ntwo mpiexec d\n1\n0\n', '']);
});

test('a subshell that comes right after a module, or after a sourced file, has the shim first too', async () => {
  const ran = await sh(
    `module() { PATH=$PWD/$2:$PATH; return 3; }; echo 'PATH=$PWD/two:$PATH' >vars.sh; eval "$(costep shim --mpirun)"
     module load one; (echo $?; command -v mpirun); . ./vars.sh; (command -v mpirun; mpirun a)`,
    MPIS,
  );
  expect(ran.out).toMatch(/^3\n(.*costep-shim-.*\n){2}two a\n$/);
});

test('a module that is loaded in a subshell or a child script leaves the shim first, beside a trap of the user', async () => {
  const ran = await sh(
    `set -eu; module() { PATH=$PWD/$2:$PATH; }; export -f module; trap : DEBUG
     eval "$(costep shim --mpirun)"; once=$(declare -f module); eval "$(costep shim --mpirun)"
     [[ $(declare -f module) == "$once" ]]
     (module load one && command -v mpirun && mpirun a); bash -c 'module load two; command -v mpirun; mpirun b'`,
    MPIS,
  );
  expect(ran.out, ran.err).toMatch(/^.*costep-shim-.*\none a\n.*costep-shim-.*\ntwo b\n$/);
});

test.each(['sh', 'zsh'].filter(isInstalled))(
  'in %s, --mpirun sets PATH without a complaint',
  async (shell) => {
    const ran = await sh(`PATH=$PWD/one:$PATH ${shell} -c 'eval "$(costep shim --mpirun)"; mpirun a'`, MPIS);
    expect([ran.out, ran.err]).toEqual(['one a\n', '']);
  },
);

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

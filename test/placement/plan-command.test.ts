import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';

const PAPER = "--allocation 'n[1-3]' --node-cpus 4 --node-gpus 4 --node-mem 8G";
const MPIRUN = {
  openmpi4: 'mpirun (Open MPI) 4.1.4',
  openmpi5: 'mpirun (Open MPI) 5.0.7',
  mpich: 'HYDRA build details:',
  intel: 'Intel(R) MPI Library',
};

/** The plan of one step: the flags that it explains, and the words of its command line in the JSON. */
async function explained(options, files = {}) {
  const plan = `costep plan ${PAPER} ${options}`;
  const { out } = await sh(`unset COSTEP_LOCAL; chmod -f +x mpirun; ${plan} --json ./a; ${plan} ./a`, files);
  const [json, ...lines] = out.split('\n');
  const rows = lines.filter((line) => line.startsWith('     ')).join('\n');
  const flags = [...rows.matchAll(/^ {5}('?-.*?)(?: {2,}|\n {6,}|$)(.*)/gm)].map(([, text, why]) => ({
    text,
    why,
  }));
  return { flags, argv: JSON.parse(json).steps[0].argv };
}

test.each([
  '-n6 --gpus-per-task=1 --gpu-visibility=step --mem-per-cpu=1G -t 5 -D /tmp -o out --hint=nomultithread',
  '-n6 -O --gres=gpu:2 --export=HOME',
  '-n4 -N2 -m block:cyclic --cpu-bind=cores',
])("a plan gives each of srun's flags with a reason: %s", async (options) => {
  const { flags, argv } = await explained(options);
  expect(flags.filter(({ why }) => !why)).toEqual([]);
  expect(flags.map(({ text }) => text.replaceAll("'", '')).join(' ')).toBe(
    argv
      .slice(
        1,
        argv.findIndex((word) => /^\.?\//.test(word)),
      )
      .join(' '),
  );
});

test.each(Object.entries(MPIRUN))('a plan gives each flag of %s with a reason', async (_, version) => {
  const mpirun = `#!/bin/sh\necho '${version}'\n`;
  const { flags, argv } = await explained('-n6 --gpus-per-task=1 --launcher mpirun --mpirun ./mpirun', {
    mpirun,
  });
  expect(flags.filter(({ why }) => !why)).toEqual([]);
  const text = flags.map((flag) => flag.text.replaceAll("'", '')).join(' ');
  expect(text).toBe(argv.slice(1, argv.indexOf('/bin/bash')).join(' '));
});

test('a plan explains a flag once and fits a screen, and -v has the line to paste', async () => {
  const plan = `costep plan ${PAPER} --each i=1..2 -n6 --gpus-per-task=1`;
  const [short, long] = (await sh(`${plan} ./a; echo =====; ${plan} -v ./a`)).out.split('=====');
  expect(short.match(/--exact/g)).toHaveLength(2);
  expect(short.match(/all the job's CPUs/g)).toHaveLength(1);
  expect(Math.max(...short.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(100);
  expect(long.match(/^ +mkdir -p .* srun --distribution=arbitrary .* \.\/a$/gm)).toHaveLength(2);
});

test('on a login node a plan also suggests --allocation', async () => {
  const ran = await sh('unset COSTEP_LOCAL; chmod +x srun; PATH=$PWD:$PATH costep plan true', {
    srun: '#!/bin/sh\n',
  });
  expect([ran.code, ran.err]).toEqual([125, expect.stringMatching(/salloc[\s\S]*--allocation 'n\[1-3]'/)]);
});

test('under --resume a plan says why each step would run, and leaves out one that is done', async () => {
  const ran = await sh(
    `costep run -O -n3 -J big true --and -J bad false
     costep plan --resume --allocation n1 --node-cpus 1 -O -n3 -J big true --and -J bad false --and -J new true`,
  );
  expect(ran.out).toMatch(/bad: .*\n +runs because its last attempt did not succeed: it exited with code 1/);
  expect(ran.out).toMatch(/new: .*\n +runs because it has not run yet/);
  expect(ran.out).not.toContain('big');
});

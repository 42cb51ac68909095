import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, onCluster, referenceCase } from '../rig/slurm.ts';

const gpusIn = (log) => new Set(log.match(/on n\d+, GPU \d$/gm)).size;

/** What each script's log and folder must show. */
const EXAMPLES = {
  'side-by-side.sbatch': (log) => expect([gpusIn(log), /overlapped/.test(log)]).toEqual([12, true]),
  'existing-script.sbatch': (log) => expect([gpusIn(log), /overlapped/.test(log)]).toEqual([12, true]),
  'campaign.sbatch': (_, folder) => expect(folder.read('logs/summary.out')).toBe('18\n'),
  'cases.sbatch': (_, folder) => {
    expect(parse(folder.read('results.csv'), { columns: true })).toMatchObject(
      parse(folder.read('cases.csv'), { columns: true }).map(({ name, ranks, mesh, note }) => {
        expect(folder.lines(`logs/${name}.out`)).toEqual(
          Array(Number(ranks)).fill(expect.stringContaining(`mesh-${mesh}: rank`)),
        );
        return { name, ranks, mesh, note, state: 'succeeded' };
      }),
    );
  },
  'mpirun.sbatch': (log) => expect(log.match(/(wet|dry): 6 ranks answered/g)).toHaveLength(2),
  'shared-gpus.sbatch': (log) => expect([log.match(/seed-\d: rank/g).length, gpusIn(log)]).toEqual([8, 2]),
};

test('every example is run', () => {
  expect(readdirSync('examples').filter((name) => name.endsWith('.sbatch'))).toEqual(
    [...Object.keys(EXAMPLES), 'sweep.sbatch', 'long-campaign.sbatch'].sort(),
  );
});

onCluster({ release: '24.11' }, (cluster) => {
  test.each(Object.keys(EXAMPLES))('examples/%s', async (name) => {
    const folder = cluster().folder({ gpus: '16384 16000\n'.repeat(4) });
    cpSync('examples', folder.path, { recursive: true });
    const ran = await cluster().login(
      `FAKE_GPUS=$PWD PATH=/opt/costep/test/programs/gpus:$PATH sbatch --wait -o log ${name} || { cat log; false; }`,
      folder,
    );
    expectCode(ran);
    EXAMPLES[name](folder.read('log'), folder);
  });

  test('examples/sweep.sbatch, with one trial cancelled from the login node and the rest resumed', async () => {
    const folder = cluster().folder();
    cpSync('examples', folder.path, { recursive: true });
    const first = cluster().login(
      `sbatch --parsable -o log sweep.sbatch >job; job=$(<job); await grep 'epoch 1' logs/train-1.out
       costep logs -f train-1 >followed & costep status $job >status; touch started; await test -e tried
       (cd /; costep cancel train-1 --job $job); wait $!; echo followed $?
       await grep '"state":"succeeded"' .costep/$job/*/journal.jsonl
       scancel $job; await bash -c "[[ ! \\$(squeue -h -j $job) ]]"; cp logs/train-1.out cancelled
       sbatch --wait -o log-2 sweep.sbatch >/dev/null; echo resumed $?
       costep logs train-0.3 | tail -1; costep report --csv >report`,
      folder,
    );
    const stranger = await cluster().login(
      'await test -e started; costep cancel train-1 --job $(<job); echo $?; costep logs train-1; echo $?; touch tried',
      folder,
      'bob',
    );
    expect(stranger.out).toBe('125\n125\n');
    const ran = await first;
    expect(ran.out, ran.err).toBe('Cancelled: train-1\nfollowed 0\nresumed 0\ndone\n');
    expect(folder.read('status')).toMatch(/train-1 +\d+\.\d+ +1 +[01] /);
    expect([folder.read('followed'), folder.read('logs/train-1.out')]).toEqual(
      Array(2).fill(folder.read('cancelled')),
    );
    expect(folder.read('log-2')).toMatch(/resuming: [1-4] of 5/);
    expect(parse(folder.read('report'), { columns: true }).map(({ lr, state }) => `${lr} ${state}`)).toEqual([
      '1 stopped',
      ...['0.3', '0.1', '0.03', '0.01'].map((lr) => `${lr} succeeded`),
    ]);
  });

  test.each(['', '--pack'])(
    'a producer gets results from streamed lines before it writes more: %s',
    async (flag) => {
      const ran = await cluster().sbatch(
        HEADER,
        `produce() { for i in 1 2 3; do echo "echo $i \\$CUDA_VISIBLE_DEVICES >>ran"; await grep ^$i ran; done; }
       for run in 1 2; do produce | costep run --commands - --stream --resume --gpus-per-task=1 ${flag} || exit; done; cat ran`,
      );
      expectCode(ran);
      expect(ran.out).toMatch(/^1 \d\n2 \d\n3 \d\n$/);
    },
  );

  test.each([
    ['--pack', 1],
    ['-n6', 6],
    ['-n6 --launcher mpirun', 6],
  ])('status, logs and cancel reach a step with %s, and the next gets its GPUs', async (flags, ranks) => {
    const ran = await cluster().sbatch(
      HEADER,
      `costep run -J long ${flags} --gpus-per-task=1 -o 'long.%n.%t' bash -c 'echo $$; echo >>up; await false' \\
         --and -J next -n12 --gpus-per-task=1 true & await has-lines ${ranks} up
       await bash -c 'costep status | grep "^long .* ${ranks} .*0"' && await bash -c '(($(costep logs long | grep -c "^[0-9]") == ${ranks}))' || exit
       costep cancel long; kill -0 $(cat long.*) 2>/dev/null && exit 9; wait $!`,
    );
    expectCode(ran);
    expect([ran.out, ran.err]).toEqual(['Cancelled: long\n', expect.stringContaining('next succeeded')]);
  });

  test('a cancelled srun line fails, so that its script does not go on as if it were done', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `costep srun -n1 -J line bash -c 'trap "exit 0" TERM; touch up; await false & wait' & await test -e up
       costep logs line; costep cancel line; wait $!; echo $?`,
    );
    expect(ran.out, ran.err).toBe('Cancelled: line\n143\n');
    expect(ran.err).toContain('line is an srun line');
  });

  test('streamed lines that would share a packed step number in their file are refused at once', async () => {
    const ran = await cluster().sbatch(HEADER, "costep run --commands - --stream --pack -o 'out.%s'");
    expectCode(ran, 125);
    expect(ran.err).toContain('Put %x in the name');
  });

  test("with no Node.js, the single executable runs the reference case, the shim and --pack, and passes on the user's NODE_OPTIONS", async () => {
    const folder = cluster().folder();
    await execa('node', ['scripts/executable.js', join(folder.path, 'costep')]);
    const ran = await cluster().sbatch(
      HEADER,
      `PATH=\${PATH/\\/opt\\/node:}; type node 2>/dev/null && exit 9
       export NODE_OPTIONS='--max-old-space-size=900'
       ./costep run --verify=strict ${referenceCase()} && ./costep run -n1 printenv NODE_OPTIONS || exit
       ./costep run --pack --each i=1..24 -o 'packed/%x' printenv SLURM_STEP_ID || exit
       eval "$(./costep shim)"
       for name in a b; do srun -J $name -n6 --gpus-per-task=1 meet 12 shim.log & done; wait`,
      folder,
    );
    expectCode(ran);
    expectReference(ranksOf(ran), LAYOUTS.block);
    expectReference(ranksOf(ran, 'shim.log'));
    const stepIds = readdirSync(join(folder.path, 'packed')).map((name) => folder.read(`packed/${name}`));
    expect([stepIds.length, new Set(stepIds).size]).toEqual([24, 3]);
    expect(ran.out).toBe('--max-old-space-size=900\n');
  });
});

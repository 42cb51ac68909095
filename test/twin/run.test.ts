import { expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

const PER_NODE = '-N2 --ntasks-per-node=4';
const SRUN_LINES = 'yes "srun -N1 -n1 echo ran" | head -9 | costep run --quiet --commands -';

onCluster({ release: '24.11', confine: true, accounting: false }, (cluster) => {
  const job = (header, script) => cluster().sbatch(header, script);

  test("the header's open mode does not reach a step, which has its own", async () => {
    const ran = await job(
      '-n1 --open-mode=append',
      'echo old >log; costep run -o log echo new; cat log; costep run --open-mode=append -o log echo last; cat log',
    );
    expect(ran.out).toBe('new\nnew\nlast\n');
  });

  test('a second level of -m is kept, or said to be set aside', async () => {
    const ran = await job(
      PER_NODE,
      `for n in 8 6; do costep run -n$n -m block:block scontrol show step 2>said.$n | grep -o 'Dist=.*' | sort -u; done`,
    );
    expect(ran.out).toMatch(/Dist=BBlock\n.*Dist=arbitrary/s);
    expect(ran.folder.read('said.8')).toBe('');
    expect(ran.folder.read('said.6')).toContain('":block" of --distribution is set aside');
  });

  test('--overlap keeps its -c', async () => {
    const ran = await job(PER_NODE, 'costep run -n1 --overlap -c2 printenv SLURM_CPUS_ON_NODE');
    expect(ran.out).toBe('2\n');
  });

  test.each([
    ['--gpu-bind=none', ''],
    ['', '--gpu-bind=none'],
    ['', '--gpu-bind=closest'],
  ])('ranks open all GPUs under the header %j and the line %j, with no collision', async (header, flags) => {
    const ran = await job(
      `-N1 -n4 --gpus-per-task=1 ${header}`,
      `costep run ${flags} printenv CUDA_VISIBLE_DEVICES; costep verify >verdict`,
    );
    expect([ran.out, ran.err]).toEqual(['0,1,2,3\n'.repeat(4), '']);
    expect(ran.folder.read('verdict')).toContain('no GPU was held twice');
  });

  test("ranks get the job's variables and the user's limits, and srun is spared the program's", async () => {
    const ran = await job(
      `${PER_NODE} --gpus-per-node=4 --mem=4G`,
      `costep run -n1 printenv SLURM_JOB_NUM_NODES SLURM_GPUS_PER_NODE SLURM_MEM_PER_NODE
       costep run -n1 --export=PATH=/nowhere,SLURM_LABELIO=1 /usr/bin/printenv PATH
       ulimit -Sn 300; costep run -n1 bash -c 'ulimit -Sn'
       set -u; export SHELLOPTS; [[ $(costep run -n1 printenv SHELLOPTS) == "$SHELLOPTS" ]]`,
    );
    expectCode(ran);
    expect(ran.out).toBe('2\n4\n4096\n/nowhere\n300\n');
  });

  test.each([
    [PER_NODE, '-N2 true', '2 ranks, where srun would give it 8. For that, add -n8'],
    ['-N3 --ntasks-per-node=2 --exclusive', '--gres=none true', 'add --ntasks-per-node=2'],
    ['-N2 --exclusive', '-N1 -n4 --gres=none true', "1 CPU a rank, where srun would give it the job's 8"],
    [`${PER_NODE} --gpus-per-node=4`, 'true', 'add --gpu-visibility=step'],
    [`${PER_NODE} -m cyclic`, '-n4 true', "the job's --distribution=cyclic is set aside"],
    [PER_NODE, '-n1 true : -n1 true', 'Use --and for two steps, or costep srun'],
  ])('under %s, costep run %s says how it differs from srun', async (header, line, words) => {
    const ran = await job(header, `costep run ${line}`);
    expectCode(ran);
    expect(ran.err).toContain(words);
  });

  test('with -c and no count, costep run tells how many ranks srun starts', async () => {
    const ran = await job('-N1 --exclusive', 'srun -c2 echo | wc -l; costep run -c2 --gres=none true');
    expect(ran.out).toBe('4\n');
    expect(ran.err).toContain('1 rank, where srun would give it 4. For that, add -n4');
  });

  test("under a header's -c1, srun gives no more CPUs than costep run, which says nothing", async () => {
    const ran = await job(
      '-N2 -c1 --exclusive',
      'for tool in srun "costep run"; do $tool -N1 -n4 --gres=none printenv SLURM_CPUS_ON_NODE | sort -u; done',
    );
    expect([ran.out, ran.err]).toEqual(['4\n4\n', '']);
  });

  test('lines that call srun run, though they fill the job', async () => {
    const ran = await job(PER_NODE, SRUN_LINES);
    expectCode(ran);
    expect(ran.out.match(/ran/g)).toHaveLength(9);
  });
});

onCluster({ release: '20.11', accounting: false, conf: ['JobFileAppend=1'] }, (cluster) => {
  test("the site's JobFileAppend does not reach a step", async () => {
    const ran = await cluster().sbatch('-n1', 'echo old >log; costep run -o log echo new; cat log');
    expect(ran.out).toBe('new\n');
  });

  test('lines that call srun run on the oldest release too', async () => {
    const ran = await cluster().sbatch(PER_NODE, SRUN_LINES);
    expectCode(ran);
    expect(ran.out.match(/ran/g)).toHaveLength(9);
  });
});

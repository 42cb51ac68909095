import { expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, LOPSIDED, onCluster } from '../rig/slurm.ts';

const PER_TASK = '-n12 -c2 --gpus-per-task=1';
const EXCLUSIVE = '-N3 --exclusive --gpus-per-node=4';
const [GPUS, MEMORY, PER_NODE, EXACT] = [
  /SLURM_GPUS=12/,
  /SLURM_MEM_PER_NODE=8192.*--mem=0/,
  /SLURM_GPUS_PER_NODE=4/,
  /all the job's CPUs.*--exact/,
];

/** What stands in the way of plain srun under each header. */
const CAUSES = {
  '20.11': {
    [LOPSIDED]: [GPUS, EXACT],
    [PER_TASK]: [EXACT],
    [HEADER]: [MEMORY, EXACT],
    [EXCLUSIVE]: [PER_NODE, EXACT],
  },
  '22.05': {
    [LOPSIDED]: [/only 1 CPU.*--ntasks-per-node=4/],
    [PER_TASK]: [],
    [HEADER]: [MEMORY],
    [EXCLUSIVE]: [PER_NODE],
  },
  '24.11': { [LOPSIDED]: [GPUS], [PER_TASK]: [], [HEADER]: [MEMORY], [EXCLUSIVE]: [PER_NODE] },
};

for (const [release, headers] of Object.entries(CAUSES)) {
  onCluster({ release }, (cluster) => {
    test.each(Object.entries(headers))('doctor explains %s', async (header, causes) => {
      const ran = await cluster().sbatch(
        header,
        'API_TOKEN=hunter2 SLURM_SITE_KEY=hunter2 costep doctor --json',
      );
      expectCode(ran);
      const { checks } = JSON.parse(ran.out);
      const warnings = checks
        .filter(({ status }) => status !== 'ok')
        .map(({ message, cure }) => `${message} ${cure}`);
      expect(checks.slice(0, 2)).toMatchObject([
        { code: 'overlap', status: 'ok' },
        { code: 'gpus', status: 'ok' },
      ]);
      expect(checks.at(-1)).toMatchObject({
        code: 'plain-srun',
        status: causes.length > 0 ? 'warning' : 'ok',
      });
      for (const cause of causes) expect(warnings.join('\n')).toMatch(cause);
      expect(ran.out).not.toContain('hunter2');
    });

    test('doctor exits 1 where steps cannot overlap, and names an enclosing step', async () => {
      const tiny = await cluster().sbatch('-n1', 'costep doctor');
      expectCode(tiny, 1);
      expect(tiny.out).toContain('--ntasks=2');
      const inside = await cluster().salloc(HEADER, 'srun -N1 -n1 costep doctor');
      expect(inside.out).toContain('this shell runs inside step 0');
    });
  });
}

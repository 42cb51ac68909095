import { cpSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { describe, expect, test } from 'vitest';
import { prefixOf } from '../rig/conda.ts';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

/** What the cohort's awk programs should find, worked out apart from them. */
function gcOf(fastq) {
  const reads = fastq.filter((_, line) => line % 4 === 1).map((read) => read.replace(/N+$/, ''));
  const bases = reads.filter(({ length }) => length >= 30).join('');
  return (bases.replace(/[AT]/g, '').length / bases.length).toFixed(3);
}

onCluster({ release: '24.11' }, (cluster) => {
  const example = (name) => {
    const folder = cluster().folder();
    cpSync(`examples/${name}`, folder.path, { recursive: true });
    return folder;
  };
  /** Runs the example's script under its own header. */
  const submit = (folder, script, words = '', before = '') => {
    const [, header] = /^#SBATCH (.*)/m.exec(folder.read(script));
    return cluster().sbatch(header, `${before}\nbash ${script} ${words}`, folder);
  };
  const reportOf = async (folder) =>
    parse((await cluster().login('costep report --csv', folder)).out, { columns: true });

  test.each(['', '--pack'])(
    'examples/cohort gathers in spite of a failure, and catches up %s',
    async (flag) => {
      const folder = example('cohort');
      const cohortOf = (samples) => [
        'sample,gc',
        ...samples.map((sample) => `${sample},${gcOf(folder.lines(`reads/${sample}.fastq`))}`),
      ];
      const first = await submit(folder, 'cohort.sbatch', flag);
      expectCode(first, 1);
      expect(folder.lines('cohort.csv')).toEqual(cohortOf(['S1', 'S2', 'S3', 'S4', 'S6']));
      expect(first.out).toMatch(/^trim-S5 +treated +failed +error: .* ends in the middle of a read$/m);
      expect(first.out).toMatch(
        new RegExp(`^gc-S1 +control +succeeded +${gcOf(folder.lines('reads/S1.fastq'))}$`, 'm'),
      );

      folder.write('reads/S5.fastq', `${folder.lines('reads/S5.fastq').slice(0, 8).join('\n')}\n`);
      const second = await submit(folder, 'cohort.sbatch', flag, 'rm work/S2/gc.txt');
      expectCode(second);
      expect(folder.lines('cohort.csv')).toEqual(cohortOf(['S1', 'S2', 'S3', 'S4', 'S5', 'S6']));
      const rows = await reportOf(folder);
      expect(rows.filter(({ job }) => job === second.job).map(({ name }) => name)).toEqual([
        'trim-S5',
        'gc-S2',
        'gc-S5',
        'gather',
      ]);
      expect(rows.at(-1).samples).toBe('6');
      expect(second.out).toMatch(new RegExp(`^${first.job} +9 .* 5 of trim and 4 of gc$`, 'm'));
    },
  );

  test("the advice rests on sacct's figures", async () => {
    const ran = await cluster().sbatch(
      '-N1 -n4 --mem=4G --acctg-freq=1',
      `costep run -J sim -c4 --mem=3G node -e 'const kept = Buffer.alloc(2e8, 1); setTimeout(() => kept[0]++, 4000)' --and true
       costep report`,
    );
    expect(ran.out, ran.err).toMatch(
      /^sim asked for 4 CPUs and 3G, and used 0.\d and at most 2\d\dM: try -c1 --mem=[23]\d0M$/m,
    );
  });

  describe.runIf(process.env.COSTEP_TEST_LAMMPS)('with the real LAMMPS', () => {
    test('examples/lammps gives the energies that lmp gives by hand', async () => {
      const folder = example('lammps');
      // The PMIx of conda-forge would warn that it has no munge plugin. The nodes have fewer cores than they claim, so ranks must not spin.
      const activate = `export PATH=$PATH:${prefixOf('lammps')}/bin OMP_NUM_THREADS=1 PMIX_MCA_psec=^munge OMPI_MCA_mpi_yield_when_idle=1`;
      const ran = await submit(folder, 'study.sbatch', '', activate);
      expectCode(ran);
      expect(ran.out, ran.err).toMatch(/^STEP .*\ncold .*\ncool .*\nwarm .*\nhot .*\n/);
      expect(folder.read('runs/hot/log')).toMatch(/ on 2 procs for 1000 steps with 500 atoms/);
      expect(folder.read('study.html')).toContain('data-column="pressure"');

      const byHand = await cluster().login(
        `${activate}; sed 's/{cells}/4/g; s/{temperature}/0.8/g' in.lammps | lmp -log none | sed -n 's/^Final energy: //p'`,
        folder,
      );
      expect(Number(byHand.out)).toBeLessThan(0);
      expectCode(await submit(folder, 'study.sbatch', '', activate));
      const rows = await reportOf(folder);
      expect(rows[1]).toMatchObject({ name: 'cool', energy: byHand.out.trim() });
      expect(rows.map(({ attempts }) => attempts)).toEqual(['1', '1', '1', '1']);
    });
  });
});

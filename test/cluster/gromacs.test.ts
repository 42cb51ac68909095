import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { CONDA } from '../rig/conda.ts';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

/** Debian's packages, unpacked where a cluster sees them. */
const ROOT = join(CONDA, 'debian-gromacs');
const UNPACK = `[ -e "$0" ] || { rm -rf "$0.new"; mkdir -p "$0.new" &&
  mmdebstrap --variant=extract --include=gromacs trixie "$0.new" $COSTEP_TEST_MIRROR && mv "$0.new" "$0"; }`;
const GMX = `#!/bin/bash
lib=$(echo ${ROOT}/usr/lib/*-linux-gnu)
GMXLIB=${ROOT}/usr/share/gromacs/top exec $lib/ld-linux*.so.? --library-path $lib:$lib/blas:$lib/lapack ${ROOT}/usr/bin/gmx "$@"`;

/**
 * What the example does, with no costep and in a fresh folder. It pauses at the same steps, since now and then a restart
 * changes the last bit even under -reprod, and that grows.
 */
const BY_HAND = `by_hand() (
  mkdir $1; cd $1; cp ../water.top topol.top; sed "s/{T}/$2/" ../md.mdp >md.mdp
  { gmx solvate -cs spc216.gro -box 1.86206 -p topol.top -o water.gro && gmx grompp -f md.mdp -c water.gro -o md.tpr &&
    at=0 && for stop in $(sed -n 's/^Writing checkpoint, step \\([0-9]*\\).*/\\1/p' ../runs/$2/md.log | sed '$d'); do
      gmx mdrun -deffnm md -cpi md.cpt -nt 1 -reprod -nsteps $((stop - at)); at=$stop
    done && gmx mdrun -deffnm md -cpi md.cpt -nt 1 -reprod && echo Potential | gmx energy -f md.edr; } &>log && tail -1 energy.xvg | awk '{print $2}'
)`;
/** A job of one minute works for half of it. This takes three or more, even if the sample ran a third too slowly. */
const WORK_SECONDS = 110;
const SAMPLE_STEPS = 5000;

describe.runIf(process.env.COSTEP_TEST_GROMACS)('the real GROMACS', () => {
  onCluster({ release: '24.11' }, (cluster) => {
    beforeAll(() => execa('sh', ['-c', UNPACK, ROOT]), 600_000);

    test("examples/gromacs is edited, passes two time limits, and ends with a fresh run's numbers", async () => {
      const folder = cluster().folder({ 'bin/gmx': GMX });
      cpSync('examples/gromacs', folder.path, { recursive: true });
      const login = (script, user?) =>
        cluster().login(`PATH=$PWD/bin:$PATH; ${BY_HAND}\n${script}`, folder, user);
      const setSteps = (steps) => `sed -i 's/^nsteps.*/nsteps = ${steps}/' md.mdp`;
      const submit = (flags) => `costep submit ${flags} -N1 -n2 --mem=1G -t 1 -o log -- -f ensemble.yaml`;

      const first = await login(`${setSteps(SAMPLE_STEPS)}; ${submit('--wait')}`);
      expect(first.code, first.err + folder.read('log')).toBe(0);
      const [, cpuSeconds] = /Time: +(\S+)/.exec(folder.read('runs/280/md.log')) ?? [];
      const steps = SAMPLE_STEPS * Math.ceil(WORK_SECONDS / Number(cpuSeconds));

      expectCode(
        await login(`${setSteps(steps)}; sed -i 's/^tau-t.*/tau-t = 0.2/' md.mdp; ${submit('')} >array`),
      );
      // Slurm holds a requeued job back for two minutes. Root can end that.
      const release = `for _ in {1..60}; do
        [[ $(squeue -h -t all -o %T -j $(<array)) =~ ^(COMPLETED|FAILED|TIMEOUT)$ ]] && exit 0
        sleep 2; scontrol update JobId=$(<array) StartTime=now &>/dev/null; done; exit 1`;
      for (let turn = 0; turn < 8 && (await login(release, 'root')).code !== 0; turn++);
      expect(folder.read('log')).toContain('requeue 2 of at most 20');
      expect((await login('costep status')).out, folder.read('log')).toContain('7 of 7 steps done');

      expectCode(
        await login(
          'for T in 280 320; do { by_hand fresh-$T $T >fresh.$T; touch fresh.$T.done; } &>/dev/null & done',
        ),
      );
      for (let turn = 0; turn < 8 && !['280', '320'].every((T) => folder.has(`fresh.${T}.done`)); turn++)
        await login('await test -e fresh.280.done -a -e fresh.320.done');
      const report = await login('costep report --csv');
      for (const T of ['280', '320']) {
        const framesIn = (file) =>
          folder.lines(file).filter((line) => !/^[#@]/.test(line) && line.includes('.000000 '));
        const stops = folder
          .read(`runs/${T}/md.log`)
          .match(/^.*(checkpoint|signal).*/gm)
          ?.join('\n');
        expect(framesIn(`runs/${T}/potential.xvg`), `${stops}\n${folder.read('log')}`).toEqual(
          framesIn(`fresh-${T}/energy.xvg`),
        );
        expect(Number(folder.read(`fresh.${T}`))).toBeLessThan(0);
        expect(report.out).toMatch(new RegExp(`^energy-${T},.*${folder.read(`fresh.${T}`).trim()}`, 'm'));
      }
      expect((await login(submit(''))).err).toContain('nothing is left to do');
    }, 1_800_000);
  });
});

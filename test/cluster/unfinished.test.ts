import { expect, test } from 'vitest';
import { RELEASES } from '../rig/images.ts';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

/** Tidies up on any signal and exits 0. It has no child, which Slurm might signal first. */
const RANK = `#!/bin/bash
echo >>ran.log; [[ -e mended ]] && exit
[[ $1 ]] && srun --overlap -n1 false
exec 8<> <(:); trap 'exit 0' TERM HUP
echo "$SLURM_JOB_ID.$SLURM_STEP_ID" >up; read -rt 100 -u 8`;

for (const release of RELEASES)
  onCluster({ release, accounting: false }, (cluster) => {
    const job = (script) => cluster().sbatch('-n1', script, cluster().folder({ rank: RANK }));

    test.each(['', '--no-witness -o log'])(
      'a step that scancel ends is not done, though its ranks exit 0: %s',
      async (flags) => {
        const ran = await job(`costep run ${flags} ./rank & await test -s up; scancel -s TERM $(<up)
          wait $!; echo $?; touch mended; costep run --resume ${flags} ./rank; echo $?`);
        expect(ran.out).toBe('143\n0\n');
        expect(ran.err).toContain('Slurm cancelled it');
        expect(ran.folder.read('ran.log')).toBe('\n\n');
      },
    );

    test("a step that costep stops is not done, whatever the rank's own srun said before", async () => {
      const ran = await job(`costep run ./rank nested & await test -s up; kill -HUP $!
        wait $!; echo $?; touch mended; costep run --resume ./rank nested; echo $?`);
      expect(ran.out).toBe('129\n0\n');
      expect(ran.folder.read('ran.log')).toBe('\n\n');
    });

    test("a rank's text is never taken for Slurm's word", async () => {
      const lines = [
        'srun: error: Node failure on n9',
        'srun: error: n9: task 0: Exited with exit code 7',
        'slurmstepd: error: *** STEP 1.999 ON n9 CANCELLED AT 2026-01-01T00:00:00 ***',
      ];
      const ran = await cluster().sbatch(
        HEADER,
        `costep run --max-parallel 1 -J liar -n12 sh -c 'cat lies >&2' --and -n12 true`,
        cluster().folder({ lies: `${lines.join('\n')}\n` }),
      );
      expectCode(ran);
      for (const line of lines) expect(ran.err).toContain(`[liar] ${line}`);
    });

    if (release !== '24.11') return;

    test('a short output on a full disk is exit 74, and the step runs again', async () => {
      const folder = cluster().folder();
      const step = `--resume -o small/log sh -c 'echo >>ran.log; echo result'`;
      const ran = await cluster().login(
        `mkdir small; mount -t tmpfs -o size=64k small small; cat /dev/zero >small/fill
         salloc -Q -n1 bash -c "costep run ${step}; echo \\$?; costep run echo more >small/out; echo \\$?
           costep run --local -o small/own.%t sh -c 'echo result; true'; echo \\$?
           rm small/fill; costep run ${step}; echo \\$?"; cat small/log; umount small`,
        folder,
        'root',
      );
      expect(ran.out).toBe('74\n74\n74\n0\nresult\n');
      expect(ran.err).toContain('small/log: no space left on device');
      expect(ran.err).toContain('small/own.0: no space left on device');
      expect(ran.err).toContain('standard output: no space left on device');
    });

    test('a progress bar is output, so it is shown and is no stall', async () => {
      const bar = `for i in {1..50}; do printf '\\r%s' $i >&2; read -t 0.1 <> <(:); done
        for i in {1..30}; do printf '\\rbar %2d %60s' $i '' >&2; done; await grep -a 'a. bar' job.err`;
      const ran = await cluster().sbatch(
        HEADER,
        'costep run --stall 2s --on-stall kill -J a bash bar.sh --and true',
        cluster().folder({ 'bar.sh': bar }),
      );
      expectCode(ran);
      expect(ran.err).toContain('[a] bar 30');
    });

    test('with -u even a short progress bar is shown at once', async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `costep run -u -J a bash -c 'printf "\\r7%%" >&2; await grep -a "a. 7%" job.err && meet 2' --and meet 2`,
      );
      expectCode(ran);
      expect(ran.err).toContain('The plan held');
    });
  });

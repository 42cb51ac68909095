import { expect, test } from 'vitest';
import { RELEASES } from '../rig/images.ts';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

const SHIM = 'eval "$(costep shim)"';
const NO_STEPS = `await bash -c '! squeue -hs -o %i | grep "\\.[0-9]"'`;

for (const release of RELEASES) {
  onCluster({ release, confine: release !== '22.05' }, (cluster) => {
    const job = (script, header = HEADER) => cluster().sbatch(header, `${SHIM}\n${script}`);

    test.each([
      ['-n6 --gpus-per-task=1', 2],
      ['-n6', 2],
      ['-n1', 12],
    ])('srun %s, %d times in the background, overlaps', async (flags, lines) => {
      const ran = await job(`for i in {1..${lines}}; do MEET_STAY=2 srun ${flags} meet 12 & done; wait
        costep verify --expect overlap`);
      expectCode(ran);
      const ranks = ranksOf(ran);
      expect(ranks.map(({ met }) => met)).toEqual(Array(12).fill(true));
      expect(new Set(ranks.flatMap(({ host, gpus }) => gpus.map((gpu) => `${host} ${gpu}`))).size).toBe(12);
      expect(ran.out).toContain('no GPU was held twice');
      expect(ran.err.match(/where srun alone/g)).toHaveLength(1);
    });

    test('a line takes what the others leave, however uneven', async () => {
      const ran = await job(`srun -N1 -n3 -w n8 meet 12 & await has-lines 3 ranks.log.came
        srun -n9 meet 12 && wait $!; costep verify`);
      expectCode(ran);
      expect(ranksOf(ran).filter(({ met }) => met)).toHaveLength(12);
      expect(ran.out).toContain('no GPU was held twice');
    });

    if (release === '24.11') onOneRelease(cluster, job);
  });
}

function onOneRelease(cluster, job) {
  test('other programs and shells reach the shim, and a second eval changes nothing', async () => {
    const ran = await job(`before=$PATH; ${SHIM}; [[ $PATH == "$before" ]] || exit 9
      line='srun -N1 -n1 true'; printf 'all:\\n\\t%s\\n' "$line" >Makefile
      echo | xargs $line; make -s; timeout 60 $line; sh -c "$line"; parallel -N0 $line ::: 1
      python3 -c 'import subprocess, sys; subprocess.run(sys.argv[1:], check=True)' $line
      PATH=\${PATH#*:}
      sh -c '${SHIM}; '"$line"
      tcsh -fc 'eval "\`costep shim --csh\`"; '"$line"
      grep -c '"type":"begun"' .costep/*/srun/journal.jsonl`);
    expect(ran.out, ran.err).toBe('8\n');
  });

  test("costep's own steps and the user's mpirun get the real srun, and a new job gets one that works", async () => {
    const ran = await job(
      `costep run -n1 echo run; mpirun.openmpi -n 2 --map-by node hostname | sort; ls .costep/*/srun 2>/dev/null
       sbatch -Q -n1 -o inner.out --wrap 'srun echo inner'; await has-lines 1 inner.out; cat inner.out`,
      '-N2 --ntasks-per-node=1',
    );
    expect(ran.out, ran.err).toBe('run\nn8\nn9\ninner\n');
  });

  test('outside a job the line is srun itself', async () => {
    const ran = await cluster().login(
      `${SHIM}; srun -Q -n2 echo hi; srun -Q false 2>/dev/null; echo $?; ls -A`,
    );
    expect([ran.out, ran.err]).toEqual(['hi\nhi\n1\n', '']);
  });

  test('a wait is explained, for a placed line and for one that is handed over', async () => {
    const ran = await job(`srun -J all tidy & await has-lines 12 up.log
      COSTEP_MAX_WAIT=1s srun -n1 true 2>placed; echo $?
      COSTEP_MAX_WAIT=1s srun -r1 -N1 -n1 true 2>handed; echo $?
      srun -N1 -n1 echo later 2>later & await grep waits later; kill %1; wait`);
    expect(ran.out).toBe('124\n124\nlater\n');
    expect(ran.folder.read('placed')).toMatch(
      /true waits for room beside all.*all takes whole nodes.*-n, -c/s,
    );
    expect(ran.folder.read('handed')).toMatch(
      /waits in Slurm.*because of --relative.*\(all\) holds 12 CPUs/s,
    );
  });

  test('a line waits for a step that costep did not start, and names it', async () => {
    const ran = await job(`/usr/bin/srun -J plain tidy 2>/dev/null & await has-lines 12 up.log
      srun -N1 -n1 -l echo later 2>said & await grep plain said; kill %1; wait`);
    expect(ran.out).toBe('0: later\n');
    expect(ran.folder.read('said')).not.toContain('srun:');
  });

  test('signals reach the ranks, and a killed costep leaves no step', async () => {
    const ran = await job(`srun -N1 -n2 -o out tidy & await has-lines 2 up.log
      kill -USR1 $!; await has-lines 2 signals.log; kill $!; wait $!; echo $?
      srun -N1 -n1 tidy & await has-lines 3 up.log; kill -KILL $!; ${NO_STEPS}`);
    expectCode(ran);
    expect(ran.out).toBe('143\n');
    expect(ran.folder.lines('signals.log').slice(0, 4)).toEqual(['USR1', 'USR1', 'TERM', 'TERM']);
  });

  test("a fault in costep's settings or files does not fail the line", async () => {
    const ran =
      await job(`COSTEP_STALL=soon srun -N1 -n1 echo a; COSTEP_RUN_DIR=/dev/null/x srun -N1 -n1 echo b
      COSTEP_STATE_DIR=/dev/null/x srun -N1 -n1 echo c; COSTEP_NTASKS=5 COSTEP_RETRIES=3 srun -N1 -n1 sh -c 'echo d; false'`);
    expect([ran.code, ran.out]).toEqual([1, 'a\nb\nc\nd\n']);
    expect(ran.err.match(/goes to plain srun/g)).toHaveLength(2);
  });

  test('--pty gives a terminal, and bytes that are not UTF-8 arrive unchanged', async () => {
    const ran = await job(`script -qec 'srun -N1 -n1 --pty tty' /dev/null | grep -c /dev/pts
      X=$'\\xfe' srun -N1 -n1 sh -c 'printf %s "$X$0"' $'\\xff' | od -An -tx1`);
    expect(ran.out, ran.err).toBe('1\n fe ff\n');
  });
}

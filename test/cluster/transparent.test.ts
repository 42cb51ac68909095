import { expect, test } from 'vitest';
import { RELEASES } from '../rig/images.ts';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, onCluster, referenceCase } from '../rig/slurm.ts';

for (const release of RELEASES) {
  onCluster({ release }, (cluster) => {
    const job = (script, files) => cluster().sbatch(HEADER, script, cluster().folder(files));

    test('a lone step passes arguments, input and binary output unchanged, and says nothing', async () => {
      const ran = await job(`head -c 300000 /dev/urandom >in
        costep run -n1 cat <in >out && cmp in out
        costep run -n1 sh -c 'cat >&2' <in 2>err && cmp in err
        costep run -n1 printf '<%s>' 1.10 007 : '' 'a b' '$HOME' -n -- --help`);
      expectCode(ran);
      expect([ran.out, ran.err]).toEqual(['<1.10><007><:><><a b><$HOME><-n><--><--help>', '']);
    });

    test("a lone step takes the job's task count and a task's GPU", async () => {
      const ran = await job('costep run meet 12');
      expectReference(ranksOf(ran));
    });

    test('the exit code is that of the rank that really failed', async () => {
      const ran = await job(`costep run -n6 bash -c '[[ $COSTEP_RANK == 4 ]] && exit 3; sleep 60'; echo $?
        costep run -n2 bash -c '[[ $COSTEP_RANK == 1 ]] && kill -SEGV $$; sleep 60'; echo $?
        costep run -n2 -K0 bash -c '[[ $COSTEP_RANK == 1 ]] && exit 5; sleep 1; echo survived'; echo $?`);
      expect(ran.out).toBe('3\n139\nsurvived\n5\n');
      expect(ran.err).toContain('rank 4 on n9 exited with code 3');
    });

    test("-o and -e take srun's patterns, and hold nothing of costep's", async () => {
      const ran =
        await job(`costep run -n5 -J sim -o 'logs/%x.%t.out' -e '%x-%j.err' sh -c 'echo out $COSTEP_RANK; echo err >&2'
        costep run -n5 -o 'all-%N' hostname; costep run -n2 -l echo hi | sort`);
      expectCode(ran);
      expect(ran.folder.read('logs/sim.4.out')).toBe('out 4\n');
      expect(ran.folder.read(`sim-${ran.job}.err`)).toBe('err\n'.repeat(5));
      expect(ran.folder.read('all-n8')).toBe('n8\n'.repeat(4));
      expect([ran.out, ran.err]).toEqual(['0: hi\n1: hi\n', '']);
    });

    test("ranks get the user's environment, and nothing that breaks an srun of their own", async () => {
      const ran = await job(`module() { echo module ran; }; export -f module; export X=old
        costep run -n1 --export=ALL,X=new --env 'Y=a,b c' bash -c 'module; echo "$X|$Y|$SLURM_JOB_NAME|\${SLURM_HOSTFILE-unset}|$SLURM_NTASKS_PER_NODE"'
        costep run -n1 --export=NONE bash -c 'echo "\${X-unset}"'
        costep run -n1 --gres=none bash -c 'echo "[$CUDA_VISIBLE_DEVICES]"'
        names() { "$@" -n1 env | cut -d= -f1 | sort; }; diff <(names costep run) <(names costep run --no-witness)`);
      expectCode(ran);
      expect(ran.out).toBe('module ran\nnew|a,b c|job.sh|unset|1\nunset\n[]\n');
    });

    test('the command lines of a plan work when pasted', async () => {
      const ran = await job(
        `costep plan -v ${referenceCase()} | grep ' srun ' | sed 's/$/ \\&/' >pasted; source ./pasted; wait`,
      );
      expectReference(ranksOf(ran), LAYOUTS.block);
    });

    test('-N, -w, -x, plane and a hostfile of the user place ranks as asked', async () => {
      const ran =
        await job(`where() { costep run "$@" sh -c 'echo $COSTEP_RANK $(hostname)' | sort -n | cut -d' ' -f2 | xargs; }
        where -N3 -n4; where -n2 -w n10,n9; where -n5 -x n8; where -n6 -m plane=2; where --ntasks-per-node=1
        printf 'n10\\r\\nn8\\r\\nn10\\r\\n' >own; SLURM_HOSTFILE=own where -m arbitrary`);
      expect(ran.out.trim().split('\n')).toEqual([
        'n8 n8 n9 n10',
        'n9 n10',
        'n9 n9 n9 n9 n10',
        'n8 n8 n9 n9 n10 n10',
        'n8 n9 n10',
        'n10 n8 n10',
      ]);
    });

    test.each(['TERM', 'INT', 'HUP'])('SIG%s reaches the ranks and leaves no step behind', async (signal) => {
      const ran = await job(`set -m; costep run -n3 tidy --and -n3 -w n10 tidy & await has-lines 6 up.log
        kill -USR1 $!; await has-lines 6 signals.log
        kill -${signal} $!; wait $!; echo $?; await bash -c '! squeue -hs -o %i | grep "\\.[0-9]"'`);
      expectCode(ran);
      expect(ran.out).toBe(`${{ TERM: 143, INT: 130, HUP: 129 }[signal]}\n`);
      expect(ran.folder.lines('signals.log')).toEqual([...Array(6).fill('USR1'), ...Array(6).fill(signal)]);
    });

    test('a step that ignores the signal is killed after the grace, and -t stops one', async () => {
      const ran = await job(
        `costep run -n2 -t 1s --grace 1s bash -c 'trap "" TERM; sleep 100'; echo $?; await bash -c '! squeue -hs -o %i | grep "\\.[0-9]"'`,
      );
      expectCode(ran);
      expect(ran.out).toBe('124\n');
    });

    test('a closed pipe ends the run quietly', async () => {
      const ran = await job(
        'costep run -n2 yes | head -1; echo ${PIPESTATUS[0]}; await bash -c \'! squeue -hs -o %i | grep "\\.[0-9]"\'',
      );
      expect([ran.out, ran.err]).toEqual(['y\n141\n', '']);
    });

    test('what can never run is refused with nothing started', async () => {
      const ran =
        await job(`costep run -n13 hostname; echo $?; costep run -n1 ./missing --and hostname; echo $?
        costep run --together -n8 hostname --and -n8 hostname; echo $?; costep run --het-group=1 hostname; echo $?
        srun -n1 -N1 printenv SLURM_STEP_ID 2>/dev/null`);
      expect(ran.out).toBe('125\n127\n125\n125\n0\n');
      expect(ran.err).toContain('it needs 13 ranks with 1 CPU and 1 GPU each, and there is room for 12');
    });
  });
}

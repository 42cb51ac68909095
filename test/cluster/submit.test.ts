import { test } from 'vitest';
import { onCluster } from '../rig/slurm.ts';

const CONF = [
  'PreemptType=preempt/partition_prio',
  'PreemptMode=REQUEUE',
  'PartitionName=graceful Nodes=n8 GraceTime=60',
  'PartitionName=urgent Nodes=n8 PriorityTier=9',
];
/** Slurm holds a requeued job back for two minutes. `restart` ends that, as root. */
const HELPERS = `states() { squeue -h -r -t all -j $(<array) -o %T | sort | xargs; }
  are() { [[ $(states) == "$*" ]]; }
  over() { [[ ! $(squeue -h -j $(<array)) ]]; }
  released() { ! are PENDING || { sleep 1; scontrol update JobId=$(<array) StartTime=now "$@"; false; }; }
  export -f states are over released
  restart() { await are PENDING && await released "$@"; }
  submit() { costep submit --mem=1G -t 10 -o log "$@" >array; }`;

onCluster({ release: '24.11', conf: CONF }, (cluster) => {
  const login = loginOn(cluster);

  test.concurrent('jobs share a sweep, are steered from the login node, and the end dismisses the pending ones', async ({
    expect,
  }) => {
    const ran = await login(
      `submit -a 1-4%2 -x n8 -n1 -- --each x=a,b,c,d,e -o '%x.out' saver {x}; await has-lines 2 started
       await bash -c 'costep status | grep "2 running"'; costep status >status; (cd /; costep status $(<$OLDPWD/array) --json) >json
       first=saver-$(head -1 started); last=saver-$(printf '%s\\n' a b c d e | grep -vxf started | tail -1)
       costep logs 'saver-*' | grep -c starts; costep cancel $last $first | cut -d: -f1; touch go; await over; states
       costep status | head -1 | cut -d: -f2`,
    );
    expect(ran.out, ran.err + ran.folder.read('log')).toBe(
      '2\nCancelled\nCOMPLETED COMPLETED COMPLETED COMPLETED\n 3 of 5 steps done, 2 skipped.\n',
    );
    expect(ran.folder.read('log')).toContain('2 pending jobs of array');
    expect(new Set(ran.folder.lines('started')).size).toBe(4);
    expect([ran.folder.lines('started').length, ran.folder.lines('finished').length]).toEqual([4, 3]);
    expect(ran.folder.read('status')).toMatch(
      /0 of 5 steps done, 2 running, 3 left.*saver +\[>+\.+\] +0\/5.*_1 +running.*_2 +running.*2 jobs are pending/s,
    );
    expect(ran.folder.json('json')).toMatchObject({
      running: { length: 2 },
      waiting: { length: 3 },
      campaign: { total: 5, jobs: [{ running: 1 }, { running: 1 }], pending: { length: 2 } },
    });
  });

  test.concurrent('a job that leaves idle is completed and not requeued, and a failure with 75 is a failure', async ({
    expect,
  }) => {
    const ran = await login(
      `submit --jobs 2 -x n8 -n1 -- --max-idle 2s -f steps.yaml; await are COMPLETED RUNNING; touch go; await over; states`,
      { 'steps.yaml': 'steps: [{ name: a, command: saver a }, { name: b, after: a, command: exit 75 }]' },
    );
    expect(ran.out, ran.folder.read('log')).toBe('COMPLETED FAILED\n');
    expect(ran.folder.read('log')).not.toContain('requeueing');
  });

  test.concurrent('a step that --needs-time holds back is work for the next start', async ({ expect }) => {
    const ran = await login(
      `submit -x n8 -n1 -t 1 -- -f steps.yaml; await grep requeueing log; restart TimeLimit=10; await over; states; cat b`,
      {
        'steps.yaml': `steps:
          - { name: a, command: sleep 3 }
          - { name: b, after: a, needs-time: 58s, command: echo $SLURM_RESTART_COUNT >b }`,
      },
      'root',
    );
    expect(ran.out, ran.folder.read('log')).toBe('COMPLETED\n1\n');
  });

  test.concurrent('a job behind a finished campaign runs, and one behind a failed campaign does not', async ({
    expect,
  }) => {
    const ran = await login(
      `behind() { sbatch -Q -d afterok:$(<array) --kill-on-invalid-dep=yes --mem=100 -o /dev/null --wrap "touch $1"; }
       submit --wait -a 1-2%1 -x n8 -- --each i=1,2 sh -c 'exit 3'; echo $?; states; behind failed
       submit --wait -a 1-3%1 -x n8 -- --each i=1,2 true; echo $?; behind finished; await test -e finished; ls f*ed`,
    );
    expect(ran.out, ran.err + ran.folder.read('log')).toBe('3\nCANCELLED FAILED\n0\nfinished\n');
  });

  test.concurrent("the job's open mode and a site's SBATCH_EXPORT do not reach the steps", async ({
    expect,
  }) => {
    const ran = await login(
      `for k in 1 10; do PATH=$PWD/bin:$PATH SBATCH_EXPORT=NONE submit -W -x n8 -n2 -- --each i=a,b -o {i}.out show $k; done; cat a.out b.out`,
      { 'bin/show': '#!/bin/bash\necho $1$SLURM_OPEN_MODE' },
    );
    expect(ran.out, ran.err + ran.folder.read('log')).toBe('10\n10\n');
  });

  test.concurrent('a variable that --export keeps from the jobs is no input', async ({ expect }) => {
    const ran = await login(
      `A=1 B=2 submit -W -x n8 --export=B,C=3 -- --each i=1,2 -o {i}.out sh -c 'echo {i} $A $B $C'; echo $?; cat 1.out`,
    );
    expect(ran.out, ran.err + ran.folder.read('log')).toBe('0\n1 2 3\n');
  });

  test.concurrent('--wait does not exit 0 where a step is left to larger jobs', async ({ expect }) => {
    const ran = await login(`submit -W -x n8 -n1 -- --max-idle 1s --each n=1,2 -n {n} true; echo $?; states`);
    expect(ran.out, ran.err + ran.folder.read('log')).toBe('75\nFAILED\n');
  });

  test.concurrent('trainers that save on a signal to the job or to its script, and exit 0, are unfinished', async ({
    expect,
  }) => {
    const ran = await login(
      `send() { submit --no-requeue --signal=USR1@110 -x n8 -n2 -- --each x=a,b saver {x}; await has-lines $1 started; scancel -s USR1 $2 $(<array); await over; }
       send 2; states; send 4 --batch; touch go; submit -W -x n8 -n2 -- --each x=a,b saver {x}; sort saved finished | xargs`,
    );
    expect(ran.out, ran.err + ran.folder.read('log')).toBe('FAILED\na a a b b b\n');
  });

  comesBackAfterGrace(login);

  test
    .runIf(process.env.COSTEP_TEST_LONG)
    .concurrent('an array of one-minute jobs carries a campaign to its end', async ({ expect }) => {
      const ran = await login(
        `submit --jobs 2 -x n8 -n1 -t 1 -- -f steps.yaml
       until over; do sleep 2; scontrol update JobId=$(<array) StartTime=now &>/dev/null; done; cat total; costep status | head -1 | cut -d: -f2`,
        {
          'steps.yaml': `steps:
          - { name: sim, each: { i: 1..18 }, command: 'sleep 4; echo {i} >>ended' }
          - { name: sum, after: sim, command: sort -u ended | wc -l >total }`,
        },
        'root',
      );
      expect(ran.out, ran.folder.read('log')).toBe('18\n 19 of 19 steps done.\n');
      expect(ran.folder.read('log')).toContain('requeue 1 of at most 20');
    });

  test.concurrent("sbatch's refusals come with their repair, and the printed script can be sent by hand", async ({
    expect,
  }) => {
    const ran = await login(
      `for options in '--jobs 5000' '-p none' -n999 --jbos=2; do submit $options -- --each i=1,2 true; echo $?; done
       costep submit --dry-run -H -J 'a "b" #c\\' -- true >job.sh; squeue -h -o %j -j $(sbatch --parsable job.sh | tee array); scancel $(<array)
       ls .costep/submitted`,
    );
    expect(ran.out, ran.err).toBe('125\n125\n125\n125\na "b" #c\\\n');
    expect(ran.err).toMatch(
      /Invalid job array.*Lower --jobs.*partition.*sinfo -s.*size of each job.*unrecognized option.*go after it/s,
    );
  });
});

onCluster({ release: '22.05', accounting: false, conf: CONF }, (cluster) =>
  comesBackAfterGrace(loginOn(cluster)),
);

function loginOn(cluster) {
  return (script, files?, user?) => cluster().login(`${HELPERS}\n${script}`, cluster().folder(files), user);
}

/** From 24.05 Slurm requeues such a job, and before that costep must. */
function comesBackAfterGrace(login) {
  test.concurrent('a job whose steps save their work within the GraceTime comes back once', async ({
    expect,
  }) => {
    const ran = await login(
      `submit -p graceful -n2 -- --max-requeues 0 --each x=a,b saver {x}; await has-lines 2 started
       srun -p urgent -n1 --mem=0 --exclusive true; touch go; restart; await over; states; sort saved finished | xargs`,
      {},
      'root',
    );
    expect(ran.out, ran.folder.read('log')).toBe('COMPLETED\na a b b\n');
  });
}

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { PROJECT } from '../rig/project.ts';
import { onCluster } from '../rig/slurm.ts';

const PREEMPTION = [
  'PreemptType=preempt/partition_prio',
  'PreemptMode=REQUEUE',
  'PartitionName=urgent Nodes=n8 PriorityTier=9',
];
/** Slurm holds a requeued job back for two minutes. `restart` ends that, as root, until the job has left the queue. */
const HELPERS = `is() { [[ $(squeue -h -t all -j $(<job) -o %T) == $1 ]]; }
  over() { [[ ! $(squeue -h -j $(<job)) ]]; }
  released() { ! is PENDING || { sleep 1; scontrol update JobId=$(<job) StartTime=now "$@"; false; }; }
  export -f is over released
  restart() { await is PENDING && await released "$@"; }
  restarts() { scontrol show job $(<job) | grep -o 'Restarts=[0-9]*'; }
  submit() { printf '#!/bin/bash\\n%s\\n' "\${@: -1}" | sbatch --parsable -x n8 -n1 --mem=1G -t 10 --open-mode=append -o log "\${@:1:$#-1}" >job; }`;

onCluster({ release: '24.11', conf: PREEMPTION }, (cluster) => {
  const login = (script, folder?, user?) => cluster().login(`${HELPERS}\n${script}`, folder, user);

  test.concurrent('the example carries a campaign through two requeues and a pre-emption', async ({
    expect,
  }) => {
    const folder = cluster().folder({
      'long-campaign.sbatch': readFileSync(join(PROJECT, 'examples/long-campaign.sbatch'), 'utf8'),
      simulate: '#!/bin/bash\nexec saver $1 85',
    });
    const step = async (script, user?) => {
      const ran = await login(`set -e; ${script}`, folder, user);
      expect(ran.code, ran.err + folder.read('log')).toBe(0);
      return ran.out;
    };
    // Slurm itself sends the first USR1, once the limit has been brought near.
    await step(`touch go-1 go-2; sbatch --parsable -w n8 -o log long-campaign.sbatch >job
      await has-lines 6 started; scontrol update JobId=$(<job) TimeLimit=1; await has-lines 4 saved`);
    await step('touch go-3; restart TimeLimit=10', 'root');
    const live = await step(`await has-lines 11 started
      await bash -c '(($(costep report --csv | grep -c ,running,) == 4))'; costep report --csv | cut -d, -f3 | xargs
      scancel --batch --signal=USR1 $(<job)`);
    expect(live).toBe('state succeeded succeeded succeeded running running running running waiting\n');
    await step('restart; await has-lines 15 started', 'root');
    await step('srun -p urgent -n1 --mem=0 --exclusive true; touch go');
    await step('restart; await is COMPLETED', 'root');
    const end = await step('restarts; costep report --json');

    expect(folder.lines('finished').sort()).toEqual(['1', '2', '3', '4', '5', '6', '7', '8']);
    expect(folder.read('log').match(/requeueing.*/g)).toEqual([
      expect.stringMatching(/for 6 unfinished steps \(requeue 1 of at most 20\)/),
      expect.stringMatching(/for 5 unfinished steps \(requeue 2 of at most 20\)/),
    ]);
    expect(end).toMatch(/^Restarts=3\n/);
    const { steps } = JSON.parse(end.replace(/.*\n/, ''));
    expect(steps.map(({ seed, state, attempts }) => `${seed} ${state} ${attempts}`)).toEqual(
      [1, 1, 2, 4, 4, 4, 3, 1].map((attempts, index) => `${index + 1} succeeded ${attempts}`),
    );
    expect(folder.lines('logs/simulate-4.out').filter((line) => line === '4 starts')).toHaveLength(4);
    expect(folder.read('campaign.html')).toContain('8 steps: 8 succeeded.');
  });

  test.concurrent('with no signal from Slurm, costep stops in time by itself', async ({ expect }) => {
    const ran = await login(
      `touch go-a; submit -t 1 'costep run --requeue --each x=a,b saver {x}'
      await has-lines 1 saved; touch go; restart; await is COMPLETED; restarts`,
      undefined,
      'root',
    );
    expect(ran.out, ran.folder.read('log')).toBe('Restarts=1\n');
    expect(ran.folder.read('log')).toContain("the job's time limit is near; stopping 1 step");
    expect(ran.folder.lines('finished')).toEqual(['a', 'b']);
  });

  test.concurrent('a cancelled job stays cancelled', async ({ expect }) => {
    const ran = await login(`touch go-a; submit 'exec costep run --requeue --each x=a,b saver {x}'
      await has-lines 2 started; scancel $(<job); await is CANCELLED; restarts`);
    expect(ran.out).toBe('Restarts=0\n');
    expect(ran.folder.read('log')).toMatch(/is not requeued: it was cancelled/);
  });

  test.concurrent('a run that makes no progress is not requeued', async ({ expect }) => {
    const ran = await login(`submit 'exec costep run --requeue bash -c "touch up; exec sleep 100"'
      await test -e up; scancel --batch --signal=TERM $(<job); await is FAILED; restarts`);
    expect(ran.out).toBe('Restarts=0\n');
    expect(ran.folder.read('log')).toContain('is not requeued: no step succeeded or saved its work');
  });

  test.concurrent('--max-requeues ends a step that only ever saves its work', async ({ expect }) => {
    const ran = await login(
      `submit 'exec costep run --requeue --max-requeues 1 --unfinished-code 85 sh -c "exit 85"'
      await grep requeueing log; restart; await is FAILED; restarts`,
      undefined,
      'root',
    );
    expect(ran.out).toBe('Restarts=1\n');
    expect(ran.folder.read('log')).toContain(
      'is not requeued: it has been requeued 1 time, which is --max-requeues',
    );
  });

  test.concurrent('--requeue is refused where it cannot work, with nothing started', async ({ expect }) => {
    const ran = await login(`salloc -Q -x n8 -n1 costep run --requeue touch ran; echo $?
      submit --no-requeue 'costep run --requeue touch ran'; await is FAILED
      submit 'costep run --requeue --run-dir /tmp/record touch ran'; await is FAILED`);
    expect([ran.out, ran.folder.has('ran')]).toEqual(['125\n', false]);
    expect(ran.err).toContain('is interactive, and Slurm requeues only batch jobs');
    expect(ran.folder.read('log')).toMatch(
      /has Requeue=0\. Put #SBATCH --requeue.*\n.*this node's own \/tmp/,
    );
  });

  test.concurrent('each index of an array finds its own work, and a %1 chain shares one campaign', async ({
    expect,
  }) => {
    const ran =
      await login(`printf '#!/bin/bash\\necho $SLURM_ARRAY_TASK_ID >>ran; [[ $SLURM_ARRAY_TASK_ID != 2 || -e mended ]]' >sim; chmod +x sim
      for round in 1 2; do
        submit --array=0-3 'sleep $((SLURM_ARRAY_TASK_ID > 0)); costep run --resume ./sim'; await over; sort ran | xargs; : >ran; touch mended
      done
      costep report --all --csv | cut -d, -f2,4 | tail -n +2 | sort | xargs
      mkdir chain; cd chain
      submit --array=0-1%1 'costep run --resume true; costep run --resume --resume-scope shared --unfinished-code 1 --each x=a,b bash -c "echo {x} >>ran; [[ {x} == a || -e mended ]]"; touch mended'
      await over; xargs <ran`);
    expect(ran.out, ran.err).toBe('0 1 2 3\n2\nsucceeded,1 succeeded,1 succeeded,1 succeeded,2\na b b\n');
    expect(ran.folder.read('chain/log')).toContain('Say --resume-scope shared if each task goes on');
  });

  test.concurrent('a step ended with scancel is not retried, but is resumed', async ({ expect }) => {
    const ran = await cluster().sbatch(
      '-x n8 -n2 --mem=1G',
      `run() { costep run --resume --retries 2 -n1 saver a; echo $? $(<started); }
       run & await has-lines 1 started; scancel $(squeue -h -s -j $SLURM_JOB_ID -o '%i %j' | awk '/saver/ { print $1 }'); wait; touch go; run`,
    );
    expect(ran.out.match(/^\d.*/gm), ran.err).toEqual([expect.stringMatching(/^1\d\d a$/), '0 a a']);
  });

  test.concurrent('USR1 reaches the program of a command string, which is waited for', async ({ expect }) => {
    const ran = await cluster().sbatch(
      '-x n8 -n2 --mem=1G',
      `costep run --stop-on USR1 --commands - <<<'cd . && saver a; touch went-on' &
       await has-lines 1 started; kill -USR1 $!; wait $!; echo $? $(cat saved); costep report --csv | cut -d, -f2 | xargs`,
    );
    expect([ran.out, ran.folder.has('went-on')], ran.err).toEqual([
      '[line-1] a starts\n138 a\nstate stopped\n',
      false,
    ]);
  });

  test.concurrent("the report has each step's CPU and memory, also once sacct has forgotten", async ({
    expect,
  }) => {
    const ran = await cluster().sbatch(
      '-x n8 -n2 --mem=2G --acctg-freq=1',
      `costep run -J busy node -e 'const kept = Buffer.alloc(2e8, 1); while (process.cpuUsage().user + process.cpuUsage().system < 2e6) kept[0]++' --and -J idle sleep 2
       mkdir bin; printf '#!/bin/sh\\n' >bin/sacct; chmod +x bin/sacct; PATH=$PWD/bin:$PATH costep report --json`,
    );
    const [busy, idle] = JSON.parse(ran.out).steps;
    expect(busy).toMatchObject({ job: ran.job, step_id: expect.stringMatching(/^[01]$/), ranks: 1 });
    expect(busy.max_rss_mib).toBeGreaterThan(190);
    expect(busy.cpu_efficiency * busy.seconds).toBeGreaterThan(1.5);
    expect(idle.cpu_efficiency).toBeLessThan(0.1);
  });

  test.concurrent("a folder that is read-only, or has another user's .costep, is resumed from a spare record", async ({
    expect,
  }) => {
    const folder = cluster().folder();
    await login(
      'mkdir read-only foreign; chmod 777 foreign; cd foreign; costep run --local true',
      folder,
      'bob',
    );
    const ran = await login(
      `for place in read-only foreign; do
         (cd $place; for i in 1 2; do costep run --local --resume echo ran; done; costep report --csv | cut -d, -f1,2 | tail -1)
       done`,
      folder,
    );
    expect(ran.out, ran.err).toBe('ran\necho,succeeded\n'.repeat(2));
    expect(
      ran.err.match(/permission denied; it is in \/home\/alice\/.local\/state\/costep\/records\//g),
    ).toHaveLength(4);
  });

  test.concurrent('a task of an array requeues only itself, and finds its own work again', async ({
    expect,
  }) => {
    const ran = await login(
      `printf '#!/bin/bash\\necho $1$SLURM_ARRAY_TASK_ID >>ran; [[ $1$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT != b1 ]] || exit 85' >sim; chmod +x sim
       submit --array=0-1 'exec costep run --requeue --unfinished-code 85 --each x=a,b ./sim {x}'; array=$(<job)
       await grep requeueing log; echo \${array}_1 >job; restart; echo $array >job; await over; sort ran | xargs`,
      undefined,
      'root',
    );
    expect(ran.out, ran.folder.read('log')).toBe('a0 a1 b0 b1 b1\n');
  });

  test.concurrent("a job's srun lines are reported as one run, and packed steps like any other", async ({
    expect,
  }) => {
    const ran = await cluster().sbatch(
      '-x n8 -n2 --mem=1G',
      `for code in 0 0 3; do costep srun -n1 sh -c "exit $code"; done; costep report --json >lines
       for i in 1 2; do costep run --resume --pack --each x=0,3 sh -c 'echo exit {x} >&2; exit {x}'; done; costep report --json >packed`,
    );
    expect(ran.folder.json('lines').steps.map((row) => [row.step_id, row.exit_code, row.attempts])).toEqual([
      ['0', 0, 1],
      ['1', 0, 1],
      ['2', 3, 1],
    ]);
    expect(ran.folder.json('packed').steps).toMatchObject([
      {
        x: '0',
        state: 'succeeded',
        attempts: 1,
        job: ran.job,
        ranks: 1,
        seconds: expect.any(Number),
        max_rss_mib: null,
      },
      { x: '3', state: 'failed', attempts: 2, error: 'exit 3' },
    ]);
  });
});

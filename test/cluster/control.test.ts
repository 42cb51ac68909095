import { basename } from 'node:path';
import { expect, test } from 'vitest';
import { onCluster } from '../rig/slurm.ts';

/** Runs until there is a file named go. Hand-shakes go round the caches. */
const HOLD = `#!/bin/bash
  echo "start \${SLURM_RESTART_COUNT:-0}"; cd /run/uncached/\${PWD##*/}; echo $COSTEP_STEP >>up; await test -e go || await test -e go`;
const SMALL = '-n2 --mem=1G -t 10';
const RUN = `costep run --resume --each x=a,b -o '%x.out' ./hold {x}`;

// The caches outlast a test, so what they hide stays hidden.
onCluster({ release: '24.11', cacheSeconds: 300, conf: ['MessageTimeout=3'] }, (cluster) => {
  function study() {
    const folder = cluster().folder({ hold: HOLD });
    const prefix = `real=/run/uncached/${basename(folder.path)}
      shows() { costep status $1 | grep "$2"; }; export -f shows`;
    return { folder, login: (script, user?) => cluster().login(`${prefix}\n${script}`, folder, user) };
  }

  test.concurrent('asking before a run has begun does not hide it afterwards', async ({ expect }) => {
    const { folder, login } = study();
    const job = await cluster().submit(`${SMALL} --hold`, RUN, folder);
    const ran = await login(
      `{ costep status; costep status ${job.id}; costep report; costep logs hold-a; costep cancel hold-a --job ${job.id}; } &>/dev/null
       scontrol release ${job.id}; await has-lines 2 $real/up
       await shows ${job.id} '2 running'; costep status ${job.id} | grep -c 'not started by costep'
       costep status | head -1 | cut -d: -f2; costep report --csv | grep -c ,running,
       await bash -c 'costep logs hold-a | grep start'; costep cancel hold-b --job ${job.id}
       touch $real/go`,
    );
    expect(ran.out, ran.err).toBe('0\n 0 of 2 steps done, 2 running.\n2\nCancelled: hold-b\n');
    expect((await job.ended()).code).toBe(0);
  });

  test.concurrent('of a job that was requeued or is suspended, only the live run counts', async ({
    expect,
  }) => {
    const { folder, login } = study();
    const { id } = await cluster().submit(`${SMALL} --requeue`, `exec ${RUN}`, folder);
    await login('await has-lines 2 $real/up');
    // A node refuses a job that starts again in the second of its requeue.
    const requeued = await login(
      `scontrol requeue ${id}; await bash -c 'squeue -h -j ${id} -t PD | grep .'
       await bash -c 'sleep 2; scontrol update JobId=${id} StartTime=now; squeue -h -j ${id} -t R | grep .'; await has-lines 4 $real/up`,
      'root',
    );
    const live = await login(
      `await shows ${id} '2 running'; costep status ${id} | head -1; costep cancel hold-a`,
    );
    await login(`scontrol suspend ${id}`, 'root');
    const suspended = await login(`costep status ${id} | head -1`);
    await login(`scontrol resume ${id}; touch $real/go`, 'root');
    expect(live.out, requeued.err + live.err).toBe(
      `Job ${id}: 2 running, 0 waiting, 0 ended.\nCancelled: hold-a\n`,
    );
    expect(suspended.out).toBe(`Job ${id} (suspended): 1 running, 0 waiting, 1 ended.\n`);
  });

  test.concurrent("the last task of an array shows its own steps, and none of its siblings'", async ({
    expect,
  }) => {
    const { folder, login } = study();
    const { id } = await cluster().submit(
      '-n1 --mem=1G -a 0-1',
      'costep run -J t$SLURM_ARRAY_TASK_ID ./hold',
      folder,
    );
    const ran = await login(
      `await has-lines 2 $real/up; await shows ${id} '^t1 .*${id}\\.0'; await shows ${id}_0 '^t0'
       costep status ${id} --json; touch $real/go; await shows ${id} 'Array ${id}: 2 of 2 steps done' >&2`,
    );
    expect(JSON.parse(ran.out), ran.err).toMatchObject({ running: [{ name: 't1' }], foreign: [] });
    expect(ran.code, ran.err).toBe(0);
  });

  test.concurrent('--requeue requeues its own job, whatever array its variables name', async ({ expect }) => {
    const { folder, login } = study();
    const other = await cluster().submit('-n1 --mem=1G -a 3 --requeue', './hold', folder, 'other');
    const ran = await login(
      `await test -s $real/up; export SLURM_ARRAY_JOB_ID=${other.id} SLURM_ARRAY_TASK_ID=3
       own=$(sbatch --parsable -n1 --mem=1G -t 10 --requeue --wrap "costep run --requeue --unfinished-code 85 sh -c 'exit 85'")
       await bash -c "scontrol show job $own | grep Restarts=1"; squeue -h -j ${other.id} -O State:8,RestartCnt:1; scancel $own; touch $real/go`,
    );
    expect([ran.out, ran.err]).toEqual(['RUNNING 0\n', '']);
  });

  test('a controller that does not answer ends no run, and is named once', async () => {
    const { folder, login } = study();
    const job = await cluster().submit(SMALL, RUN, folder);
    await login(`await shows ${job.id} '2 running'`);
    const [ran, submitted] = await cluster().withoutController(() =>
      Promise.all([
        login(
          `costep logs -f hold-a >followed 2>said & follower=$!
           costep status ${job.id} >job 2>said-job & asking=$!; costep status >all 2>said-all & asking+=" $!"
           costep report --csv >report 2>said-report; wait $asking; head -1 job; head -1 all | cut -d: -f2; grep -c ,running, report
           costep cancel hold-b; await grep 'cannot tell' said; kill -0 $follower && touch $real/go; wait $follower; echo $?; grep -c 'cannot tell' said*`,
        ),
        cluster().login(
          '{ costep submit -H -J late -- true >id; echo $? >code; } &>said & await grep looking said',
        ),
      ]),
    );
    expect(ran.out, ran.err).toBe(
      `Job ${job.id}: 2 running, 0 waiting, 0 ended.\n 0 of 2 steps done, 2 running.\n2\nCancelled: hold-b\n0\nsaid:1\nsaid-all:1\nsaid-job:1\nsaid-report:1\n`,
    );
    const late = await cluster().login(
      'await test -s code; cat code; squeue -h -n late -o %F',
      submitted.folder,
    );
    // Slurm may drop a request whose sender has gone.
    expect(['124\n', `0\n${submitted.folder.read('id')}`]).toContain(late.out);
  });
});

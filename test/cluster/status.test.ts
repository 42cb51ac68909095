import { test } from 'vitest';
import { onCluster } from '../rig/slurm.ts';

const FILES = { hold: '#!/bin/bash\necho $COSTEP_STEP >>up; await test -e go' };
const SUBMIT = `submit() { costep submit -n1 --mem=500M -t 10 "$@" 2>>said; }
  over() { await bash -c "! squeue -h -j $1 | grep -q ."; }`;

onCluster({ release: '24.11' }, (cluster) => {
  const login = (script) => cluster().login(`${SUBMIT}\n${script}`, cluster().folder(FILES));

  test.concurrent('until its first job starts, status has the counts of a submission', async ({ expect }) => {
    const ran = await login(
      `over $(submit -- --each i=1..3 echo {i}); id=$(submit -H -- --each i=1..5 echo {i})
       costep status; costep status --json >json; scontrol release $id; over $id; costep status | head -1`,
    );
    expect(ran.out, ran.err).toMatch(
      /^Campaign in \S+ 3 of 5 steps done, 2 left\.\n1 job is pending.*\nCampaign in \S+ 5 of 5 steps done\.\n$/,
    );
    expect(ran.folder.json('json').campaign).toMatchObject({ total: 5, done: 3, left: 2 });
  });

  test.concurrent("an array's status has no jobs of another campaign in the folder", async ({ expect }) => {
    const ran = await login(
      `a=$(submit -- -J a ./hold); b=$(submit -a 1-2%1 -- -J b --each i=1,2 ./hold {i}); await has-lines 2 up
       await bash -c "costep status $a | grep '1 running'"; echo $a; costep status $a --json >json; touch go`,
    );
    expect(ran.folder.json('json').campaign, ran.err).toMatchObject({
      jobs: [{ id: `${ran.out.trim()}_1` }],
      pending: [],
    });
  });

  test.concurrent('status says why a campaign stopped', async ({ expect }) => {
    const ran = await login(
      `over $(submit -- --max-requeues 0 --unfinished-code 85 sh -c 'exit 85'); costep status; mkdir other; cd other
       id=$(submit -- ../hold); await test -s up; scancel $id; over $id; costep status`,
    );
    expect(ran.out, ran.err).toMatch(
      /Job \d+_1 was not requeued: .*max-requeues.*\nNothing is running.*(hold is unfinished: |was not requeued: ).*\nNothing is running/s,
    );
  });
});

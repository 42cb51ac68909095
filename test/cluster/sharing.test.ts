import { cpSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

/** `$UP` is the folder as the file server has it. A step goes on until `go` or its own `go-NAME` is there. */
const UP = 'export UP=/run/uncached/${PWD##*/}';
const STEP = `#!/bin/bash
exec 9>$UP/lock-$1; flock -n 9 || echo $1 >>$UP/ran-twice-at-once
echo "$1 $SLURM_JOB_ID" >>$UP/started
until [[ -e $UP/go || -e $UP/go-$1 ]]; do read -rt 0.1 <> <(:); done
echo $1 >>$UP/finished`;
const SWEEP = 'costep run --resume --each i=1..6 ./step {i}';
const ALL = ['1', '2', '3', '4', '5', '6'];

onCluster({ release: '24.11', cacheSeconds: 60, conf: ['MessageTimeout=2'] }, (cluster) => {
  const campaign = (files = {}) => {
    const folder = cluster().folder({ step: STEP, ...files });
    const login = async (script) => {
      const ran = await cluster().login(`${UP}; ${script}`, folder);
      expectCode(ran);
      return ran.out;
    };
    /** Returns once the job has started a step. */
    const join = async (node, script = SWEEP, header = '') => {
      const job = await cluster().submit(
        `-w ${node} -n1 --mem=1G ${header}`,
        `${UP}\n${script}`,
        folder,
        node,
      );
      await login(`await grep -q ' ${job.id}$' $UP/started`);
      return job;
    };
    const expectEachOnce = (names = ALL) =>
      expect([folder.lines('finished').sort(), folder.has('ran-twice-at-once')]).toEqual([names, false]);
    return { folder, login, join, expectEachOnce };
  };

  test('examples/darts, submitted three times, gives the files of a run that is alone', async () => {
    const [shared, alone] = [cluster().folder(), cluster().folder()];
    for (const { path } of [shared, alone]) cpSync('examples/darts', path, { recursive: true });
    const jobs = [];
    for (const node of ['n8', 'n9', 'n10'])
      jobs.push(await cluster().submit(`-w ${node} -n2 --mem=1G`, 'bash darts.sbatch', shared, node));
    const ended = await Promise.all(jobs.map((job) => job.ended()));
    for (const ran of ended) expectCode(ran);
    expectCode(await cluster().sbatch('-N3 -n12', 'bash darts.sbatch --pack', alone));
    expect(shared.read('logs/mean.out')).toMatch(/^the mean is 3\.1[34]/);
    expect(shared.read('logs/mean.out')).toBe(alone.read('logs/mean.out'));
    const { steps } = JSON.parse((await cluster().login('costep report --json', shared)).out);
    expect(steps.map(({ state, attempts }) => `${state} ${attempts}`)).toEqual(Array(49).fill('succeeded 1'));
    expect(new Set(steps.map(({ job }) => job)).size).toBeGreaterThan(1);
  });

  test('the steps of jobs that were killed or cancelled are taken over', async () => {
    const { folder, login, join, expectEachOnce } = campaign();
    const killed = await join('n8', `${SWEEP} & await test -e $UP/kill; kill -9 $!`);
    const cancelled = await join('n9', `exec ${SWEEP}`);
    const survivor = await join('n10');
    await login(
      `touch $UP/kill; scancel ${cancelled.id}; await sh -c '! squeue -h -j ${killed.id},${cancelled.id} | grep .'`,
    );
    folder.write('go', '');
    const ran = await survivor.ended();
    expectCode(ran);
    expectEachOnce();
    expect(ran.err).toContain(`job ${killed.id} has ended, so step-1 will run`);
  });

  test('an input that another job wrote a moment ago is there, though this node had asked for it', async () => {
    const { folder, join } = campaign({
      'steps.yaml': `steps:
        - { name: make, command: "./step make; mkdir new; echo made >new/input", writes: new/input }
        - { name: other, command: ./step other }
        - { name: use, after: make, ntasks: 2, command: cat new/input, output: used }`,
    });
    const run = 'ls new/input; costep run --resume --max-idle 1m -f steps.yaml';
    const jobs = [await join('n8', run), await join('n9', run, '-n2')];
    folder.write('go', '');
    for (const job of jobs) expectCode(await job.ended());
    expect(folder.lines('used')).toEqual(['made', 'made']);
  });

  test('runs on two nodes write a journal each into one --run-dir, and a later one has journal.jsonl again', async () => {
    const { folder, login, join, expectEachOnce } = campaign();
    const run = `${SWEEP.replace('--resume', '--resume --run-dir record --pack')}`;
    const jobs = [await join('n8', run), await join('n9', run)];
    folder.write('go', '');
    for (const job of jobs) expectCode(await job.ended());
    await login(`await sh -c '! squeue -h | grep .'`);
    expectCode(await cluster().sbatch('-w n10 -n1', `${UP}; ${run}`, folder));
    const hostsIn = (file) => folder.lines(`record/${file}`).flatMap((line) => JSON.parse(line).host ?? []);
    expect([hostsIn('journal.jsonl'), hostsIn('journal-n9.jsonl')]).toEqual([['n8', 'n10'], ['n9']]);
    expectEachOnce();
    expect(await login('costep report record | tail -n 20')).toContain('6 steps: 6 succeeded.');
  });

  test('rows that are added while a job runs are done by the next, and gathered', async () => {
    const { folder, join, expectEachOnce } = campaign({
      'rows.csv': 'i\n1\n2\n',
      'more.csv': 'i\n1\n2\n3\n4\n',
      'steps.yaml': `steps:
        - { name: "sim-{i}", table: rows.csv, command: "./step {i}" }
        - { name: gather, after: "sim-*", command: "sort $UP/finished >$UP/all" }`,
    });
    const first = await join('n8', 'costep run --resume -f steps.yaml');
    folder.write('rows.csv', folder.read('more.csv'));
    const second = await join('n9', 'costep run --resume -f steps.yaml');
    folder.write('go', '');
    for (const job of [first, second]) expectCode(await job.ended());
    expectEachOnce(ALL.slice(0, 4));
    expect(folder.lines('all')).toEqual(ALL.slice(0, 4));
  });

  // Each must outlast the half minute after which a run asks Slurm about the others. The last leaves a node down.
  describe.runIf(process.env.COSTEP_TEST_LONG)('over minutes', () => {
    test('a job that is suspended, or of which the controller says nothing for a minute, keeps its step', async () => {
      const { folder, login, join, expectEachOnce } = campaign();
      const [paused, other] = [
        await join('n8'),
        await join('n9', SWEEP.replace('--resume', '--resume --pack')),
      ];
      for (const name of ALL.slice(1)) folder.write(`go-${name}`, '');
      await login('await has-lines 5 $UP/finished');
      await cluster().login(
        `scontrol suspend ${paused.id}; sleep 35; scontrol resume ${paused.id}`,
        folder,
        'root',
      );
      await cluster().withoutController(() => login('sleep 60'));
      expect(folder.lines('started')).toHaveLength(6);
      folder.write('go', '');
      const [first, second] = [await paused.ended(), await other.ended()];
      expect([
        first.code,
        second.code,
        second.err.match(/cannot tell whether the other jobs/g)?.length,
      ]).toEqual([0, 0, 1]);
      expectEachOnce();
    });

    test('the steps of a job that is requeued, and of one that loses its node, are taken over', async () => {
      const { folder, login, join, expectEachOnce } = campaign();
      const requeued = await join('n8', `${SWEEP} & trap 'kill -9 $!' TERM; wait`, '--requeue');
      await join('n9', SWEEP, '--no-requeue');
      const survivor = await join('n10');
      await login(`scontrol requeuehold ${requeued.id}`);
      await cluster().takeDown('n9');
      await login('await flock -n $UP/lock-1 true');
      folder.write('go', '');
      expectCode(await survivor.ended());
      expectEachOnce();
    });
  });
});

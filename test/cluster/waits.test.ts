import { expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

const MONITOR = `srun --overlap -N3 -n12 bash -c 'echo >>monitor.log; await test -e stop' & await has-lines 12 monitor.log`;

onCluster({ release: '24.11', conf: ['TaskProlog=/usr/local/bin/prolog'] }, (cluster) => {
  const asRoot = (script, folder?) => cluster().login(script, folder, 'root');
  const prolog = `printf '#!/bin/bash\\n[[ $HANG ]] && exec sleep 100; exit 0\\n' >/usr/local/bin/prolog; chmod +x /usr/local/bin/prolog`;

  test('a launch that hangs is reported, and has a deadline', async () => {
    await asRoot(prolog);
    const ran = await cluster().sbatch(
      HEADER,
      `export HANG=1; costep run -t 5s true & limited=$!; costep run --stall 5s --on-stall kill true; echo $?; wait $limited; echo $?`,
    );
    expect(ran.out).toBe('124\n124\n');
    expect(ran.err.match(/ago, and no rank has started/g)).toHaveLength(2);
    expect(ran.err.match(/no rank had started 10s after its launch/g)).toHaveLength(2);
  });

  test("a monitor that holds nothing is in nobody's way", async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `${MONITOR}
       costep run --together --max-wait 20s -n6 --gpus-per-task=1 meet 12 --and -n6 --gpus-per-task=1 meet 12; echo $?
       costep run --launcher mpirun --max-wait 20s -n12 true; echo $?
       costep run --quiet --each i=1..600 bash -c 'touch narrow; [[ -e wide ]] || sleep 0.5' & narrow=$!
       await test -e narrow; costep run -n12 touch wide; echo $?; kill $narrow; wait $narrow; echo $?; touch stop; wait`,
    );
    expect(ran.out, ran.err).toBe('0\n0\n0\n143\n');
  });

  test('when scontrol fails once, a foreign step is not forgotten', async () => {
    const scontrol = `#!/bin/bash\nif [[ $* == *step* ]]; then echo >>asked; [[ $(wc -l <asked) == [13] ]] && exit 1; fi; exec /usr/bin/scontrol "$@"`;
    const ran = await cluster().sbatch(
      HEADER,
      `srun -n12 bash -c 'echo >>up.log; await has-lines 4 asked; sleep 0.5; touch ended' & await has-lines 12 up.log
       PATH=$PWD/bin:$PATH costep run --overcommit --gpus-per-task=1 test -e ended`,
      cluster().folder({ 'bin/scontrol': scontrol }),
    );
    expectCode(ran);
  });

  test('suspended time counts toward neither -t nor --stall', async () => {
    const folder = cluster().folder();
    const job = cluster().salloc(
      '-n2',
      `echo $SLURM_JOB_ID >id; rank='echo >>up.log; until [[ -e go ]]; do echo; sleep 0.1; done'
       costep run -J limited -t 10s bash -c "$rank" --and -J watched --stall 4s --on-stall kill bash -c "$rank"`,
      folder,
    );
    await asRoot(
      'await has-lines 2 up.log; scontrol suspend $(<id); sleep 11; scontrol resume $(<id); sleep 1; touch go',
      folder,
    );
    expectCode(await job);
  });

  test('once the salloc job is cancelled, nothing more is launched', async () => {
    const ran = await cluster().login(
      `salloc --no-shell -n2 2>granted; export SLURM_JOB_ID=$(grep -om1 '[0-9]\\+' granted)
       costep run -v --each i=1..30 tidy & await has-lines 2 up.log; scancel $SLURM_JOB_ID; wait $!`,
    );
    expect(ran.code).not.toBe(0);
    expect(ran.err).toContain('the job has ended (');
    expect(ran.err.match(/: \S*srun /g)).toHaveLength(2);
  });

  test('a step that the network turns away waits its turn, and costep learns the limit', async () => {
    const srun = `#!/bin/bash
      [[ $* != *--network=no_vni* ]] || exec /usr/bin/srun "$@"
      for slot in 1 2 3; do
        mkdir slot$slot 2>/dev/null && { /usr/bin/srun "$@"; code=$?; rmdir slot$slot; exit $code; }
      done
      echo >>refused; echo "srun: error: Unable to create step for job 1: Error configuring interconnect" >&2; exit 1`;
    const steps = `--each i=1..12 bash -c 'await has-lines 1 refused; echo {i} >>ran.log'`;
    const ran = await cluster().sbatch(
      '-N1 -n4',
      `PATH=$PWD/bin:$PATH; costep run ${steps} && mv refused learning && costep run --steps-per-node 3 --each i=1..8 true`,
      cluster().folder({
        'bin/srun': srun,
        'bin/scontrol': `#!/bin/bash\nset -o pipefail; /usr/bin/scontrol "$@" | sed '/^SwitchType/s|=.*|= switch/hpe_slingshot|'`,
      }),
    );
    expectCode(ran);
    expect(ran.err).toContain('costep keeps to 3 steps a node');
    expect(ran.folder.lines('ran.log')).toHaveLength(12);
    expect([ran.folder.read('learning'), ran.folder.has('refused')]).toEqual(['\n', false]);
  });

  test('a low limit on processes means fewer steps at once, said once', async () => {
    // The limit counts all of a user's processes on the machine, so this user has no others.
    const user = 40_000 + (process.pid % 20_000);
    const ran = await asRoot(
      `setpriv --reuid=${user} --regid=${user} --clear-groups env HOME=$PWD bash -c \\
       "ulimit -u 60; costep run --local -O --each i=1..60 sh -c 'sleep 0.3; echo {i} >>ran.log'"`,
    );
    expectCode(ran);
    expect(ran.folder.lines('ran.log')).toHaveLength(60);
    expect(ran.err.match(/running fewer steps at once.*ulimit -u/g)).toHaveLength(1);
  });
});

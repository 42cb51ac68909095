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

onCluster({ release: '24.11', nvme: 100, cacheSeconds: 30, conf: ['PrivateData=nodes'] }, (cluster) => {
  const job = (script, header = HEADER) => cluster().sbatch(header, `${SHIM}\n${script}`);
  // Through the caches, ranks on other nodes would not see each other come.
  const meet = (ranks) => `meet ${ranks} /run/uncached/\${PWD##*/}/ranks.log`;

  test("lines with -o are placed and witnessed, through caches, with the nodes private and SLURM_CLUSTERS the job's own", async () => {
    const ran = await job(`export SLURM_CLUSTERS=$SLURM_CLUSTER_NAME MEET_STAY=2
      for name in a b; do srun -n6 -o $name.out ${meet(12)} & done; wait; costep verify --expect overlap`);
    expectCode(ran);
    expect(ran.out).toContain('The plan held: 12 ranks reported from the planned hosts');
  });

  test.each(['nvme:100', 'gpu:2,nvme:100'])("lines share a header's --gres=%s", async (gres) => {
    const ran = await job(`srun -n1 meet 2 & srun -n1 meet 2 & wait`, `-N1 -n2 --gres=${gres}`);
    expect(
      ranksOf(ran).map(({ met }) => met),
      ran.err,
    ).toEqual([true, true]);
    expect(ran.err.match(/50 nvme a rank.* add .*--gres=\S*nvme:100/g)).toHaveLength(1);
  });
});

function onOneRelease(cluster, job) {
  test('when the shim gives up for a whole job, it says so once', async () => {
    const ran =
      await job(`mkdir broken; printf '#!/bin/sh\\necho no >&2; exit 1' >broken/scontrol; chmod +x broken/*
      for i in 1 2; do SLURM_OVERCOMMIT=1 srun -N1 -n1 echo $i; PATH=\${PATH/:/:$PWD/broken:} srun -N1 -n1 echo $i; done`);
    expect(ran.out).toBe('1\n1\n2\n2\n');
    expect(ran.err.match(/(?<=srun lines go to plain srun here, because )\S+/g)).toEqual([
      'SLURM_OVERCOMMIT',
      'scontrol',
    ]);
  });

  test("a site's renamed srun is understood when it turns a line away", async () => {
    const ran =
      await job(`mkdir site; printf '#!/bin/bash\\nexec -a srun.real /usr/bin/srun "$@"' >site/srun; chmod +x site/srun
      PATH=\${PATH/:/:$PWD/site:}; srun -N1 -n1 true
      /usr/bin/srun -J plain tidy 2>/dev/null & await has-lines 12 up.log
      srun -N1 -n1 echo later 2>said & await grep plain said; kill %1; wait`);
    expect(ran.out).toBe('later\n');
    expect(ran.folder.read('said')).not.toContain('srun.real');
  });

  test("the user's exported functions and variables reach the ranks, and not costep's own shells", async () => {
    const ran =
      await job(`for name in read mapfile printf echo exec local cd ulimit shift export; do eval "$name() { command echo broken; exit 9; }"; done
      builtin export -f read mapfile printf echo exec local cd ulimit shift export; builtin export p=1 all=2 list=3 host=4 slot=5 IFS=x
      for line in 'srun -N1 -n1' 'costep mpirun -np 1'; do eval "$line printenv p all list host slot BASH_FUNC_read%%" | head -6; done`);
    expect(ran.out, ran.err).toBe('1\n2\n3\n4\n5\n() {  command echo broken;\n'.repeat(2));
  });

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

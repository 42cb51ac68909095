import { chmodSync } from 'node:fs';
import { machine } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch, sh } from '../rig/local.ts';

/** sbatch logs its words and keeps the script. It answers with the file `answer`, or else with an ID. */
const SLURM = {
  'fake/sbatch': `#!/bin/bash
    printf '%s\\n' "$@" >>sbatch.log; cp "\${@: -1}" job.sh
    [[ -e answer ]] || exec echo "77\${CLUSTER:+;$CLUSTER}"
    cat answer >&2; exit 1`,
  'fake/scontrol': '#!/bin/bash\ncat "scontrol.$(grep -oE "config|node|partition" <<<"$*")"',
  'fake/squeue': `#!/bin/bash
    [[ ! -e taken ]] || echo "77_1|78|77|PENDING|1:00||Priority|$PWD\t$(tail -1 sbatch.log)"
    echo '5_1|6|5|RUNNING|1:00|n1|None|/\t/other.sh'`,
};

function login(script, files = {}) {
  const folder = scratch({ ...SLURM, ...files });
  for (const name of Object.keys(SLURM)) chmodSync(join(folder.path, name), 0o755);
  // The folder is under /tmp, which submit warns of.
  return sh(`PATH=$PWD/fake:$PATH; unset COSTEP_LOCAL; ${script}`, folder);
}

test("sbatch gets one array with the user's options as typed, and the ID alone is printed", async () => {
  const ran = await login(
    `costep submit -N1 --jobs 8 -n 32 --comment 'a "b" c' --exclusive -o logs/%j -vt1:00:00 -- --each i=1..20 echo {i}`,
  );
  expect([ran.code, ran.out], ran.err).toEqual([0, '77\n']);
  expect(ran.err).toMatch(/20 steps to do.*submitted array 77 of 8 jobs/s);
  const words = ran.folder.lines('sbatch.log');
  expect(words.slice(0, 2)).toEqual(['--parsable', '--array=1-8']);
  expect(words.slice(-11, -1)).toEqual([
    '-N1',
    '-n',
    '32',
    '--comment',
    'a "b" c',
    '--exclusive',
    '-o',
    'logs/%j',
    '-v',
    '-t1:00:00',
  ]);
  expect(ran.folder.read('job.sh')).toMatch(
    / run --resume --resume-scope shared --max-idle 30s .*--each i=1..20 /,
  );
  expect(ran.folder.has('logs')).toBe(true);
});

test("the run's arguments reach the step byte for byte, through a script that sbatch can read", async () => {
  const words = [
    "it's",
    '$(touch RAN)',
    '',
    ' a  b ',
    '*',
    'x\r\ny',
    '\n#PBS -q other\n',
    'a\\n\\',
    'é\u001b',
    '--',
    '-n',
  ];
  const ran = await login(
    `mapfile -d '' words <words; costep submit --dry-run -- printf '%s\\0' "\${words[@]}" >job.sh; cd /; bash "$OLDPWD/job.sh"`,
    { words: words.map((word) => `${word}\0`).join('') },
  );
  expect(ran.out.split('\0').slice(0, -1), ran.err).toEqual(words);
  expect(ran.folder.read('job.sh')).not.toMatch(/\r|^#PBS/m);
  expect([ran.folder.has('RAN'), ran.folder.has('sbatch.log')]).toEqual([false, false]);
});

test('it counts what earlier runs have left, and submits nothing when that is nothing', async () => {
  const steps = `--each i=1..3 sh -c 'test {i} != 2 -o -e mended'`;
  const ran = await login(
    `costep run -Q --resume ${steps} 2>/dev/null; costep submit -- ${steps}
     touch mended; costep run -Q --resume ${steps} 2>/dev/null; costep submit -- ${steps}; echo $?`,
  );
  expect(ran.out).toBe('77\n0\n');
  expect(ran.err).toMatch(/1 of 3 steps left to do \(2 done\).*nothing is left to do \(3 done\)/s);
});

test("the user's own settings win over those that submit adds", async () => {
  const ran = await login(
    'mkdir work; COSTEP_MAX_IDLE=5m costep submit --dry-run --no-requeue -a 0-9%2 -D work -- --table t.csv echo {x}',
    { 'work/t.csv': 'x\n1\n2\n' },
  );
  expect(ran.out, ran.err).toMatch(/^#SBATCH -a 0-9%2$.*^cd \S+\/work \|\| exit$/ms);
  expect(ran.out).not.toMatch(/--max-idle| --requeue|--array/);
});

test.each([
  ['-- --each i=1,2 ./missing', 127, 'no such program: "./missing"'],
  ['-- --ntask-per-node=2 true', 125, 'Did you mean --ntasks-per-node?'],
  ['-- --table t.csv -n {ranks} true', 125, /t\.csv:3.*"many"/s],
  ['-- --cpus-per-gpu 2 true', 125, "--cpus-per-gpu needs each rank's GPUs"],
  ['-- --reads absent.txt true', 125, 'there is no such file'],
  ['-- --mkdir -D runs --template absent.in true', 125, 'absent.in'],
  ['-n4', 125, 'there is nothing to submit'],
  ['job.sh -- true', 125, '"job.sh" is no option of sbatch'],
  ['--hold job.sh -- true', 125, '"job.sh" is no option of sbatch'],
  ['-t -- true', 125, '-t needs a value'],
  ['-- run -f steps.yaml', 125, 'without "run"'],
  ['--jobs 0 -- true', 125, '--jobs: "0"'],
  ['--jobs 2 --array 1-2 -- --each i=1,2 true', 125, 'Keep one'],
  ['--jobs 2 -- true', 125, 'a lone step is not shared'],
  ['--jobs 2 -- --resume-scope task --each i=1,2 true', 125, 'every job would run the same work'],
  ['-- --commands - <<<true', 125, 'cannot read standard input'],
  ['-- --table - echo {ranks} <t.csv', 125, 'cannot read standard input'],
  ['-- --table <(cat t.csv) echo {ranks}', 125, 'Save it in a file'],
  ['-n4 -- -N2 true', 125, 'more than the 1 node'],
  ['-n2 -c2 -- -J fits -n2 true --and -J wide -n3 -c2 true', 125, /wide.*Ask for more there/s],
  ['-n4 -- --gpus-per-task=1 true', 125, /Ask sbatch for GPUs.*--exclusive/s],
  ['--gres=gpu:2 -- --gpus-per-task=4 true', 125, /GPU.*Ask for more there/s],
  ['-n2 --mem=1G -- --each i=1,2 --mem=2G true', 125, /memory.*Ask for more there/s],
  ['-n2 -- --together --each i=1..3 true', 125, 'do not all fit'],
  ['--runtime no/node -- true', 127, '--runtime'],
  ['-t 30 -- --needs-time 1h true', 125, 'none could start it'],
])('submit %s is refused before sbatch is called', async (words, code, message) => {
  const ran = await login(`costep submit ${words}`, { 't.csv': 'ranks\n2\nmany\n' });
  expect([ran.code, ran.out, ran.folder.has('sbatch.log')], ran.err).toEqual([code, '', false]);
  expect(ran.err).toMatch(message);
});

test('sbatch is never called inside a job', async () => {
  const ran = await login('SLURM_JOB_ID=5 costep submit -- true');
  expect([ran.code, ran.folder.has('sbatch.log')]).toEqual([125, false]);
  expect(ran.err).toContain('Submit from a login node');
});

const NODES = (more = '') =>
  `NodeName=n1 Arch=${machine()} CPUTot=8 Sockets=8 RealMemory=9000 Gres=gpu:2\n${more}`;
const PARTITION = 'PartitionName=all Default=YES Nodes=n1';

test.each([
  ['--exclusive -- -n3 -G1 true', {}],
  ['-N2 -n8 -- -N2 -w n9,n10 true', {}],
  ['-N2 --gpus-per-node=a100:2 -- -N2 --gpus-per-task=a100:2 true', {}],
  ['--gpus=4 --gpus-per-task=1 -- -n4 true', {}],
  ['-n2 -- --max-idle 1m --each n=1,4 -n {n} true', {}],
  ["-n2 -- --skip 'true-4' --each n=1,4 -n {n} true", {}],
  [
    '-- -n8 -G2 true',
    { 'scontrol.node': NODES(), 'scontrol.partition': `${PARTITION} OverSubscribe=EXCLUSIVE` },
  ],
  [
    '-G1 -- -c4 true',
    { 'scontrol.node': NODES(), 'scontrol.partition': `${PARTITION} JobDefaults=DefCpuPerGPU=4` },
  ],
])('submit %s is large enough', async (words, site) => {
  const ran = await login(`SBATCH_NODES=1 costep submit --dry-run ${words}`, site);
  expect(ran.code, ran.err).toBe(0);
});

test('a whole node is no larger than the nodes are', async () => {
  const ran = await login('costep submit --exclusive -N1 -- -n9 true', { 'scontrol.node': NODES() });
  expect([ran.code, ran.folder.has('sbatch.log')], ran.err).toEqual([125, false]);
});

test('nodes of another architecture need a runtime of their own', async () => {
  const ran = await login(
    `for options in '-p arm' '-p all,arm' '-p all,arm -x a1' '-p arm --runtime fake/sbatch'; do
       costep submit --dry-run $options -- true >job.sh; echo $?
     done`,
    {
      'scontrol.node': NODES('NodeName=a1 Arch=other CPUTot=8'),
      'scontrol.partition': `${PARTITION}\nPartitionName=arm Nodes=a1`,
    },
  );
  expect(ran.out).toBe('125\n125\n0\n0\n');
  expect(ran.err).toMatch(/other nodes, where .* cannot run.*--runtime/);
  expect(ran.folder.read('job.sh')).toContain(`exec ${ran.folder.path}/fake/sbatch `);
});

test('a site with no arrays takes one job at a time', async () => {
  const ran = await login('costep submit -- --each i=1,2 true; costep submit --jobs 2 -- --each i=1,2 true', {
    'scontrol.config': 'MaxArraySize = 0',
  });
  expect([ran.code, ran.out]).toEqual([125, '77\n']);
  expect(ran.folder.read('sbatch.log')).not.toContain('--array');
  expect(ran.err).toMatch(/submitted job 77\..*allows no job arrays/s);
});

test.each([
  ['--signal=USR1@110 --', /--signal=B:USR1@110\n.*--stop-on USR1 --grace 95s/s],
  ['--signal R:12 -- --grace 5m', /--signal=RB:12\n.*--stop-on USR2 --grace 5m/s],
  ['--signal=USR2 -- --stop-on USR1', /--signal=USR2\n/],
  ['--export=NONE --', /--export=NONE\n.*^export PATH=\S+fake:/ms],
  ['--', /--export=ALL\n/],
])('the script of submit %s', async (words, expected) => {
  const ran = await login(`SBATCH_EXPORT=NONE costep submit --dry-run ${words} true`);
  expect(ran.out, ran.err).toMatch(expected);
});

test('the advice names the cluster that has the jobs', async () => {
  const ran = await login('CLUSTER=other costep submit -M other -- true; cat .costep/submitted/*.json');
  expect(ran.err).toContain('scancel -M other 77');
  expect(ran.out).toContain('"cluster":"other"');
});

test("Slurm's own error decides the advice, and not a site's remark", async () => {
  const ran = await login('costep submit -- true', {
    answer: `sbatch: error: No partition specified; using all
      sbatch: error: Memory specification can not be satisfied
      sbatch: error: Batch job submission failed: Requested node configuration is not available`,
  });
  expect(ran.err).toMatch(/nothing was submitted\. sbatch's options give the size/);
});

test('--wait goes by the records, whatever became of the jobs', async () => {
  const ran = await login('costep submit -W -- --each i=1,2 true');
  expect([ran.code, ran.out]).toEqual([75, '77\n']);
  expect(ran.err).toContain('2 of 2 steps left to do');
});

test('after a time-out it finds the jobs that Slurm took, and never sends them again', async () => {
  const ran = await login('costep submit --jobs 2 -- --each i=1,2 true', {
    answer: 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation\n',
    taken: '',
  });
  expect([ran.code, ran.out], ran.err).toEqual([0, '77\n']);
  expect(ran.folder.lines('sbatch.log').filter((word) => word === '--parsable')).toHaveLength(1);
});

test('status knows of jobs that have yet to start, and so does a second submit', async () => {
  const ran = await login(
    'touch taken; submit() { costep submit -- --each i=1,2 true; }; submit; costep status 77 --json >json; costep status | tail -2; submit',
  );
  expect(ran.out).toMatch(/no run has begun; 2 steps to do\.\n1 job is pending \(Priority\): 77_1\.\n/);
  expect(ran.folder.json('json')).toMatchObject({
    job: '77',
    campaign: { left: 2, pending: [{ id: '77_1' }] },
  });
  expect(ran.err).toContain('already has 1 job pending or running, of array 77');
});

test('checking a study writes none of its folders', async () => {
  const ran = await login(
    `costep submit --dry-run --jobs 2 -- --each i=1..3 --skip 'cat-3' --mkdir -D 'runs/{i}' --template in.txt -o log cat in.txt`,
    { 'in.txt': '{i}' },
  );
  expect([ran.code, ran.folder.has('runs'), ran.folder.has('.costep')], ran.err).toEqual([0, false, false]);
  expect(ran.err).toContain('2 of 3 steps left to do (1 left out)');
});

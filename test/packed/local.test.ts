import { execaCommandSync } from 'execa';
import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

/** What differs between any two runs. */
const OF_THE_RUN = /^(COSTEP_(CLAIM|JOURNAL|PORT)=).*/gm;

/** All that a process can tell of how it was started. */
const SEE = `#!/bin/sh
tr '\\0' '\\n' </proc/$$/environ | sort; pwd -P; umask; cat /proc/$$/limits; ls /proc/$$/fd; readlink /proc/$$/fd/0
grep -e ^SigIgn -e ^SigBlk -e ^Cpus_allowed_list /proc/self/status; test -p /dev/stdout && test -p /dev/stderr && echo pipes
`;

test.each([
  ['a program', '--each i=1..2 -J s{i} ./see'],
  ['a plain line', '--commands plain'],
  ['a line that needs a shell', '--commands shell'],
  ['a folder, variables and CPUs', `--each i=1..2 -J s{i} -D link -c2 -O --env 'A=é b' ../see`],
  ['a list of variables to export', '--each i=1..2 -J s{i} --export=HOME,B=2 ./see'],
  ['GPUs', '--each i=1..2 -J s{i} --gpus-per-task=2 --mem=1M ./see'],
])('without Slurm a step cannot tell that it is packed: %s', async (kind, words) => {
  const ran = await sh(
    `mkdir sub; ln -s sub link; f() { :; }; export -f f; export TMOUT=9 OLDPWD=/usr; ulimit -Sn 500
     ${kind === 'GPUs' ? 'export CUDA_VISIBLE_DEVICES=5,3,1,0' : ''}
     for pack in false true; do
       echo "pack: $pack" >settings.yaml; costep run -Q --config settings.yaml -o "$PWD/$pack/%x" ${words} || exit
       cat $pack/* >$pack.all; cat .costep/local/*/journal.jsonl | grep -c '"launcher":"packed"'; rm -r .costep
     done`,
    { see: SEE, plain: './see\nsh see\n', shell: './see; true\ncd sub && ../see\n' },
  );
  expectCode(ran);
  expect(ran.out).toMatch(/^0\n[1-9]/);
  const [unpacked, packed] = ['false', 'true'].map((pack) =>
    ran.folder.read(`${pack}.all`).replace(OF_THE_RUN, '$1'),
  );
  expect(packed).toContain('COSTEP_RANK=0');
  expect(packed).toBe(unpacked);
});

const LINES = [
  'echo plain  words -n',
  'echo -n -e',
  'true',
  'false',
  'seq 3',
  'nosuch program',
  './nosuch',
  './sub',
  './unexecutable',
  './no-shebang a',
  'mine b',
  'A=1 printenv A',
  'printenv _',
  './script',
  './program 2',
  'exit 4',
  'cd sub',
  'pwd',
  'umask 077',
  'umask',
  'echo $0 $# $- $((BASHPID == $$)) $BASH_SUBSHELL',
  'set -e; false; echo reached',
  `trap 'echo bye' EXIT; x=1; g() { :; }; exec 7>/dev/null; shopt -s nullglob`,
  'echo "[$x]" *.none; type -t g; test -e /dev/fd/7',
  'echo "unfinished" )',
];

test.each([
  ['', ''],
  [' with BASH_ENV set', 'export BASH_ENV=$PWD/startup'],
])('a packed line means what it means to bash -c%s', async (_, setting) => {
  const ran = await sh(
    `mkdir sub; touch unexecutable; cp /usr/bin/seq program; mine() { echo function $1; }; export -f mine; ${setting}
     costep run -Q --pack -c $(nproc) --commands list -o 'packed/%x'; costep report --json >report.json
     while IFS= read -r line; do ((++n)); /bin/bash --norc -c "$line" >plain-$n 2>&1 </dev/null; echo $?; done <list`,
    {
      list: `${LINES.join('\n')}\n`,
      'no-shebang': 'mine $1; echo $0\n',
      script: '#!/bin/sh\necho $0\n',
      startup: 'seq() { echo wrapped; }\n',
    },
  );
  const codes = ran.out.trim().split('\n').map(Number);
  const { steps } = ran.folder.json<{ steps: { exit_code: number }[] }>('report.json');
  // bash quotes a line that it cannot parse, with costep's traps in front.
  const text = (path: string) => ran.folder.read(path).replace(/^.*: `.*\n/gm, '');
  expect(LINES.map((line, n) => [line, steps[n]?.exit_code, text(`packed/line-${n + 1}`)])).toEqual(
    LINES.map((line, n) => [line, codes[n], text(`plain-${n + 1}`)]),
  );
});

test('without Slurm a daemon outlives its packed step, and the rest of its process group does not', async () => {
  const ran = await sh(
    `costep run --pack --commands list; touch go; await test -e survived && ! grep -s . /proc/$(<pid)/cmdline`,
    {
      list: `setsid -f bash -c 'touch up; await test -e go; touch survived' &>/dev/null; await test -e up\nsleep 100 & echo $! >pid\n`,
    },
  );
  expectCode(ran);
  expect(ran.err).toMatch(/line-2.*killed/);
});

test.each(['TERM', 'KILL'])(
  'without Slurm, SIG%s to costep lets packed steps save their work',
  async (signal) => {
    const ran = await sh(
      `costep run --pack -O --each i=1..2 saver {i} & await has-lines 2 started; kill -${signal} $!; await has-lines 2 saved`,
    );
    expectCode(ran);
  },
);

test('without Slurm, packed steps are verified, resumed and numbered as any others', async () => {
  const run = `costep run --resume --pack --verify=strict --each i=1..3 -o 'out.%s' bash -c 'echo {i} >>ran'`;
  const ran = await sh(`${run} && ${run} && ls out.* | wc -l && costep plan --pack --each i=1..2 true >plan`);
  expectCode(ran);
  expect([ran.out, ran.folder.lines('ran').length]).toEqual(['3\n', 3]);
  expect(ran.folder.read('plan')).not.toContain('srun');
});

const OWN_PIDS = 'unshare --map-root-user --pid --fork --mount-proc';
const canWrapPids = execaCommandSync(`${OWN_PIDS} true`, { reject: false }).exitCode === 0;

test.runIf(canWrapPids)("each step keeps its own exit code when the machine's pids wrap round", async () => {
  const wrap = 'echo 2 >/proc/sys/kernel/ns_last_pid && false';
  const ran = await sh(
    `${OWN_PIDS} bash -c 'costep run --pack -O --max-parallel 6 --commands list; true' 2>said
     costep report --csv --columns exit_code,error | sort -u`,
    { list: `${'false\n'.repeat(49)}${wrap}\n`.repeat(8) },
  );
  expect(ran.out).toBe('1,\nexit_code,error\n');
});

test('workers that open many lanes at once never hang', async () => {
  const ran = await sh(
    `for round in {1..10}; do
       costep run -Q --pack -O --max-parallel 64 --each i=1..64 sh -c 'sleep 0.3; echo {i}' | wc -l
     done | uniq`,
  );
  expect(ran.out).toBe('64\n');
});

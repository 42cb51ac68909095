import { expect, test } from 'vitest';
import { isInstalled } from '../rig/images.ts';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

const PAPER = "--allocation 'n[1-3]' --node-cpus 4 --node-gpus 4 --node-mem 8000";
const PAIR = '-n6 --gpus-per-task=1 ./a --and -n6 --gpus-per-task=1 ./b';

test('plan draws the nodes and starts nothing', async () => {
  const ran = await sh(`costep plan ${PAPER} ${PAIR}; ls -A >&2`);
  expect(ran.out).toMatch(/n1 +AAAA +AAAA\n +n2 +AABB +AABB\n +n3 +BBBB +BBBB/);
  expect(ran.out).toContain('hostfile: n2 n2 n3 n3 n3 n3');
  expect(ran.err).toBe('');
});

test('a long plan is one line of JSON in a pipe, and the same, indented, on a terminal', async () => {
  const plan = 'costep plan --json --allocation n1 --node-cpus 100 --each i=1..300 --estimate 2s ./a {i}';
  const piped = await sh(`cd /; ${plan}`);
  const shown = await sh(`cd /; script -qec '${plan}' /dev/null`);
  expect(piped.out).toMatch(/^[^\n]+\n$/);
  expect(JSON.parse(piped.out)).toMatchObject({ version: 1, seconds: 6, steps: { length: 300 } });
  expect(shown.out).toMatch(/^{\r\n {2}"version": 1/);
  expect(JSON.parse(shown.out)).toEqual(JSON.parse(piped.out));
});

test('plan and hosts print their JSON', async () => {
  const [plan, hosts] = (
    await sh(
      `costep plan --json ${PAPER} ${PAIR} --and -n2 --gpus-per-task=1 c; costep hosts --json ${PAPER}`,
    )
  ).out
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(plan.version).toBe(1);
  expect(plan.steps[0]).toMatchObject({
    name: 'a',
    hosts: ['n1', 'n1', 'n1', 'n1', 'n2', 'n2'],
    argv: expect.arrayContaining(['srun', './a']),
    waitsFor: [],
  });
  expect(plan.steps[2].waitsFor).toEqual(['a']);
  expect(hosts).toMatchObject({
    version: 1,
    nodes: [{ name: 'n1', cpus: 4, gpus: 4, memoryMiB: 8000 }, {}, {}],
  });
});

test("a user's logging variables put nothing into the JSON", async () => {
  const ran = await sh(`LOG_STREAM=stdout LOG_TOKENS=1 DEBUG='*' costep plan --json ${PAPER} -f steps.yaml`, {
    'steps.yaml': 'steps: [{ name: one, command: ./a }]',
  });
  expect(JSON.parse(ran.out).steps).toMatchObject([{ name: 'one' }]);
  expect(ran.err).toBe('');
});

test('a plan for a saved lopsided job names the node and the cure', async () => {
  const ran = await sh(`costep plan --scontrol $PROJECT/fixtures/slurm-22.05/job-gpus-12.txt ${PAIR}`);
  expect(ran.out).toMatch(
    /b cannot run beside a[\s\S]*n10 has 4 GPUs but only 1 CPU[\s\S]*#SBATCH --ntasks-per-node=4/,
  );
});

test('flags beat variables, which beat the config file', async () => {
  const ran = await sh(
    `mkdir deep; cd deep; ranks() { costep plan ${PAPER} --json "$@" app | grep -o 'ntasks=[0-9]*' | head -1; }
     ranks; COSTEP_NTASKS=3 ranks; COSTEP_NTASKS=3 ranks -n4; ranks --config ../other.json`,
    { '.costeprc.yaml': '\uFEFFntasks: 2\r\n', 'other.json': '{"ntasks": 5}' },
  );
  expect(ran.out).toBe('ntasks=2\nntasks=3\nntasks=4\nntasks=5\n');
});

test("the user's config folder is read, and no config is ever executed", async () => {
  const code = 'require("fs").writeFileSync("executed", "")';
  const files = {
    '.config/costep/config.yaml': 'separator: then',
    '.config/config.cjs': code,
    'costep.config.js': code,
    '.config/costep/config.js': code,
    'package.json': '{broken',
  };
  const ran = await sh('costep run -Q echo a then echo b | sort', files);
  expect([ran.out, ran.folder.has('executed')]).toEqual(['[echo-1] a\n[echo-2] b\n', false]);
});

test.each([
  ['costep rnu', 125, 'Did you mean run?'],
  ['costep run --ntask-per-node=2 touch started', 125, 'Did you mean --ntasks-per-node?'],
  ['costep run --fail-fast=maybe touch started', 125, 'neither true nor false'],
  ['costep run touch started --and ./missing', 127, 'no such program: "./missing"'],
  ['costep run touch started --and -n100000 true', 125, 'can never fit this machine'],
  ['costep run --gpus-per-task=1 touch started', 125, 'there is no GPU'],
  ['costep run --together --max-parallel 1 -O touch started --and -O true', 125, '--max-parallel forbids'],
  ['costep run --launcher mpirun --mpirun absent touch started', 127, 'absent is not on PATH'],
  [
    'costep run --launcher mpirun --mpirun env touch started',
    125,
    'none of Open MPI 4 or 5, MPICH and Intel MPI',
  ],
  ['costep run --report /dev/null/r.json touch started', 125, 'cannot write'],
  [`costep run ${PAPER} touch started`, 125, 'Use costep plan'],
  ['COSTEP_GRACE=5 costep run touch started', 125, 'COSTEP_GRACE: "5" needs a unit'],
  ['echo "retry: 1" >.costeprc; costep run touch started', 125, '.costeprc:1:1: unknown key "retry"'],
  ['echo true | iconv -t utf-16 >list; costep run --commands list', 125, 'list is not UTF-8'],
  ["costep hosts 'n[1-1000000000]'", 125, 'limit of 1,000,000 hosts'],
  ['costep verify --sacct /dev/null', 125, 'is empty'],
  ['costep verify slurm-1.out', 125, 'is not a job ID'],
])('%s is refused', async (line, code, message) => {
  const ran = await sh(line);
  expectCode(ran, code);
  expect(ran.err).toContain(message);
  expect([ran.out, ran.folder.has('started'), ran.folder.has('.costep')]).toEqual(['', false, false]);
});

test('verify answers --expect with 0, 1 or 2', async () => {
  const ran = await sh(`table=$PROJECT/fixtures/slurm-24.11/sacct-serial.parsable2.txt
    for expect in serial overlap; do costep verify --sacct $table --expect $expect >/dev/null; echo $?; done
    cut -d'|' -f1-3 $table | costep verify --sacct - --expect serial; echo $?`);
  expect(ran.out).toMatch(/^0\n1\n.*cannot tell.*\nThis would settle it: sacct -j [\s\S]*\n2\n$/);
});

test('every command has help with examples', async () => {
  for (const command of ['run', 'plan', 'verify', 'status', 'doctor', 'hosts', 'completion']) {
    expect((await sh(`costep ${command} --help`)).out).toMatch(
      new RegExp(`Examples:\\n\\n#.*\\ncostep ${command}`),
    );
  }
});

test('bash completes commands, options and their values', async () => {
  const ran = await sh(`source <(costep completion bash)
    offer() { COMP_WORDS=(costep "$@"); COMP_CWORD=$#; _costep_yargs_completions; echo "\${COMPREPLY[@]}"; }
    offer ver; offer run --gpu-v; offer run --launcher m`);
  expect(ran.out).toBe('verify\n--gpu-visibility\nmpirun\n');
});

test.skipIf(!isInstalled('zsh'))('zsh completes options', async () => {
  const script = `compdef() { :; }; _describe() { print -l -- $reply; }; source <(costep completion zsh)
    words=(costep verify --ex); _costep_yargs_completions`;
  expect((await sh('SHELL=zsh zsh -f complete.zsh', { 'complete.zsh': script })).out).toMatch(/^--expect:/m);
});

import { chmodSync, lstatSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { afterEach, describe, expect, test } from 'vitest';
import { cutCommandLine } from '../../src/request/argv.ts';
import { settle } from '../../src/request/options/raw.ts';
import { RUN_OPTIONS } from '../../src/request/options/table.ts';
import { readRequest } from '../../src/request/request.ts';
import { comesFromTemplate, copyTemplates } from '../../src/request/templates/copy.ts';
import { scratch } from '../rig/local.ts';

const home = process.cwd();
afterEach(() => process.chdir(home));

/** Reads the words after `costep run`, in a new folder if it is given files. */
async function request(line, files) {
  if (files) process.chdir(scratch(files).path);
  const { runOptions, steps } = cutCommandLine(line.split?.(' ') ?? line, '--and');
  return readRequest(steps, settle(RUN_OPTIONS, runOptions), []);
}

const column = ({ steps }, pick) => steps.map(pick);
const names = (read) => column(read, ({ name }) => name);

describe('--set and vars', () => {
  const FILE = `vars: { k: 4, n: 2, out: /scratch/me }
steps:
  - { name: mesh, command: [mesher] }
  - { name: "sim-{i}", each: { i: "1..{n}" }, command: [sim, "{k}"], after: mesh, output: "{out}/%x" }
  - { name: plot, command: [plot], after: "sim-{i}" }`;

  test('a value is in no name, and only the steps that use it change with it', async () => {
    const before = await request('-f s.yaml', { 's.yaml': FILE });
    const after = await request('-f s.yaml --set k=5,6 --set n=3');
    expect(names(after)).toEqual(['mesh', 'sim-1', 'sim-2', 'sim-3', 'plot']);
    expect(after.steps[0]).toEqual(before.steps[0]);
    expect(after.steps[1]).toMatchObject({
      command: ['sim', '5,6'],
      written: 'sim',
      options: { output: '/scratch/me/%x' },
    });
    expect(after.steps[1].values).toEqual({ i: '1', k: '5,6', out: '/scratch/me' });
  });

  test('a step with a set value is still a lone one, in whichever order the values come', async () => {
    const [first, second] = [
      await request('--set a=1 --set b=2 app {a}{b}'),
      await request('--set b=2 --set a=1 app {a}{b}'),
    ];
    expect([first.lone, first.steps[0].name, first.steps]).toEqual([true, 'app', second.steps]);
  });

  test.each([
    ['--set k app', '--set: "k" is not NAME=VALUE'],
    ['--set k=1 --each k=2 app {k}', 'k is both set and swept'],
    ['--set k=1 --table t.csv app {k}', 'k is both set and a column of t.csv'],
    ['-f s.yaml', /s.yaml:1:12: k takes a single value, not a list/],
  ])('%s is refused', async (line, message) => {
    await expect(
      request(line, { 't.csv': 'k\n1', 's.yaml': 'vars: { k: [1] }\nsteps: [{command: a}]' }),
    ).rejects.toThrow(message);
  });
});

describe('a sweep beside -f', () => {
  const files = {
    'each.yaml':
      'steps:\n- { name: "trim-{s}", each: { s: 1..60 }, command: "a {s} {k}" }\n- { each: { s: 1..60 }, command: "b {s}", after: "trim-{s}" }',
  };

  test('that breaks after is one error, which points to --set', async () => {
    await expect(request('-f each.yaml --each k=4', files)).rejects.toThrow(
      /^--each with -f [^\n]*trim-1 is named trim-1-4[^\n]*--set k=4[^\n]*$/,
    );
  });
});

describe('after and after-any', () => {
  const needs = async (steps) => {
    const read = await request('-f s.yaml', {
      's.yaml': `steps:\n${steps.map((step) => `- { command: x, ${step} }`).join('\n')}`,
    });
    const named = (indexes) => indexes?.map((index) => read.steps[index].name);
    return Object.fromEntries(
      column(read, ({ name, after, afterAny }) => [name, [named(after), named(afterAny)]]),
    );
  };
  const SIMS = 'name: "sim-{s}-{k}", each: { s: [a, "*"], k: [1, 2] }';

  test('take globs, which pass over the step itself', async () => {
    const found = await needs([SIMS, 'name: sim-all, after-any: "sim-*", after: ["*a-2"]']);
    expect(found['sim-all']).toEqual([
      ['sim-a-2', 'sim-a-1', 'sim-*-1', 'sim-*-2'],
      ['sim-a-1', 'sim-*-1', 'sim-*-2'],
    ]);
  });

  test("a step's own value picks its row, and matches only itself in a glob", async () => {
    const found = await needs([SIMS, 'name: "sum-{s}", each: { s: [a, "*"] }, after: "sim-{s}-?"']);
    expect([found['sum-a'][0], found['sum-*'][0]]).toEqual([
      ['sim-a-1', 'sim-a-2'],
      ['sim-*-1', 'sim-*-2'],
    ]);
  });

  test('a glob that matches nothing, and a cycle through after-any, are refused', async () => {
    await expect(needs(['name: a, after-any: "b*"'])).rejects.toThrow(
      /s.yaml:2:\d+: no other step matches "b\*"/,
    );
    await expect(needs(['name: a, after-any: b', 'name: b, after: a'])).rejects.toThrow('a -> b -> a');
  });
});

test.each([
  ['-J {a}_sim_{b} --each a=1,2 --each b=1 app', ['sim', 'sim']],
  ['-J {a} --each a=1 ./app', ['app']],
  ['--each a=1,2 app {a} --and app', ['app-1', 'app-1', 'app']],
  ['--commands list', ['line', 'line']],
])('the written steps of %s are %j', async (line, written) => {
  expect(column(await request(line, { list: 'a\nb' }), (step) => step.written)).toEqual(written);
});

describe('an empty cell', () => {
  const files = {
    't.csv': 'name,mem,ranks\na,8G,2\nb,,\nc,,3',
    't.jsonl': '{"name":"a","mem":"8G"}\n{"name":"b"}',
  };
  const memory = (read) => column(read, ({ options }) => options.mem ?? options['mem-per-cpu']);

  test('takes the value from defaults, or from the command line', async () => {
    const file = 'defaults: { mem-per-cpu: 1G }\nsteps: [{ table: t.csv, mem: "{mem}", command: x }]';
    const read = await request('-f s.yaml', { ...files, 's.yaml': file });
    expect(memory(read)).toEqual([8192, 1024, 1024]);
    expect(memory(await request('-f s.yaml --mem 2G'))).toEqual([8192, 2048, 2048]);
    expect(memory(await request('--table t.jsonl --mem 3G --mem {mem} x'))).toEqual([8192, 3072]);
    expect(column(await request('--table t.csv -n4 -n {ranks} x'), ({ options }) => options.ntasks)).toEqual([
      2, 4, 3,
    ]);
  });

  test('with no default leaves out a limit', async () => {
    expect(memory(await request('--table t.csv --mem {mem} x', files))).toEqual([8192, undefined, undefined]);
  });

  test('with no default is refused where the step would do something else', async () => {
    await expect(request('--table t.csv -D {mem} x', files)).rejects.toThrow(
      /^2 problems.*\nt.csv:3: the cell "mem" is empty, and -D needs it.*\nt.csv:4/,
    );
  });
});

describe('a table', () => {
  test.each([
    ['Time step\n1', ['app', '{time step}'], '{Time step}'],
    ['a,temperature\n1,2', ['app', '{a}', '{température}'], '{temperature}'],
    ['a,Température\n1,2', ['app', '{a}', '{température}'], '{Température}'],
    ['a,tempe\u0301rature\n1,2', ['app', '{a}', '{température}'], '{tempe\u0301rature}'],
    ['a,dt\n1,2', ['sh', '-c', 'app {a} "{DT}"'], '{dt}'],
    ['a,dt\n1,2', ['app', '{a}', '-o', '{ dt }'], '{dt}'],
    ['a,time step\n1,2', ['app', '{a}', '{time stpe}'], '{time step}'],
  ])('of %j names the column that %j means', async (table, words, meant) => {
    await expect(request(['--table', 't.csv', ...words], { 't.csv': table })).rejects.toThrow(
      `Did you mean ${meant}?`,
    );
  });

  test('may have the columns α and β', async () => {
    const [{ command, options }] = (
      await request(['--table', 't.csv', 'sh', '-c', 'app {α} {β}'], { 't.csv': 'α,β,xé\n1,a b,2' })
    ).steps;
    expect(command[2]).toBe('app 1 "${COSTEP_EACH_u03b2}"');
    expect(options.env.map(([name]) => name)).toEqual(['COSTEP_EACH_u03b1', 'COSTEP_EACH_u03b2']);
    expect((await request('--each é=1 app {é}')).steps[0].options.env).toEqual([['COSTEP_EACH__', '1']]);
  });
});

describe('--result', () => {
  test('takes a value as text, and changes no step', async () => {
    const files = { 't.csv': 'a,atom\n1,C+' };
    const [plain] = (await request('--table t.csv app {a}', files)).steps;
    const { steps } = await request('--table t.csv --result e=^{atom}:(\\d{2}) app {a}');
    expect(steps[0].options.env).toEqual(plain.options.env);
    expect(steps[0].options.result).toEqual([{ name: 'e', pattern: /^C\+:(\d{2})/m }]);
  });

  test('of a step replaces the default of the same name', async () => {
    const file = 'defaults: { result: { e: a, f: b } }\nsteps: [{ command: x, result: { e: c } }]';
    const [{ options }] = (await request('-f s.yaml', { 's.yaml': file })).steps;
    expect(options.result.map(({ name, pattern }) => name + pattern.source)).toEqual(['fb', 'ec']);
  });

  test.each([
    ['--result e=(a app', '--result: "(a" is not a regular expression: unterminated group'],
    ['--result e=a\\nb app', 'matched a line at a time'],
    ['--result e= app', 'e has no pattern'],
    ['--result seconds=. app', 'a column named seconds of its own'],
    ['--result k=. app --and --each k=1 app {k}', 'a column named k for the value {k}'],
    ['--result e=a --result e=b app', 'two results are named e'],
    ['--retry-growth 0.5 app', 'not a factor from 1 to 100'],
    ['--writes= app', '--writes: the value is empty'],
  ])('%s is refused', async (line, message) => {
    await expect(request(line)).rejects.toThrow(message);
  });
});

describe('--template', () => {
  const STUDY = '--table t.csv --mkdir -D runs/{name}';
  const TABLE = { 't.csv': 'name,T,é,note\na,300,$& ü,x\nb,400,{T},y' };

  test('fills in names, and keeps other braces, bytes, modes and links', async () => {
    await request('app', {
      ...TABLE,
      'case/sub/run.sh': 'echo {T} {k} ${T} {other} {a,b}\r\n',
      'big.dat': '',
    });
    writeFileSync('case/latin', Buffer.from('\xe9 {\xc3\xa9}', 'latin1'));
    writeFileSync('case/binary', '\0{T}');
    chmodSync('case/sub/run.sh', 0o555);
    symlinkSync('sub/run.sh', 'case/inner');
    symlinkSync('../big.dat', 'case/outer');
    const { steps } = await request(`${STUDY} --set k=7 --template case=. ./sub/run.sh`);
    for (const step of [...steps, ...steps]) expect(await copyTemplates(step)).toBeUndefined();
    expect(readFileSync('runs/b/inner', 'utf8')).toBe('echo 400 7 ${T} {other} {a,b}\r\n');
    expect(readFileSync('runs/a/latin', 'latin1')).toBe('\xe9 $& \xc3\xbc');
    expect(readFileSync('runs/b/latin', 'latin1')).toBe('\xe9 {T}');
    expect(readFileSync('runs/a/binary', 'utf8')).toBe('\0{T}');
    expect(lstatSync('runs/a/sub/run.sh').mode & 0o777).toBe(0o555);
    expect([readlinkSync('runs/a/inner'), readlinkSync('runs/a/outer')]).toEqual([
      'sub/run.sh',
      `${process.cwd()}/big.dat`,
    ]);
    expect([comesFromTemplate(steps[0], './sub/run.sh'), comesFromTemplate(steps[0], './other')]).toEqual([
      true,
      false,
    ]);
  });

  test('copies the text that the run began with, under a name that may hold values', async () => {
    const { steps } = await request('--each m=x,y --template in/{m}.in=deep/{m} app', {
      'in/x.in': 'x{m}',
      'in/y.in': 'y{m}',
    });
    writeFileSync('in/y.in', 'edited');
    await copyTemplates(steps[1]);
    expect(readFileSync('deep/y', 'utf8')).toBe('yy');
  });

  test('has a digest that changes with the filled text, and with nothing else', async () => {
    const digests = async (files) =>
      column(await request(`${STUDY} --template in app`, { ...TABLE, in: 'T={T}', ...files }), (step) =>
        step.templateDigest(),
      );
    const [a, b] = await digests({});
    expect(await digests({ 't.csv': 'note,T,name\nnew,300,a\n,401,b' })).toEqual([
      a,
      expect.not.stringContaining(b),
    ]);
    expect(await digests({ in: 'T = {T}' })).not.toContain(a);
  });

  test('lets steps write the same text to one path', async () => {
    const { steps } = await request('--each i=1,2 --set k=1 --template in=shared app {i}', { in: '{k}' });
    expect(await Promise.all(steps.map(copyTemplates))).toEqual([undefined, undefined]);
    expect(readFileSync('shared', 'utf8')).toBe('1');
  });

  test('does not write over itself through a link, and says what else stopped it', async () => {
    const { steps } = await request(`${STUDY} --template in app`, { ...TABLE, in: '{T}', 'runs/b/in/x': '' });
    symlinkSync('..', 'runs/a');
    expect(await copyTemplates(steps[0])).toMatchObject({
      reason: expect.stringContaining('the template itself'),
    });
    expect(await copyTemplates(steps[1])).toMatchObject({ path: `${process.cwd()}/runs/b/in` });
    expect(readFileSync('in', 'utf8')).toBe('{T}');
  });

  test.each([
    [
      `${STUDY} --template in.lamps app`,
      /^--template: cannot read "in.lamps": no such file or directory. Did you mean in.lammps\?$/,
    ],
    [`${STUDY} --template {name}.in app`, 't.csv:3: --template: cannot read "b.in"'],
    ['--table t.csv --template in.lammps app', /would write \S+in.lammps over the template/],
    ['--table t.csv --mkdir -D case/{name} --template case app', 'over the template "case"'],
    [
      '--table t.csv --mkdir -D runs --template in.lammps app',
      /would write different text to \S+runs\/in.lammps/,
    ],
    [
      '-D runs --template case=. a --and -D runs/sub --template a.in=x b',
      /different text to \S+runs\/sub\/x/,
    ],
    [`${STUDY} --template in.lammps=../in app`, `"../in" is outside the step's folder`],
    ['--each v=../a --mkdir -D runs/{v} app', '"../a" would lead the step out of its folder'],
    ['--each v=/tmp --template a.in -D {v} app', '"/tmp" would lead the step out'],
    ['--each v=. --mkdir -D runs/.{v} app', '"runs/.." would lead the step out'],
    ['--set v= --mkdir -D {v?}/runs app', '"/runs" would lead the step out'],
    ['--set v=../.. --mkdir -D runs/{v} app', 'would lead the step out'],
    ['--each v=../a -D runs --template case/{v}.in app', '"../a" would lead the template out'],
    ['--each v=../x -D runs --template a.in={v} app', '"../x" would lead the copy out'],
  ])('%s is refused', async (line, message) => {
    await expect(
      request(line, { ...TABLE, 'in.lammps': '{T}', 'a.in': '', 'case/sub/x': '{T}' }),
    ).rejects.toThrow(message);
  });

  test('a path from --set or --each-file may lead anywhere at the start', async () => {
    await request('app', { 'a.in': '' });
    const { steps } = await request(
      `--set out=/scratch --each-file f=${process.cwd()}/*.in --mkdir -D {out}/x --template {f} app`,
    );
    expect(steps[0].templates[0].target).toBe('/scratch/x/a.in');
  });
});

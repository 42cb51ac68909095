import { appendFileSync, writeFileSync } from 'node:fs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { cutCommandLine } from '../../src/request/argv.ts';
import { settle } from '../../src/request/options/raw.ts';
import { RUN_OPTIONS } from '../../src/request/options/table.ts';
import { readRequest } from '../../src/request/request.ts';
import { filledTemplate } from '../../src/request/templates/source.ts';
import { scratch } from '../rig/local.ts';

const home = process.cwd();
afterEach(() => {
  process.chdir(home);
  vi.unstubAllEnvs();
});

/** The steps of the words after `costep run`. Text between « and » is one word. */
async function stepsOf(line, files) {
  if (files) process.chdir(scratch(files).path);
  const words = line.match(/«[^»]*»|\S+/g).map((word) => word.replace(/^«|»$/g, ''));
  const { runOptions, steps } = cutCommandLine(words, '--and');
  return (await readRequest(steps, settle(RUN_OPTIONS, runOptions), [])).steps;
}

/** Each case is a line, what its refusal says, and the files that it needs. One with no message is innocent. */
function cases(list, common = {}) {
  test.each(list.map(([line, message, files]) => ({ line, message, files })))(
    '$line: $message',
    async ({ line, message, files }) => {
      const steps = stepsOf(line, { ...common, ...files });
      if (message) await expect(steps).rejects.toThrow(message);
      else expect((await steps).length).toBeGreaterThan(0);
    },
  );
}

const stepFile = (...steps) => ({ 's.yaml': `steps:\n${steps.map((step) => `- ${step}\n`).join('')}` });

describe('an empty value', () => {
  const files = { 't.csv': 'name,dir,mem\na,x,1G\nb,,\n', in: 'dir = {dir}', optional: 'dir = {dir?}.' };
  cases(
    [
      ['--table t.csv rm -rf w/{dir}', /^t.csv:3: the cell "dir" is empty, and the step needs it.*\{dir\?}/],
      ['--table t.csv sh -c «rm -rf w/{dir}»', 't.csv:3: the cell "dir" is empty'],
      ['--table t.csv sh -c «rm -rf w/$COSTEP_EACH_dir»', 'write ${COSTEP_EACH_dir-} where'],
      ['--table t.csv --env D={dir} app', 'and --env needs it'],
      ['--table t.csv --mkdir -D {name} --template in app', 'and in needs it'],
      ['--table t.csv app {dir?} w/{dir}', 'the cell "dir" is empty'],
      ['--table t.csv rm -r w/{name}', 'the cell "name" is empty', { 't.csv': 'name,k\na,1\n,2\n' }],
      [
        '--table t.csv app {k}',
        't.csv:2: the cell "k" is empty',
        { 't.csv': '{"j":1,"k":1}\n{"j":2,"k":null}' },
      ],
      ['-f s.yaml', 'the cell "k" is empty', stepFile('{ each: [{ k: 1 }, { k: }], command: "a {k}" }')],
      ['--each dir=a,,b rm -rf w/{dir}', 'a value of {dir} is empty'],
      ['--set dir= rm -rf w/{dir}', 'a value of {dir} is empty'],
      ['--set dir= -D w/{dir} app', '-D: a value of {dir} is empty'],
      ['--set dir= --each-file f={dir}/* rm {f}', '--each-file: a value of {dir} is empty'],
      ['--table t.csv app {name}'],
      ['--table t.csv --mem {mem} app {name}'],
      ['--table t.csv sh -c «app ${COSTEP_EACH_dir:+--in $COSTEP_EACH_name}»'],
      ['--table t.csv ./reads-its-variables'],
    ],
    files,
  );

  test('stands where {name?} is', async () => {
    const line = '--table t.csv --mkdir -D {name} --template optional --env D={dir?} -o log{dir?} app {dir?}';
    const [, step] = await stepsOf(line, files);
    const [{ source, values }] = step.templates;
    expect([step.command, step.options.env[0], step.options.output]).toEqual([['app', ''], ['D', ''], 'log']);
    expect(filledTemplate(source.entries[0].text, values)).toBe('dir = .');
    const scripts = await stepsOf('--table t.csv sh -c «app {dir?} end»');
    expect(scripts.map(({ command }) => command[2])).toEqual(['app x end', 'app "${COSTEP_EACH_dir}" end']);
  });

  test('leaves out an option that is only {name?}, and a heading may end in ?', async () => {
    expect((await stepsOf('--each n=2, -n {n?} app')).map(({ options }) => options.ntasks)).toEqual([
      2,
      undefined,
    ]);
    const [step] = await stepsOf('--table t.csv app {ok?}', { 't.csv': 'ok?\nyes\n' });
    expect(step.command).toEqual(['app', 'yes']);
  });
});

describe('a name with no value', () => {
  const SEEDS = '--each seed=1,2';
  const TEMPLATE = `${SEEDS} --mkdir -D r/{seed} --template in app`;
  cases([
    [
      `${SEEDS} app {sed}`,
      "the step: {sed} has no value. Did you mean {seed}? To keep it as text, add --set 'sed={sed}'.",
    ],
    [`${SEEDS} app {seed} out.{sede}`, 'Did you mean {seed}?'],
    [`${SEEDS} app {seed:03d}`, 'Did you mean {seed}?'],
    [`${SEEDS} app {sed?}`, 'Did you mean {seed}?'],
    [`${SEEDS} app «{{ seed }}»`, 'Did you mean {seed}?'],
    [`${SEEDS} sh -c «echo "it is {Seed}"»`, 'Did you mean {seed}?'],
    [`${SEEDS} -o {sed}.out app {seed}`, '-o: {sed} has no value'],
    [`${SEEDS} -o {case}.out app {seed}`, 'There is only {seed}'],
    [`${SEEDS} app {seed} --rate={learning_rate}`, 'There is only {seed}'],
    [`${SEEDS} sh -c «app >out.{replica}»`, 'There is only {seed}'],
    ['--each lr=1,2 app {LR}', 'Did you mean {lr}?'],
    ['--set steps=9 app {steps} {step}', 'Did you mean {steps}?'],
    ['--each time_step=1,2 app «{time step}»', 'Did you mean {time_step}?'],
    [TEMPLATE, 'in: {sed} has no value', { in: 'seed = {seed}\nagain = {sed}' }],
    [TEMPLATE, 'in/a/b: {SEED} has no value', { 'in/a/b': '{SEED}' }],
    [
      '--each T=1,2 --mkdir -D r --template in app',
      'in: {temperature} has no value',
      { in: 'ref_t = {temperature}' },
    ],
    [
      '-f s.yaml',
      /^s.yaml:3:3: \{k} has no value. Only another step sweeps it \(s.yaml:2:3\)/,
      stepFile('{ each: { k: 1..2 }, command: "a {k}" }', 'command: cat out.{k}'),
    ],
    [`${SEEDS} a {seed} --and b {seed}`, 'step 2: {seed} has no value. Only another step'],
    [`${SEEDS} sh -c «app \${seed}»`, '${seed} is a variable that nothing sets. For the value, write {seed}'],
    [`${SEEDS} sh -c «app {seed} --seed=$seed»`, '$seed is a variable that nothing sets'],
    [`${SEEDS} sh -c «echo "seed=$seed"»`, '$seed is a variable'],
    [`${SEEDS} app \${seed}`, '${seed} is a variable'],
    [`${SEEDS} -o \${seed}.out app {seed}`, '-o: ${seed} is a variable'],
    ['--each seed=1,2 -D r --template in app', 'in: ${seed} is a variable', { in: 'seed ${seed}' }],

    [`${SEEDS} --set sed={sed} app {seed} {sed}`],
    ['--each time_step=1,2 --set «time step={time step}» app «{time step}»'],
    ['--each point=1,2 awk {print} {point}'],
    ["--each n=1,2 sh -c «awk '{ n++ } END { print $n }' {n}; jq -r '{name}' f»"],
    [`${SEEDS} jq -c {name} {seed}.json`],
    [`${SEEDS} sh -c «echo $COSTEP_EACH_seed{a,b} {a..z} \${HOME} {} {"a":1}»`],
    [`${SEEDS} python -c «speed = 3; print(f"{speed} {x}", {seed})»`],
    [`${SEEDS} train {seed} --save ckpt_{epoch}.pt`],
    [`${SEEDS} sh -c «exec {fd}>lock; git log @{u}; curl -w %{size}; ls | xargs -I {f} rm {f}»`],
    [`${SEEDS} sh -c «seed={seed}; app \${seed}»`],
    [`${SEEDS} sh -c «for seed in 1 2; do app $seed; done»`],
    [`${SEEDS} --env seed={seed} sh -c «app \${seed}»`],
    [`${SEEDS} train seed={seed} dir=out/\${seed}`],
    [`${SEEDS} ./reads-its-variable`],
    [TEMPLATE, undefined, { in: 'variable seed equal {seed}\n${seed} \\hat{Seed} {x} { }' }],
    [
      '--each T=1,2 --mkdir -D r/{T} --template in app',
      undefined,
      { in: 'T = {T}; print(f"at {t}"); \\frac{a}{t} $x_{t}$ e^{t}' },
    ],
    ['--table t.csv app {a} --name {epoch}-{loss:.2f}', undefined, { 't.csv': 'a,note\n1,x\n' }],
    ['app {sed}'],
    [
      '-f s.yaml',
      undefined,
      stepFile(
        '{ name: "a-{k}", each: { k: 1..2 }, command: "a {k}" }',
        `{ after: "a-{k}", command: [python, -c, "for k in 1, 2: open(f'out.{k}')"] }`,
      ),
    ],
  ]);

  test('may be a variable that the steps inherit', async () => {
    vi.stubEnv('OUT', '/data');
    expect(await stepsOf('--set OUT=/data sh -c «app {OUT} ${OUT}»')).toHaveLength(1);
  });

  test('that is said to be text leaves the step as it would be', async () => {
    const [step] = await stepsOf(`${SEEDS} --set sed={sed} sh -c «app {seed} {sed}»`);
    expect([step.command[2], step.values]).toEqual(['app 1 {sed}', { seed: '1' }]);
  });
});

describe('a row that is none', () => {
  const row = (table, message) => ['--table t.csv app {a} {b}', message, { 't.csv': table }];
  cases([
    row('a,b\nx,1\n#y,2\n', /^t.csv:3: a table has no comments.*--skip.*in quotes/),
    row('a\tb\nx\t1\n # later\n', 't.csv:3: a table has no comments'),
    row('a,b\n#x,1\n#y,2\n', 't.csv:2: a table has no comments'),
    row('a,b\nx,1\n"#y",2\n'),
    row('a,b\n#fff,1\n#00ff00,2\n'),
    row('a,b\nx,fine\ny,"\nz,"\n', 't.csv:3: a quote opens a cell that swallows line 4'),
    row(
      'a\tb\tc\r\nx\tfine\t1\r\ny\t"\t2\r\nz\t"\t3\r\n',
      't.csv:3: a quote opens a cell that swallows line 4',
    ),
    row('a,b\nx,fine\ny,""""\n', 't.csv:3: " under "b" looks like a ditto mark'),
    row('a,b\nx,0.5\ny,〃\n', 't.csv:3: 〃 under "b" looks like a ditto mark'),
    row('a,b\nx,;\ny,""""\n'),
    row('a,b,note\nx,1,same\ny,2,〃\n'),
    row('{"a":"x","b":"fine"}\n{"a":"y","b":"\\""}\n'),
    row('a,b\nx,1\ny,2\nTotal,3\n,\n', 't.csv:4: the last row, Total, looks like a sum'),
    row(',a,b\n0,1,1\n1,2,2\nTotal,3,3\n', 'looks like a sum'),
    row('a,b\nx,1\ny,2\nAverage,1.5\n', 'looks like a sum'),
    row('a,b\nK,(ms)\n300,1\n400,2\n', "t.csv:2: the first row looks like the columns' units"),
    row('a,b\nauto,none\n300,1\n400,2\n'),
    row('a,b\nK,1\nNa,1\nLi,2\n'),
    ['--commands list', 'list:1: a space follows the backslash', { list: 'a \\ \n  b' }],
    row('a,b\nx,1\n"Total",3\n'),
    row('a,b\ntotal,1\nkinetic,3\n'),
    row('a,b\nmax,1\nmean,1\nsum,1\n'),
    row('a,b,mesh\n1,2,fine\n1,2,coarse\n', /^t.csv:3: this row makes the same step as t.csv:2.*"mesh"/),
    ['--table t.csv -J r{rep} app {a}', undefined, { 't.csv': 'a,rep\n1,1\n1,2\n' }],
    [
      '--commands list',
      /^list:2: costep does not follow #DISBATCH BARRIER.*##/,
      { list: 'a\n#DISBATCH BARRIER\nb' },
    ],
    ['--commands list', undefined, { list: '##DISBATCH BARRIER\n# disbatch is a tool\nb' }],
  ]);
});

describe('a sweep that does not say what was meant', () => {
  const FILE = stepFile(
    '{ name: "sim-{k}", command: "sim {k}" }',
    '{ name: sum, command: sum, after: "sim-{k}" }',
  );
  cases([
    [
      '--set ouy=x -f s.yaml',
      /^--set ouy: it changes nothing.*Did you mean out\?/,
      { 's.yaml': 'vars: { out: a }\nsteps: [{ command: "a {out}" }]' },
    ],
    ['--set k=1 app', "--env 'k={k}'"],
    ['--set k=1 --env k={k} app'],
    ['--set n=3 --each i=1..{n} app {i}'],
    ['-f s.yaml', undefined, { 's.yaml': 'vars: { spare: 1 }\nsteps: [{ command: a }]' }],
    ...['0.1..0.5', '1e-3..1e-1', '1...5', '{1..5}', '1..', '1..3,7'].map((list) => [
      `--each dt=${list} app {dt}`,
      /would be one value.*stride.*--each-json/,
    ]),
    ['-f s.yaml', '"1..5" would be one value', stepFile('{ each: { k: [1..5] }, command: "a {k}" }')],
    ...['0.1..0.5..0.1', '5..5', '1.5', 'main..dev', 'v1.0..v2.0', '..,../x', '1.2.3', '[64],(1)'].map(
      (list) => [`--each dt=${list} app {dt}`],
    ),
    ['--each-json dt=["0.1..0.5"] app {dt}'],
    ['--each l=[64,64],[8,8] app {l}', /"\[64" has an unbalanced bracket.*--each-json/],
    ['--each l="a,b",c app {l}', 'unbalanced bracket or quote'],
    [
      '-f s.yaml --each k=1,2',
      /^s.yaml:3:3: --each with -f sweeps every step.*--set k=1.*\{k} in its name/,
      FILE,
    ],
    ['-f s.yaml --table t.csv', '"table: t.csv"', { ...FILE, 't.csv': 'k\n1\n2\n' }],
    ['-f s.yaml --each k=1', undefined, FILE],
    [
      '-f s.yaml --each k=1,2',
      undefined,
      stepFile('command: sim {k}', '{ name: "again-{k}", command: sum }'),
    ],
    ['--mkdir --each k=1,2 app {k}', '--mkdir: there is no folder to make'],
  ]);
});

test('a template is refused if it has a name that cannot be filled in, and only then', async () => {
  await stepsOf('app', {});
  const read = (file) => stepsOf(`--set T=1 -D r --template ${file} app {T}`);
  writeFileSync('wide', '\ufeffT = {T}', 'utf16le');
  writeFileSync('wide-be', Buffer.from('\ufeffT = {T}', 'utf16le').swap16());
  writeFileSync('wide-plain', '\ufeffT = {x}', 'utf16le');
  writeFileSync('mesh', '{ 0.5 }\n'.padEnd(1024).repeat(33 * 1024));
  await expect(read('wide')).rejects.toThrow('wide: {T} cannot be filled in: the file is UTF-16');
  await expect(read('wide-be')).rejects.toThrow('UTF-16');
  expect([(await read('wide-plain')).length, (await read('mesh')).length]).toEqual([1, 1]);
  appendFileSync('mesh', '{T}');
  await expect(read('mesh')).rejects.toThrow('mesh: {T} cannot be filled in: the file is over 32 MiB');
});

describe('what Linux cannot hand to a program', () => {
  const long = 'x'.repeat(2 ** 20);
  cases([
    ['--commands list', 'list:2: the command is longer than 124 KiB', { list: `true\necho ${long}` }],
    [
      '--table t.csv sh -c «echo {v}»',
      't.csv:2: the value of COSTEP_EACH_v is longer',
      { 't.csv': `v\n${long} y` },
    ],
    ['--pack --commands list', undefined, { list: `echo ${long}` }],
  ]);
});

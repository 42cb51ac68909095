import { expect, test } from 'vitest';
import { COMMANDS, tableOf } from '../../src/cli/commands.ts';
import { parseInvocation } from '../../src/cli/invocation.ts';
import { cutCommandLine } from '../../src/request/argv.ts';
import { settle } from '../../src/request/options/raw.ts';
import { sh } from '../rig/local.ts';

/** What the words after a command mean. */
async function meaning(command, ...words) {
  if (command !== 'run' && command !== 'plan')
    return settle(tableOf(command), parseInvocation([command, ...words]).options);
  const { steps, runOptions } = cutCommandLine([...words, 'app'], '--and');
  return settle(tableOf(command), [...steps[0].options, ...runOptions]);
}

const OPTIONS = Object.keys(COMMANDS)
  .filter((command) => command !== 'srun')
  .flatMap((command) =>
    Object.entries(tableOf(command)).map(([name, { kind }]) => ({ command, name, kind })),
  );

test('no option that takes a value has a --no- form', async () => {
  for (const { command, name } of OPTIONS.filter(({ kind }) => kind.hint))
    await expect(meaning(command, `--no-${name}`)).rejects.toThrow(`there is no --no-${name}`);
});

test('every flag is turned on and off alike, and the last word counts', async () => {
  for (const { command, name } of OPTIONS.filter(({ kind }) => !kind.hint)) {
    const forms = [[`--${name}`], [`--${name}=yes`], [`--${name}=off`], [`--${name}`, `--no-${name}`]];
    const values = await Promise.all(forms.map(async (words) => (await meaning(command, ...words))[name]));
    expect(values, `${command} --${name}`).toEqual([true, true, false, false]);
  }
});

test('repeatable options add up, and of any other the last counts', async () => {
  expect(
    await meaning('run', '--only', 'a', '--only=b*', '--rerun=c', '--rerun=d', '--grace=1s', '--grace=2s'),
  ).toMatchObject({ only: ['a', 'b*'], rerun: ['c', 'd'], grace: 2 });
});

test.each(['false', '"quoted"', '1.10', 'a=b', '-'])('the value %s stays as typed', async (value) => {
  for (const command of ['run', 'verify']) {
    expect((await meaning(command, '--html', value)).html).toBe(value);
    expect((await meaning(command, `--html=${value}`)).html).toBe(value);
  }
});

test('an option is not taken for the value of the one before it', async () => {
  await expect(meaning('verify', '--html', '--json')).rejects.toThrow('--html needs a value');
});

test('verify --no-html writes nothing', async () => {
  const ran = await sh(
    'costep verify --no-html --sacct $PROJECT/fixtures/slurm-24.11/sacct-serial.parsable2.txt; echo $?; ls -A',
  );
  expect(ran.out).toBe('125\n');
});

test('the help of run leads with examples and ten options', async () => {
  const { out } = await sh('costep run --help');
  const [, leading] = /Examples:.*?\nMost used:\n(.*?)\n\n/s.exec(out);
  expect(leading.match(/^ +(-\w, )?--[\w-]+/gm)).toHaveLength(COMMANDS.run.mostUsed.length);
  expect(COMMANDS.run.mostUsed).toHaveLength(10);
});

test.each([
  ['status --jsno', 'unknown option "--jsno". Did you mean --json?'],
  ['status -x', 'unknown option "-x". See costep status --help.'],
  ['status 1 2', '"2" has no place in costep status'],
  ['status --run', '--run needs a value.'],
  ['status --json=maybe', '--json: "maybe" is neither true nor false.'],
  ['completion fish', 'fish'],
])('costep %s is refused', (line, message) => {
  expect(() => parseInvocation(line.split(' '))).toThrow(message);
});

test('names stay as typed, and a value may start with a dash', async () => {
  const { arguments: names } = parseInvocation([
    'cancel',
    '1.10',
    '0x10',
    'help',
    '--local',
    '1e3',
    '--',
    '-a',
  ]);
  expect(names).toEqual(['1.10', '0x10', 'help', '1e3', '-a']);
  expect(parseInvocation(['logs', '-f', 'help'])).toMatchObject({
    argument: 'help',
    options: [{ name: 'follow' }],
  });
  expect(await meaning('report', '--sort', '-energy')).toMatchObject({ sort: '-energy' });
});

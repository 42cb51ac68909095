import { describe, expect, test } from 'vitest';
import { sh } from '../rig/local.ts';

const COMMANDS = ['run', 'plan', 'submit --dry-run -n2 --'];

test.each([
  ['--table t.csv touch ran{k}', 'the cell "k" is empty'],
  ['--each seed=1,2 touch ran{sed}', 'Did you mean {seed}?'],
  ["-n2 bash -c 'hostname >ran'", 'all 2 ranks run the command, so each one truncates "ran"'],
  [`--set 'f=my data' flock lock -c 'touch ran {f}'`, 'would split, change or run "my data"'],
])('run, plan and submit refuse %s alike', async (words, message) => {
  const script = COMMANDS.map((command) => `costep ${command} ${words} 2>&1; echo "exit $?"`).join('\n');
  const ran = await sh(`${script}; ls`, { 't.csv': 'name,k\na,1\nb,\n' });
  const [said, ...others] = ran.out.split('exit 125\n');
  expect(said).toContain(message);
  expect(others).toEqual([said, said, 't.csv\n']);
});

test('ranks may each write a file of their own, or say that they mean one', async () => {
  const ran = await sh(
    `costep run -Q -n2 -O bash -c 'echo >out.$COSTEP_RANK; echo >/dev/null; echo >|flag'; ls`,
  );
  expect([ran.out, ran.err]).toEqual(['flag\nout.0\nout.1\n', '']);
});

describe('input that ends inside a line', () => {
  const CUT = /standard input:2: the input ended in the middle of "touch cut"/;

  test('is refused from a pipe, with nothing started', async () => {
    const ran = await sh(
      `printf 'touch first\\ntouch cut' | costep run --commands -; echo $?
       costep plan --commands <(printf 'touch first \\\\\\n'); echo $?
       printf 'v\\ncut' | costep run --table - touch {v}; echo $?
       printf 'steps:\\n- command: touch cut' | costep run -f -; echo $?
       printf 'touch first\\ntouch cut' | costep submit --dry-run -- --commands -; echo $?; ls`,
    );
    expect(ran.out).toBe('125\n'.repeat(5));
    expect(ran.err).toMatch(CUT);
    expect(ran.err.match(/ended in the middle/g)).toHaveLength(5);
  });

  test('is never run from a stream, which then fails', async () => {
    const ran = await sh(`printf 'touch first\\ntouch cut' | costep run --commands - --stream; echo $?; ls`);
    expect([ran.out, ran.err]).toEqual(['125\nfirst\n', expect.stringMatching(CUT)]);
  });

  test('is whole in a saved file, and in JSON', async () => {
    const ran = await sh(
      `costep run -Q --commands - <a; costep run -Q --commands b --stream
       printf '{"steps": [{"command": "touch 3"}]}' | costep run -Q -f -; ls [0-9]`,
      { a: 'touch 1', b: 'touch 2' },
    );
    expect(ran.out).toBe('1\n2\n3\n');
  });
});

test('a stream is not read past a directive of disBatch', async () => {
  const ran = await sh(
    `printf 'touch a\\n#DISBATCH BARRIER\\ntouch b\\n' | costep run --commands - --stream; echo $?; ls`,
  );
  expect([ran.out, ran.err]).toEqual([
    '125\na\n',
    expect.stringContaining('standard input:2: costep does not follow'),
  ]);
});

describe('a config file that is found', () => {
  const files = { '.costeprc': 'env: { FROM: config }', 'own/x': '' };

  test('is named by plan', async () => {
    const ran = await sh('cd own; costep plan true', files);
    expect(ran.err).toContain(`settings are read from ${ran.folder.path}/.costeprc`);
  });

  test.runIf(process.getuid() === 0)(
    "is refused if it is another user's, or their link, unless it is named",
    async () => {
      const ran = await sh(
        `chown 1234 .costeprc; cd own
       costep run printenv FROM; echo $?; costep run -Q --config ../.costeprc printenv FROM
       ln -s x .costeprc; chown -h 1234 .costeprc; echo 'retries: 1' >x; costep plan true; echo $?`,
        files,
      );
      expect([ran.out, ran.err]).toEqual([
        '125\nconfig\n125\n',
        expect.stringMatching(/another user's.*--config/),
      ]);
    },
  );
});

test('a path in a variable that steps would get changed is refused', async () => {
  const ran = await sh(
    `DATA=$'/caf\\351' costep run true; echo $?; COLOUR=$'\\233' costep run true; echo $?`,
  );
  expect([ran.out, ran.err]).toEqual(['125\n0\n', expect.stringContaining('not UTF-8 in DATA')]);
});

test('a cell with white space before a formula is text in the CSV of a report', async () => {
  const ran = await sh('costep run -Q --table t.csv true {v}; costep report --csv --columns v', {
    't.csv': 'v\n"\t=1+1"\n" @x"\n-5\n',
  });
  expect(ran.out).toBe("v\n'\t=1+1\n' @x\n-5\n");
});

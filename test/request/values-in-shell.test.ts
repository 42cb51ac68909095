import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { commandFiller, withoutValueExports } from '../../src/request/filling/command.ts';
import { fileTruncatedByEachRank } from '../../src/request/redirects.ts';
import { scratch, sh } from '../rig/local.ts';

const folder = scratch();

function fill(written, value) {
  return commandFiller(written, new Map([['v', 'COSTEP_EACH_v']]))(new Map([['v', value]]));
}

function printedBy(written, value) {
  const [program, ...words] = fill(written, value);
  const env = { PATH: process.env.PATH, COSTEP_EACH_v: value };
  return spawnSync(program, words, {
    env,
    cwd: folder.path,
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  }).stdout;
}

test.each([
  ['printf "<%s>" {v}'],
  ['printf "<%s>" "{v}"'],
  ["printf '<%s>' '{v}'"],
  ["printf '<%s>' $'{v}'"],
  ['printf "%s" "$(printf "<%s>" {v})"'],
  [`bash -c 'printf "<%s>" {v}'`],
  [`sh -c "printf '<%s>' '{v}'"`],
  [`sh -c "sh -c \\"printf '<%s>' {v}\\""`],
  ['eval printf "\\<%s\\>" {v}'],
  ['printf "%.0s<%s>" eval {v}'],
  ['tr -d "\\n" <<END\n<{v}>\nEND\n'],
  ["cat <<A <<B >/dev/null\n'\nA\nB\n: # it's\nprintf '<%s>' {v}"],
  ['p=; printf "<%s>" $p{v}'],
  ['p=; printf %s "<$p{v}>"'],
  ['printf "<%s>" {v}>out; cat out'],
  [`env -i /bin/bash -c 'printf "<%s>" {v}'`],
  [`env -i /bin/sh -c "printf '<%s>' {v}"`],
  [`sh -c "p=\\"\\"; env -i /bin/sh -c 'printf \\"<%s>\\" {v}'"`],
  [['env', '-i', '/bin/bash', '-c', 'printf %s "<{v}>"']],
  [['sh', '-c', `env -i /bin/sh -c 'printf "<%s>" {v}'`]],
])('a value arrives as one word of text in %j', (written) => {
  const hard = ['a b; rm x', '$(id)', '`id`', `'"`, '*', '\\', '', '-n', '{v}', 'wing.msh', '2'];
  fc.assert(
    fc.property(fc.string(), (value) => {
      expect(printedBy(written, value)).toBe(`<${value}>`);
    }),
    { numRuns: hard.length + 5, seed: 23, examples: hard.map((value) => [value]) },
  );
});

test('a value does not end a here-document', () => {
  expect(printedBy('cat <<END\n{v}\necho more\nEND', 'END')).toBe('END\necho more\n');
});

test('other braces are left alone', () => {
  const script = "echo ${HOME} ${v} {a,b} | awk '{print}'";
  expect(fill(script, '1').at(-1)).toBe(script);
});

test.each([
  ['./sim {v} >{v}.log', 'wing.msh', './sim wing.msh >wing.msh.log'],
  ['echo {1..{v}} $(({v} + 1))', '3', 'echo {1..3} $((3 + 1))'],
  ['echo $dir{v}', '/a', 'echo $dir/a'],
  ['./sim {v} "{v}"', 'a b', './sim "${COSTEP_EACH_v}" "${COSTEP_EACH_v}"'],
  ["timeout 9 sh -c 'cat {v}'", 'a b', `timeout 9 sh -c 'cat "\${COSTEP_EACH_v}"'`],
  [['nice', 'sh', '-c', 'cat {v}'], 'a b', 'cat "${COSTEP_EACH_v}"'],
])('the text that fingerprints hold stays the same for %j', (written, value, text) => {
  expect(withoutValueExports(fill(written, value)).at(-1)).toBe(text);
});

describe.each([
  ['trap "echo {v}" EXIT'],
  ["trap 'echo {v}' EXIT"],
  ['eval echo "{v}"'],
  ["flock lock -c 'echo {v}'"],
  ['true && timeout 9 flock -w 5 lock -c "echo {v}"'],
  ['bash <<EOF\necho {v}\nEOF'],
  ['cat <<EOF | bash -e\necho {v}\nEOF'],
  ['line="echo {v}"; eval "$line"'],
  ['x={v}; bash -c "echo ${x}"'],
  ['echo "$(case a in a) eval echo "{v}";; esac)"'],
  ['case a in (a) trap "echo {v}" EXIT;; esac'],
  ['bash <<<"echo {v}"'],
  ['echo echo {v} | sh'],
  ['echo {v} | xargs echo'],
  ['for i in 1; do echo "echo {v}"; done | bash'],
  ['bash < <(echo "echo {v}")'],
  ['cat >job.sh <<EOF\necho {v}\nEOF\nbash ./job.sh'],
  ['source <(echo echo {v})'],
  ["bash -o pipefail -c 'echo {v}'"],
  ["bash -c 'echo '{v}"],
  [`bash -c 'trap "echo {v}" EXIT'`],
  [['flock', 'lock', '-c', 'echo {v}']],
  [['bash', '-c', 'trap "echo {v}" EXIT']],
])('where %j reads its text twice', (written) => {
  test('a value that would be split or run is refused', () => {
    for (const value of ['my data', '$(touch RAN)', '`touch RAN`', 'a; touch RAN', 'a\ntouch RAN', 'a >RAN'])
      expect(() => fill(written, value)).toThrow(/reads the value of \{v} as shell code/);
  });

  test('a harmless one arrives', () => {
    expect(printedBy(written, 'é.msh')).toBe('é.msh\n');
  });
});

test.each([
  ['ssh -p 22 node cat {v}'],
  [['ssh', 'node', 'cat', '{v}']],
  [['sbatch', '--wrap=./sim {v}']],
  [['apptainer', 'exec', 'image', 'flock', 'lock', '-c', 'rm {v}']],
  [['tcsh', '-c', 'echo {v}']],
  ['[[ {v} -gt 3 ]]'],
  ['echo ${list[{v}]}'],
  ['let n={v}'],
  ['n={v}; echo $((n + 1))'],
])('%j would run a value too', (written) => {
  expect(() => fill(written, 'a[$(touch RAN)]')).toThrow('reads the value of {v} as');
});

test.each([
  [`trap "echo '{v}'" EXIT`],
  ['flock lock ./sim -c {v}'],
  ['ssh -i {v} node true'],
  [`x={v}; trap 'echo "$x"' EXIT`],
  ['echo {v} >input; ./sim input; sh other.sh'],
  ['grep {v} file | bash'],
  ['echo {v} | xargs -d "\\n" rm'],
  ['cat <<EOF >input\n{v}\nEOF'],
  ['ssh node "cat $(printf %q {v})"'],
  [['python', 'main.py', 'eval', '{v}']],
])('%j is left in peace', (written) => {
  expect(() => fill(written, 'a $(b)')).not.toThrow();
});

test.each([
  ['eval {v}'],
  ['c={v}; eval "$c"'],
  ['eval "{v}" 2>&1'],
  ['flock lock -c {v}'],
  [['bash', '-c', 'eval {v}']],
])('in %j the value is the whole command, and is run', (written) => {
  expect(printedBy(written, 'echo a; echo $((1 + 1))')).toBe('a\n2\n');
});

test('a value that is all of a script would be one word, so the refusal names eval', () => {
  expect(() => fill(['bash', '-c', '{v}'], 'echo a')).toThrow('eval {v}');
});

test.each(['echo $(({v}))', "cat <<'E'\n{v}\nE", 'echo "\\{v}"'])(
  '%j cannot take more than a plain word',
  (written) => {
    expect(() => fill(written, 'a b')).toThrow('cannot take "a b" as one word');
  },
);

test('cells arrive, and the one that would be run is refused with its line', async () => {
  const ran = await sh(
    `costep run -Q --table t.csv -o out env -i /bin/bash -c 'p=run_; echo "<{v}>" $p{w}'; cat out
     costep run -Q --table t.csv bash -c 'trap "echo {x}" EXIT'`,
    { 't.csv': 'v,w,x\nmy wing.msh,wing.msh,$(touch RAN)' },
  );
  expect([ran.out, ran.code, ran.folder.has('RAN')]).toEqual(['<my wing.msh> run_wing.msh\n', 125, false]);
  expect(ran.err).toContain('t.csv:2: trap reads the value of {x} as shell code');
});

test.each([
  ['./sim >out', 'out'],
  ['cd c1 && ./sim 2> "my log" | tee x', 'my log'],
  ['(./sim &>$HOME/out)', '$HOME/out'],
  ['echo $SLURM_PROCID $(hostname) >out', 'out'],
  ['./sim >$TMPDIR/out', '$TMPDIR/out'],
  ['./sim >out.$SLURM_JOB_ID', 'out.$SLURM_JOB_ID'],
  ['./sim >dir/$(hostname) 2>"err.`uname -n`" 3>$$ 4>${SLURMD_NODENAME}', undefined],
  ['r=$COSTEP_RANK; f=out.$((r + 1)); ./sim >"$f"', undefined],
  ['cd "$(mktemp -d)" && ./sim >out', undefined],
  ['if [ "$SLURM_PROCID" = 0 ]; then ./sim >out; fi', undefined],
  ['(( RANK )) || ./sim >out', undefined],
  ['nice sh -c "./sim >out"', 'out'],
  ['./sim >|out', undefined],
  ['./sim >>out 2>&1 >/dev/null <in', undefined],
  ['./sim >out.$SLURM_PROCID', undefined],
  ['echo "a > b" # >out', undefined],
  ['[[ a > b ]] && ./sim $((2 > 1)) > >(cat)', undefined],
])('each rank of %j truncates %j', (line, file) => {
  expect(fileTruncatedByEachRank(['/bin/bash', '--norc', '-c', line])).toBe(file);
});

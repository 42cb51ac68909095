import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

const STREAM = 'costep run --commands - --stream';

test('each line starts before the next is written, and the run ends after the input', async () => {
  const ran = await sh(
    `{ for i in 1 2 3; do echo "echo \\$COSTEP_STEP; touch $i"; await test -e $i || exit; done; echo 'sleep 1; echo last'; } | ${STREAM}`,
  );
  expectCode(ran);
  expect(ran.out.split('\n').sort()).toEqual([
    '',
    '[line-1] line-1',
    '[line-2] line-2',
    '[line-3] line-3',
    '[line-4] last',
  ]);
  expect(ran.err).toContain('4 steps: 4 succeeded');
});

test('a bad line fails by itself', async () => {
  const ran = await sh(
    `printf 'echo \\xff\\necho "open\\necho a\\0b\\necho good\\n' | ${STREAM} --max-parallel 1`,
  );
  expectCode(ran, 125);
  expect(ran.out).toBe('[line-4] good\n');
  expect(ran.err).toMatch(
    /standard input:1: the line is not UTF-8.*standard input:3: .*NUL.*1 succeeded and 3 failed/s,
  );
});

test('--resume skips the lines that succeeded, wherever they stand now', async () => {
  const ran = await sh(
    `lines() { printf 'echo %s >>ran; [[ -e go || %s != b ]]\\n' $(printf '%s\\n' "$@" | sed p); }
     lines a b | ${STREAM} --resume --max-parallel 1; touch go; lines c b a a | ${STREAM} --resume --max-parallel 1
     echo $?; xargs <ran; costep report --csv | cut -d, -f1,2 | xargs`,
  );
  expect(ran.out).toBe(
    '0\na b c b a\nname,state line-1,succeeded line-2,succeeded line-3,succeeded line-4,succeeded\n',
  );
  expect(ran.err).toMatch(/1 of (them|4 steps).* earlier/);
});

test('a producer that is far ahead waits, and a stop ends the run with the input open', async () => {
  const ran = await sh(
    `mkfifo lines; costep run --commands lines --stream --max-parallel 1 -Q & run=$!
     { yes 'touch up; sleep 100' | head -50000; touch written; } >lines &
     await bash -c 'costep status | grep "1 running, 1000 waiting"'; sleep 0.5; costep status | head -1; ls written
     kill $run; wait $run; echo $?; wait`,
  );
  expect(ran.out).toBe('This machine: 1 running, 1000 waiting, 0 ended.\n143\n');
});

test('the options, and a sweep, apply to every line', async () => {
  const ran = await sh(
    `printf 'echo a{i}\\necho b{i}\\n' | ${STREAM} --each i=1,2 -o '%x.out'; grep . *.out`,
  );
  expect(ran.out).toBe('line-1-1.out:a1\nline-1-2.out:a2\nline-2-1.out:b1\nline-2-2.out:b2\n');
});

test('-J numbers the lines, and a resumed run sets aside the output of lines that it is not given again', async () => {
  const ran = await sh(
    `for lines in 'a b' 'c b'; do printf 'echo %s\\n' $lines | ${STREAM} --resume -J try -o '%x.out'; done; grep . *.out .costep-replaced/*`,
  );
  expect(ran.out).toBe('try-1.out:c\ntry-2.out:b\n.costep-replaced/try-1.out:a\n');
});

test('a line whose input is missing fails by itself', async () => {
  const ran = await sh(`touch a; echo 'echo {f}' | ${STREAM} --each f=absent,a --reads {f}`);
  expectCode(ran, 125);
  expect([ran.out, ran.err]).toEqual(['[line-1-a] a\n', expect.stringMatching(/no such file.*1 failed/s)]);
});

test('a streamed line can be cancelled, and stays so', async () => {
  const ran = await sh(
    `slow='echo ran >>up; await false'
     { echo "$slow"; await test -e up; costep cancel line-1 >said; echo 'cat said'; } | ${STREAM} -O --resume; echo $?
     echo "$slow" | ${STREAM} -O --resume; cat up`,
  );
  expect(ran.out, ran.err).toBe('[line-2] Cancelled: line-1\n0\nran\n');
});

test('a run with nothing to do says what it waits for', async () => {
  const ran = await sh(`mkfifo lines; costep run --commands lines --stream 2>said &
    await grep 'waiting for' said; : >lines; wait $!; echo $?; cat said`);
  expect(ran.out).toMatch(/^0\n.*waiting for the next line of lines.*lines ended with no command/s);
});

test.each([
  ['costep run --stream true', '--stream reads lines from --commands'],
  [`${STREAM} --together`, '--together'],
  [`${STREAM} -n100000`, 'can never fit'],
  ['costep run --stream --commands .', 'is a folder'],
  ['costep run --stream --commands absent', 'cannot read absent'],
])('%s is refused at once', async (line, message) => {
  const ran = await sh(line);
  expectCode(ran, 125);
  expect([ran.err, ran.folder.has('.costep')]).toEqual([expect.stringContaining(message), false]);
});

import { describe, expect, test } from 'vitest';
import { sh } from '../rig/local.ts';

/** Prints the exit code, and what the steps noted in the file `ran`, which costep does not know of. */
const RUN =
  'export RAN=$PWD/ran; run() { : >ran; costep run --resume --verify off "$@" >/dev/null; echo $? $(sort ran); }';
const script = (text) => `#!/bin/bash\necho $COSTEP_STEP >>$RAN\n${text}\n`;
const lines = async (text, files = {}) => {
  const ran = await sh(`${RUN}\n${text}`, files);
  return { ...ran, lines: ran.out.trimEnd().split('\n') };
};
/** Goes on from `state` if that is there. With $HOLD it saves on SIGTERM, and exits 1 as for any fault. */
const SOLVER = script(`[[ -e state ]] || cp in state; echo round
  [[ $HOLD ]] && { trap 'echo >>state; exit 1' TERM; touch $HOLD; sleep 60 & wait; }; head -1 state >result`);

describe('a step runs again when the content of an input has changed', () => {
  test.each([
    ['its program', '--each k=1 ./sim {k}', 'sim'],
    ['a program on PATH', '--each k=1 tool {k}', 'bin/tool'],
    ["an interpreter's script", "--each k=1 -J sim sh -c 'cd bin && bash tool {k}'", 'bin/tool'],
    ['an --each-file path', "--each-file 'f=in *' -J sim --mkdir -D w sh -c '../sim; : {f}'", "'in put'"],
    ['a file behind =', "-J sim ./sim '--in=in put'", "'in put'"],
    ['a file behind <', `-J sim sh -c './sim <"$HOME/in put"'`, "'in put'"],
  ])('%s, and not when that is touched', async (_, words, path) => {
    const ran = await lines(
      `PATH=$PWD/bin:$PATH; run ${words}; touch ${path}; run ${words}; echo '#' >>${path}; run ${words}`,
      { sim: script(''), 'bin/tool': script(''), 'in put': 'a\n' },
    );
    expect(
      ran.lines.map((line) => line.split(' ').length > 1),
      ran.err,
    ).toEqual([true, false, true]);
  });

  test('also one that was missing when the step first ran', async () => {
    const ran = await lines('run ./sim in; echo 1 >in; run ./sim in; echo 2 >in; run ./sim in', {
      sim: script('cat $1'),
    });
    expect(ran.lines).toEqual(['1 sim', '0 sim', '0 sim']);
  });

  test('unless --keep says once that it does not matter, for a template too', async () => {
    const ran = await lines(
      `go() { run --each k=1 --mkdir -D w{k} --template in --result 'r=(r.*)' "$@" ../sim; }
       go; echo '#' >>sim; echo b >>in; go --keep 'sim*'; go; costep report --columns r --csv; echo '#' >>sim; go`,
      { sim: script('echo result'), in: '{k}\n' },
    );
    expect(ran.lines, ran.err).toEqual(['0 sim-1', '0', '0', 'r', 'result', '0 sim-1']);
  });

  test('a huge input is judged by samples, and one that is purged changes nothing', async () => {
    const ran = await lines(
      `truncate -s 100G raw; run ./sim raw; touch raw; run ./sim raw
       printf x | dd of=raw conv=notrunc status=none; run ./sim raw; rm raw; run ./sim raw`,
      { sim: script('') },
    );
    expect(ran.lines).toEqual(['0 sim', '0', '0 sim', '0']);
  });
});

test('a resume with no edit runs nothing, whatever files the commands write', async () => {
  const ran = await lines('for i in 1 2; do run --max-parallel 1 --commands list; echo later >>log; done', {
    sim: script('[[ -d $1 ]] && touch $1/$RANDOM || echo $RANDOM >>$1'),
    look: script(''),
    db: 'tables\n',
    log: '',
    'folder/file': '',
    list: './look db\n./sim db\n./sim log\n./sim log 2\n./look >>log\n./sim own\n./look own\n./sim folder\ncp sim built && ./built log\n',
  });
  expect(ran.lines[1]).toBe('0');
});

test('a step that was killed keeps its checkpoint, although a log that it names has grown', async () => {
  const ran = await lines(
    `go() { exec costep run --resume --grace 0 --mkdir -D w sh -c 'echo >>$0; test -e state || { touch state; sleep 60; }' ../log; }
     go & await grep -q '"written"' -r .costep; kill -9 $!; wait; (go); ls -A w`,
    { log: '' },
  );
  expect(ran.lines, ran.err).toEqual(['state']);
});

describe('a changed step starts clean', () => {
  test.each([
    ['a template', 'echo 2 >in', ''],
    ['a value that only its command has', 'echo 2 >w1/in', '--set'],
  ])('after %s has changed', async (_, edit, set) => {
    const options = (k) => (set ? `--set k=${k} ../solver {k}` : '--template in ../solver');
    const ran = await lines(
      `mkdir w1; ${set ? 'cp in w1' : ':'}; touch w1/notes; go() { run --each i=1 --mkdir -D w{i} "$@"; cat w1/result; }
       go ${options(1)}; ${edit}; go ${options(2)}; cat w1/.costep-replaced/result; ls w1 | xargs`,
      { solver: SOLVER, in: '1\n' },
    );
    expect(ran.lines, ran.err).toEqual(['0 solver-1', '1', '0 solver-1', '2', '1', 'in notes result state']);
  });

  test('without a file that its template has lost, but with one that it reads', async () => {
    const ran = await lines(
      `go() { run -J a --mkdir -D w --template case=. --reads ../sum --writes ../sum --reads a sh -c 'ls >>../sum'; }
       go; go; rm case/b; go; xargs <sum`,
      { 'case/a': '', 'case/b': '', sum: '' },
    );
    expect(ran.lines, ran.err).toEqual(['0', '0', '0', 'a b a']);
  });

  test('so that a gather sees nothing of a case that now fails, or is skipped for that', async () => {
    const ran = await lines('for k in 1 0; do run -f steps.yaml --set k=$k; xargs <sum; done', {
      'steps.yaml': `steps:
        - { name: case, writes: out/case, command: "test {k} = 1 && touch out/case" }
        - { name: plot, after: case, command: ": >out/plot" }
        - { name: gather, after-any: [case, plot], output: sum, command: ls out }`,
      'out/other': '',
    });
    expect(ran.lines).toEqual(['0', 'case other plot', '1', 'other']);
  });

  test('but one file that is run with other --set values keeps the results that lie apart', async () => {
    const ran = await lines('for k in 1 2; do run -f steps.yaml --set k=$k; done; ls out.* | xargs', {
      'steps.yaml': 'steps: [{ name: a, writes: "out.{k}", command: "touch out.{k}" }]',
    });
    expect(ran.lines.at(-1)).toBe('out.1 out.2');
  });

  test('as does one that is run in other folders', async () => {
    const ran = await lines('for k in 1 2; do run -f steps.yaml --mkdir -D w$k; done; ls w*/out | xargs', {
      'steps.yaml': 'steps: [{ name: a, command: "touch out" }]',
    });
    expect(ran.lines.at(-1)).toBe('w1/out w2/out');
  });

  test('a gather keeps its saved work while a case goes on failing, and starts clean once that succeeds', async () => {
    const ran = await lines('go() { run -f steps.yaml; wc -l <w/state; }; go; go; touch mended; go', {
      'steps.yaml': `steps:
        - { name: case, command: "ls | grep -q ^mend" }
        - { name: gather, after-any: case, mkdir: true, chdir: w, unfinished-code: 85, command: "echo >>state; exit 85" }`,
    });
    expect(ran.lines, ran.err).toEqual(['1', '1', '1', '2', '85', '1']);
  });

  test('and a step that has not changed finds its files, also after the one before it ran again', async () => {
    const ran = await lines('for i in 1 2; do costep run -f steps.yaml; done; xargs <w/count', {
      'steps.yaml': `steps:
        - { name: a, command: "true" }
        - { name: b, after: a, mkdir: true, chdir: w, command: "echo x >>count" }`,
    });
    expect(ran.lines).toEqual(['x x']);
  });
});

test('--writes is not met by an older file, nor by that of a failed attempt', async () => {
  const ran = await lines(
    `run --writes final --each k=1 sh -c 'touch final; : {k}'; run --writes final --each k=2 sh -c ': {k}'
     run --writes half --retries 1 sh -c 'test -e half || { touch half; false; }'`,
  );
  expect(ran.lines).toEqual(['0', '1', '1']);
  expect(ran.err).toContain('did not write half (--writes)');
});

test.each([
  ['--writes', "--each i=1 --writes out.{i} sh -c 'echo {k} >out.{i}'"],
  ['a template', '--each i=1 --template in=out.{i} true'],
  ['-o', '--table t.csv -o out.{i} echo {k}'],
])('going back to an earlier value brings back its result: %s', async (_, words) => {
  const ran = await lines(`for k in 4 5 4; do run --set k=$k ${words}; cat out.1; done`, {
    in: '{k}\n',
    't.csv': 'i\n1\n',
  });
  expect(ran.lines, ran.err).toEqual(['0', '4', '0', '5', '0', '4']);
});

describe('an -o file', () => {
  test("holds one attempt, whatever the job's mode", async () => {
    const ran = await lines(
      `export SLURM_OPEN_MODE=a; echo old >data; run --retries 1 -o data sh -c 'ls | grep -c tried; test -e tried || ! touch tried'
       cat data .costep-replaced/data`,
    );
    expect(ran.lines).toEqual(['0', '1', '0']);
  });

  test('or those that went on from a --checkpoint, whose times add up', async () => {
    const ran = await lines(
      `go() { exec costep run --resume --checkpoint 'st*' -o log ./solver; }
       HOLD=up go & await test -e up; sleep 1; kill $!; wait; costep report --columns state,exit_code --csv | tail -1
       (go); xargs <log; costep report --columns seconds --csv | tail -1`,
      { solver: SOLVER, in: '1\n' },
    );
    expect(ran.lines.slice(0, 2), ran.err).toEqual(['stopped,1', 'round round']);
    expect(Number(ran.lines[2])).toBeGreaterThan(1);
  });

  test('but not twice the output of a step that ended just as it was stopped', async () => {
    const ran = await lines(
      `go() { exec costep run --resume -o log sh -c 'trap "" TERM; echo line; touch up; await test -e go'; }
       go 2>said & await test -e up; kill $!; await grep -q SIGTERM said; touch go; wait; (go); xargs <log`,
    );
    expect(ran.lines).toEqual(['line']);
  });

  test('of several steps is begun anew when all have changed, and refused when some have', async () => {
    const ran = await lines(
      `go() { run --max-parallel 1 -o log --table t.csv --set k=$1 "\${@:2}" echo {name}{v}{k}; xargs <log; }
       go 1; go 2; sed -i s/a,x/a,y/ t.csv; go 2; go 2 --open-mode append`,
      { 't.csv': 'name,v\na,x\nb,x\n' },
    );
    expect(ran.lines).toEqual(['0', 'ax1 bx1', '0', 'ax2 bx2', '125', 'ax2 bx2', '0', 'ax2 bx2 ay2']);
    expect(ran.err).toContain('would hold the old output of a beside the new');
  });
});

describe.each(['run', 'plan'])('%s refuses', (command) => {
  test.each([
    [
      '--each a=1,2 --each b=1,2 --writes out.{a} echo {b}',
      'would both write out.1, in either order. Put {b} in the path',
    ],
    ["--each a=1,2 sh -c 'echo {a} >out'", 'say --ignore out'],
    ['--table c.csv -o ./c.csv echo {x}', "would overwrite c.csv, which is this run's table"],
    ['--template in=mine true', '--template would overwrite mine, which no recorded step has made'],
  ])('%s', async (words, message) => {
    const ran = await sh(`costep ${command} ${words}; echo $? $(cat c.csv mine)`, {
      'c.csv': 'x\n1\n',
      in: 'a',
      mine: 'b',
    });
    expect([ran.out, ran.folder.has('.costep')]).toEqual(['125 x 1 b\n', false]);
    expect(ran.err).toContain(message);
  });
});

test('what is plainly innocent is not refused', async () => {
  const ran = await lines(
    'mkdir a b; run --commands list; run -f steps.yaml; run -f steps.yaml; run --ignore out --each a=1,2 sh -c ": {a} >out"',
    {
      list: [
        ...['cd a && echo >out', 'cd b && echo >out'],
        ...[1, 2].map(
          (i) => `echo ${i} >/dev/null 2>&1 >>log 9>lock >$RANDOM.tmp; echo '>x'; [[ a > b ]] || (( 2 > 1 ))`,
        ),
      ].join('\n'),
      'steps.yaml': `steps:
      - { name: a, command: "echo a >>$RAN; echo 1 >f" }
      - { name: b, after: a, command: "true" }
      - { name: c, after: b, command: "echo 2 >f" }`,
    },
  );
  expect(ran.lines, ran.err).toEqual(['0', '0 a', '0', '0']);
});

test('nothing runs again when the folder has moved, or the file is named through a link', async () => {
  const ran = await lines(
    `cd a; RAN=$PWD/../ran; go() { : >../ran; costep run --resume -Q -f $1 --env HERE=$PWD/x; echo $? $(cat ../ran); }
     go steps.yaml; cd ..; mv a b; cd b; RAN=$PWD/../ran; ln -s steps.yaml link.yaml; go link.yaml; costep logs one; echo '#' >>sim; go steps.yaml`,
    { 'a/sim': script('echo out'), 'a/steps.yaml': 'steps: [{ name: one, output: o, command: ./sim }]' },
  );
  expect(ran.lines, ran.err).toEqual(['0 one', '0', 'out', '0 one']);
});

test('a node whose clock is ahead does not make its results outlast later ones', async () => {
  const ran = await lines(
    `NODE_OPTIONS='-r ./ahead.cjs' run ./sim; touch fail; costep run ./sim; rm fail; run ./sim; run ./sim`,
    { sim: script('test ! -e fail'), 'ahead.cjs': 'const { now } = Date; Date.now = () => now() + 120_000;' },
  );
  expect(ran.lines).toEqual(['0 sim', '0 sim', '0']);
});

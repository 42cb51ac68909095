import { execaCommandSync } from 'execa';
import { expect, test } from 'vitest';
import { hasConda, OLD_BASH } from '../rig/conda.ts';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';
import { inFakeJob } from './fake-slurm.ts';

const LAUNCHERS = `grep -oh '"launcher":"[a-z]*"' .costep/*/*/journal.jsonl | cut -d'"' -f4 | sort -u | xargs; rm -r .costep`;

test('without Slurm, sweeps, lists and files of one-rank steps take a worker by themselves', async () => {
  const ran = await sh(
    `run() { costep run -Q "$@" || exit; ${LAUNCHERS}; }
     run --each i=1..2 true; run --commands list; run -f steps.yaml
     run true; run true --and true; run -O -n2 --each i=1..2 true; COSTEP_PACK=false run --commands list`,
    { list: 'true\n', 'steps.yaml': 'steps: [{ command: "true" }]' },
  );
  expect(ran.out, ran.err).toBe(`${'packed\n'.repeat(3)}${'local\n'.repeat(4)}`);
});

const STEPS = `steps:
  - { name: input, command: 'cat; read -t 1; echo $?' }
  - { name: bytes, command: 'printf "a\\\\0b\\\\377"; head -c 300000 /dev/zero | tr "\\\\0" x' }
  - { name: result, result: ['energy=E (\\S+)'], command: 'echo E 1; echo E 2.5' }
  - { name: three, command: 'echo fine; echo "Error: no input" >&2; exit 3' }
  - { name: segv, command: [sh, -c, 'ulimit -c 0; kill -SEGV $$'] }
  - { name: killed, command: 'kill -KILL $$' }
  - { name: late, time: 0.5s, command: [sleep, '100'] }
  - { name: missing, command: [./vanishes] }
  - { name: interpreter, command: [./bad-interpreter] }
  - { name: interpreter-line, command: /PWD/bad-interpreter }
  - { name: loader, command: ./bad-loader }
  - { name: retried, retries: 1, command: 'exit $((2 - COSTEP_ATTEMPT))' }
  - { name: skipped, after: [three], command: 'true' }`;

test('their input, output, codes, messages and report are those of the local launcher', async () => {
  const columns = 'name,state,exit_code,attempts,ranks,nodes,energy,error,reason';
  const ran = await sh(
    `sed -i "s|/PWD|$PWD|" steps.yaml; sed s/ld-linux/ld-nosuc/ /bin/true >bad-loader; chmod +x bad-loader
     for pack in false true; do
       echo typed | COSTEP_PACK=$pack costep run -Q -O -f steps.yaml -o "$pack/%x.out" -e "$pack/%x.err" 2>said
       costep report --csv --columns ${columns} >$pack/report; ${LAUNCHERS}
     done; diff -r false true`,
    { 'steps.yaml': STEPS, 'bad-interpreter': '#!/nosuch\n', vanishes: '#!/usr/bin/env nosuch\n' },
  );
  expect(ran.out, ran.err).toBe('local\npacked\n');
  expect(ran.folder.read('true/report')).toMatch(/^three,failed,3,.*Error: no input,/m);
  expect(ran.folder.read('true/interpreter-line.err')).toMatch(/^\/bin\/bash: /);
});

test.each(['USR1', 'TERM', 'INT'])(
  'SIG%s to costep reaches them as under the local launcher',
  async (signal) => {
    const ran = await sh(
      `set -m; for pack in false true; do
       COSTEP_PACK=$pack costep run -Q -O --each i=1..2 ./trapper 2>said & await has-lines 2 up
       kill -${signal} $!; wait $!; echo $? $(<got); rm up got
     done 2>/dev/null`,
      {
        trapper: `#!/bin/bash\nexec 8<> <(:); trap 'echo ${signal} >>got; exit 0' ${signal}; echo >>up; read -t 60 -u 8`,
      },
    );
    const [unpacked, packed] = ran.out.split('\n');
    expect(packed).toContain(`${signal} ${signal}`);
    expect(packed).toBe(unpacked);
  },
);

const OWN_MOUNTS = 'unshare --map-root-user --mount';
const canMount = execaCommandSync(`${OWN_MOUNTS} true`, { reject: false }).exitCode === 0;

test.runIf(canMount && hasConda('bash-4.4'))('a bash before 4.4 gets no worker', async () => {
  const asOld = (script) =>
    `sed 's/4\\.4\\x00/4.2\\x00/g' ${OLD_BASH} >old; chmod +x old
     ${OWN_MOUNTS} sh -c 'mount --bind old /bin/bash && ${script}'`;
  const local = await sh(`${asOld('costep run -Q --each i=1..2 true')}; ${LAUNCHERS}`);
  expect(local.out, local.err).toBe('local\n');
  const planned = await inFakeJob(asOld('costep plan --each i=1..2 true'));
  expectCode(planned);
  expect(planned.out + planned.err).toContain('--pack needs bash 4.4');
});

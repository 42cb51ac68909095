import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

const ASK = 'cat </dev/tcp/{db.host}/{db.port}';
const DB = '--service -J db --overlap';

test.concurrent.each(['port', 'output:^listening as \\d+', 'command:true </dev/tcp/{db.host}/$COSTEP_PORT'])(
  'clients start once their service is ready, by %s',
  async (ready) => {
    const ran = await sh(
      `costep run ${DB} --ready '${ready}' bash -c 'sleep 0.3; exec serve {db.port}' --and --each i=1..3 bash -c '${ASK} >>got{i}'
     echo $? $(cat got* | wc -l) $(<events); costep report | tail -1`,
    );
    expect(ran.out, ran.err).toMatch(/0 3 server-up server-stopped\n4 steps: 4 succeeded.\n$/);
  },
);

test.concurrent('an address reaches variables and templates, and naming it is enough', async () => {
  const ran = await sh('costep run -f s.yaml >/dev/null; cat seen', {
    'conf.in': '{db.port}\n',
    's.yaml': `vars: { url: '{db.host}/{db.port}' }
steps:
  - { name: db, service: true, overlap: true, template: conf.in=conf, command: 'serve $(<conf)' }
  - { name: a, env: { AT: '{url}' }, command: 'cat </dev/tcp/$AT | wc -l >seen' }`,
  });
  expect(ran.out, ran.err).toBe('1\n');
});

test.concurrent('a value stays one word in a --ready command', async () => {
  const ran = await sh(
    `costep run --set 'f=a b;c' ${DB} --ready 'command:test -e {f}' bash -c 'touch {f}; sleep 60' --and true`,
  );
  expectCode(ran);
});

test.concurrent('a service that never gets ready is named with its last lines, and no client runs', async () => {
  const ran = await sh(
    `costep run --launch-timeout 1s ${DB} bash -c 'echo loading; sleep 60' --and touch ran`,
  );
  expectCode(ran, 124);
  expect(ran.err).toMatch(
    /db timed out: it was not ready after 1s: nothing listens on its port.*\n +> loading/,
  );
  expect(ran.folder.has('ran')).toBe(false);
});

test.concurrent('Ctrl-C stops the clients first', async () => {
  const ran = await sh(
    `set -m; costep run ${DB} serve {db.port} --and bash -c 'trap "${ASK} >/dev/null && echo client-left >>events; exit" INT; touch up; sleep 60' >/dev/null &
     await test -e up; kill -INT -$!; wait $!; echo $? $(<events)`,
  );
  expect(ran.out, ran.err).toBe('130 server-up client-left server-stopped\n');
});

test.concurrent('clients start again, with no retry of their own, when their service is back', async () => {
  const ran = await sh(
    `costep run ${DB} --retries 1 -o db.log serve {db.port} --and bash -c 'echo try >>events; await test -e go; ${ASK}' >/dev/null &
     await grep -q try events; kill -9 $(grep -oE '[0-9]+' db.log); await has-lines 4 events; touch go; wait $!; echo $? $(<events)`,
  );
  expect(ran.out, ran.err).toBe('0 server-up try server-up try server-stopped\n');
});

const CAMPAIGN = `steps:
  - { name: stage, setup: true, command: 'echo stage >>events # v1' }
  - { name: db, service: true, overlap: true, after: stage, command: 'serve {db.port} >/dev/null' }
  - { name: 'w{i}', each: { i: [1, 2] }, after: db, command: 'echo w{i} >>events; ${ASK} >/dev/null; test {i} = 1 -o -e ok' }`;

test.concurrent('support runs for each resume that has a client, and only a change to it runs them again', async () => {
  const ran = await sh(
    `go() { : >events; costep run --resume --max-parallel 1 -f s.yaml "$@"; echo $? $(grep -v server- events; grep -c up events); }
     go; touch ok; go; go; costep report | tail -1; go --rerun w1; go --rerun stage; sed -i s/v1/v2/ s.yaml; go`,
    { 's.yaml': CAMPAIGN },
  );
  expect(ran.out.split('\n'), ran.err).toEqual([
    '1 stage w1 w2 1',
    '0 stage w2 1',
    '0 0',
    '4 steps: 4 succeeded.',
    '0 stage w1 1',
    '0 0',
    '0 stage w1 w2 1',
    '',
  ]);
});

test.concurrent('a run that is killed as its service stops still reads as a full success', async () => {
  const ran = await sh(
    `costep run ${DB} --ready output:up bash -c 'trap "touch stopping" TERM; echo up; while sleep 0.1 || :; do :; done' --and true >/dev/null &
     await test -e stopping; kill -9 $!; wait; costep report | grep steps:`,
  );
  expect(ran.out, ran.err).toBe('2 steps: 2 succeeded.\n');
});

test.concurrent('a sweep does not wait in silence behind a service that takes more GPU memory than it claimed', async () => {
  const ran = await sh(
    `unset CUDA_VISIBLE_DEVICES; export FAKE_GPUS=$PWD PATH=$PROJECT/test/programs/gpus:$PATH
     costep run -O --service -J llm --gpu-mem 4G --ready 'command:cat apps.* | grep .' take 30000 sleep 60 \\
       --and -O --gpu-mem 8G --each i=1..8 true {i} 2>said &
     await grep -q 'gives up after 10m' said; kill $!; wait; cat said`,
    { gpus: '32768 32000\n' },
  );
  expect(ran.out).toMatch(/true-\d waits for GPU memory[\s\S]*llm[\s\S]*gives up after 10m/);
});

test.concurrent.each([
  ['--service true', 'would never run'],
  ['--service -J db -c "$(nproc)" true --and true', 'true cannot run beside db'],
  ['--service -J db true --and echo {bd.port}', 'there is no such service. Write db'],
  ['-J db true --and echo {db.port}', 'db is no service'],
  ['--service -J db --each i=1,2 true --and echo {db.port}', 'that may be db-1 or db-2'],
  ['--service --ready outptu:up true --and true', 'Did you mean output:?'],
  ['--ready started true --and true', '--ready is for a service'],
  ['--together --service --overlap true --and true', '--together'],
])('%s is refused', async (line, message) => {
  const ran = await sh(`costep run ${line}`);
  expect([ran.code, ran.err]).toEqual([125, expect.stringContaining(message)]);
});

test.concurrent("a program's own braces are left alone", async () => {
  const ran = await sh(`costep run ${DB} --ready started sleep 60 --and -J a echo '{args.port}'`);
  expect(ran.out, ran.err).toBe('[a] {args.port}\n');
});

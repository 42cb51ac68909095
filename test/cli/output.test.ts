import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

test("lines stay whole under each step's name, and steps get no input", async () => {
  const ran = await sh(
    `echo typed | costep run -O --each c=a,b,c -J {c} bash -c 'cat; for i in {1..2000}; do printf {c}{c}; printf "{c}\\n"; done; printf {c}{c}{c}'`,
  );
  const lines = ran.out.trim().split('\n');
  expect(lines).toHaveLength(6003);
  expect(lines.filter((line) => !/^\[(.)\] \1{3}$/.test(line))).toEqual([]);
  expect(ran.err).not.toContain('\x1b');
});

test('a step can open /dev/stdout and /dev/stderr, and no pipe is left in the state folder', async () => {
  const ran = await sh(
    `export COSTEP_STATE_DIR=$PWD/state
     costep run -Q -O --each i=1..9 -J s bash -c 'echo out >/dev/stdout; echo err >/dev/stderr'; find state -type p`,
  );
  expect(ran.out).toMatch(/^(\[s-\d] out\n){9}$/);
  expect(ran.err.match(/\[s-\d] err\n/g)).toHaveLength(9);
});

test('a step that follows another gets none of its output, not even from what that one left behind', async () => {
  const ran = await sh(
    `costep run -Q --max-parallel 1 --each i=1..20 -J s bash -c 'echo {i}; echo {i} >&2; (trap "" TERM; echo {i}) &' 2>&1`,
  );
  const lines = ran.out.trim().split('\n');
  expect(lines.length).toBeGreaterThanOrEqual(40);
  expect(lines.filter((line) => !/^\[s-(\d+)] \1$/.test(line))).toEqual([]);
});

test('-o gives a file a step, inside its folder whatever is swept', async () => {
  const ran = await sh(
    `costep run --each 'v=007,../up,a b; touch x' -J 's-{v}' -o 'logs/%x.out' bash -c 'echo {v}'; cat logs/* | sort; ls`,
  );
  expect(ran.out).toBe('../up\n007\na b; touch x\nlogs\n');
});

test('a slow reader slows the steps, and a closed pipe ends the run quietly', async () => {
  const ran = await sh(
    `costep run -Q -O bash -c 'yes | head -c 200M; touch finished' --and -O true | { sleep 2; ls; }; echo \${PIPESTATUS[0]}`,
  );
  expect([ran.out, ran.err]).toEqual(['141\n', '']);
});

test('the closing table stays short for 1,000 steps', async () => {
  const ran = await sh(
    `costep run --each i=1..1000 sh -c 'echo why {i} >&2; [ $(({i} % 400)) != 0 ]' 2>&1 | sed -n '/1000 steps: /,$p'`,
  );
  expect(ran.out).toContain('998 succeeded and 2 failed');
  expect(ran.out).toContain('> why 800');
  expect(ran.out.split('\n').length).toBeLessThan(30);
});

test.each([100, 0])(
  'on a terminal of %d columns the run ends, with live progress where it has a size',
  async (columns) => {
    const inner = `stty cols ${columns} rows 30; costep run -O sleep 1 --and -O echo hello; touch ended`;
    const ran = await sh(`await test -e ended | TERM=xterm script -qec '${inner}' /dev/null`);
    expectCode(ran);
    expect(ran.out).toContain('hello');
    expect(ran.out).toContain('\x1b[1m2 steps: 2 succeeded.');
    expect(/1 done, 1 running, 0 waiting/.test(ran.out)).toBe(columns > 0);
  },
);

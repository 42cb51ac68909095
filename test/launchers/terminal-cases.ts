import { expect } from 'vitest';

const SIX_LINES = [1, 2, 3, 4, 5, 6].map((n) => `type echo $((${n} * 11))\nsee ${n * 11}\\n`).join('\n');
const HOLD = `bash -c 'touch up; await test -e go'`;

/** What is typed at an interactive shell, by what must hold. `start` is `srun -n1` or what stands for it. */
export const SESSIONS = {
  'in the background it leaves the echo on': (start) =>
    `type ${start} ${HOLD} &
     until test -e up
     type touch go; wait; echo $((6 * 7)); sleep 100
     see 42
     modes`,
  'in the background it takes nothing that is typed': (start) =>
    `type ${start} ${HOLD} &
     until test -e up
     ${SIX_LINES}
     type touch go; wait $!; echo code $?
     see code 0`,
  'after Ctrl-Z and bg it takes nothing that is typed': (start) =>
    `type ${start} ${HOLD}
     until test -e up
     key Z
     see Stopped.*\\n.*prompt>
     ${SIX_LINES}
     type bg
     ${SIX_LINES}
     type touch go; fg; echo code $?
     see code [01]`,
  'it gets what is typed, before Ctrl-Z and after fg': (start) =>
    `type ${start} bash -c 'touch up; while read -r line; do echo "got $line"; done'
     until test -e up
     type one
     see got one
     key Z
     see Stopped.*\\n.*prompt>
     ${SIX_LINES}
     type fg
     see while read
     type two
     see got two
     key D
     see prompt>
     type echo code $?
     see code 0`,
};

/** `run` takes a script and its files, as `sh` does. */
export async function expectSession(run, orders) {
  const ran = await run('type-at <orders', { orders });
  expect(ran.code, ran.err).toBe(0);
  if (orders.includes('modes')) expect(ran.out).toContain('modes: echo=True lines=True');
}

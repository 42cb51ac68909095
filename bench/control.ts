import { number } from '../src/base/words.ts';
import { hasConda, prefixOf } from '../test/rig/conda.ts';
import { type Figure, time, times } from './figure.ts';
import type { Shell } from './shell.ts';

const STEPS = 100_000;
const RANKS = 1000;
const ROUNDS = 5;
const COMMANDS = { status: 'status', logs: 'logs held-1', cancel: 'cancel ended' };

/** `status`, `logs` and `cancel` on a small run without Slurm, before and after a large run in another folder. */
export async function control(shell: Shell): Promise<Figure[]> {
  const laps = await shell(`set -e; export COSTEP_STATE_DIR=$PWD/state
    lap() { for ((round = 0; round < ${ROUNDS}; round++)); do
      from=$EPOCHREALTIME; costep "\${@:2}" >/dev/null; echo $1 $from $EPOCHREALTIME; done; }
    laps() { ${Object.entries(COMMANDS)
      .map(([name, words]) => `lap ${name}-$1 ${words};`)
      .join(' ')} }
    mkdir small large; cd small
    costep run -O -J ended true --and -O -J held-1 -o out sh -c 'echo up; exec sleep 900' &>said &
    trap "kill $!" EXIT; until [[ -s out ]]; do sleep 0.1; done
    laps before
    (cd ../large; costep run -Q --pack --each i=1..${STEPS} true {i} &>said)
    laps after
    cd ../large; lap campaign status --run .`);
  const medianOf = (label: string) => {
    const own = laps.split('\n').flatMap((line) => {
      const [name, from, to] = line.split(' ');
      return name === label ? [Number(to) - Number(from)] : [];
    });
    return own.sort((a, b) => a - b)[ROUNDS >> 1] ?? Number.NaN;
  };
  const unaffected = Object.keys(COMMANDS).map((name): Figure => {
    const [before, after] = [medianOf(`${name}-before`), medianOf(`${name}-after`)];
    return {
      work: `\`${name}\` without Slurm, after a run of ${number(STEPS)} steps in another folder`,
      costep: time(after),
      baseline: `before that run ${time(before)}`,
      result: times(after / before),
      goal: { target: 'at most 1.5×', isMet: after / before <= 1.5 },
    };
  });
  const work = `\`status\` of a campaign of ${number(STEPS)} steps`;
  return [
    ...unaffected,
    { work, costep: time(medianOf('campaign')), baseline: '', result: '' },
    ...(await stacks(shell)),
  ];
}

/** All the ranks are on this one machine, where a cluster would read each node's at once. */
async function stacks(shell: Shell): Promise<Figure[]> {
  if (!hasConda('tracers')) return [];
  const laps = await shell(`set -e; export COSTEP_STATE_DIR=$PWD/state PATH=$PATH:${prefixOf('tracers')}/bin
    ulimit -n hard; costep run -O -n${RANKS} sleep 900 &>said & trap "kill $!; wait" EXIT
    until costep show sleep --json 2>/dev/null | grep -q '"rank":${RANKS - 1},'; do kill -0 $!; sleep 1; done
    from=$EPOCHREALTIME; costep show sleep --stacks >shown; echo $from $EPOCHREALTIME; grep -c 'no stack' shown || true`);
  const [from = 0, to = 0, unread] = laps.split(/\s+/).map(Number);
  return [
    {
      work: `\`show --stacks\` of ${number(RANKS)} ranks on one machine`,
      costep: time(to - from),
      baseline: '',
      result: unread ? 'some stacks were not read' : '',
      goal: { target: 'at most 10 s', isMet: to - from <= 10 && !unread },
    },
  ];
}

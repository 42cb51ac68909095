import { type Figure, time, times } from './figure.ts';
import type { Shell } from './shell.ts';

const SHIM = 'eval "$(costep shim)"';
const LINE = '-n1 -N1 true';
const ROUNDS = 31;
const LINES = 40;

/** What `costep srun` costs beside plain srun: time and controller calls for a lone line, and memory for many. */
export async function standIn(shell: Shell): Promise<Figure[]> {
  return [await loneLine(shell), await controllerCalls(shell), await backgroundLines(shell)];
}

async function loneLine(shell: Shell): Promise<Figure> {
  const said = await shell(`${SHIM}; srun ${LINE}
    for round in {1..${ROUNDS}}; do
      for program in srun /usr/bin/srun; do echo -n "$EPOCHREALTIME "; $program ${LINE} || exit; done
      echo $EPOCHREALTIME
    done`);
  const rounds = said.trim().split('\n').map(numbersIn);
  const ours = median(rounds.map(([from = 0, to = 0]) => to - from));
  const plain = median(rounds.map(([, from = 0, to = 0]) => to - from));
  return {
    work: 'A lone srun line under the shim',
    costep: time(ours),
    baseline: `plain srun ${time(plain)}`,
    result: `${time(ours - plain)} more`,
    goal: { target: 'at most 150 ms more', isMet: ours - plain <= 0.15 },
  };
}

/** sdiag counts its own call too, and slurmd's belong to the step. */
async function controllerCalls(shell: Shell): Promise<Figure> {
  const lines = 10;
  const said = await shell(`${SHIM}
    calls() { sdiag | sed -n '/by message type/,/by user/s/.*count:\\([0-9]*\\).*/\\1/p' | paste -sd+; }
    measure() { before=$(($(calls))); for ((i = 0; i < $2; i++)); do $1 ${LINE}; done; echo $(($(calls) - before - 1)); }
    measure srun 1; measure srun ${lines}; measure /usr/bin/srun ${lines}`);
  const [first = Number.NaN, ours = Number.NaN, plain = Number.NaN] = numbersIn(said);
  const more = (ours - plain) / lines;
  return {
    work: 'Controller calls for a line',
    costep: `${(ours / lines).toFixed(1)} (${first} for a job's first)`,
    baseline: `plain srun ${(plain / lines).toFixed(1)}`,
    result: `${more.toFixed(1)} more`,
    goal: { target: 'at most 2 more', isMet: more <= 2 },
  };
}

/** Twelve lines run and the others wait, under either srun. The ranks are not below the script, and do not count. */
async function backgroundLines(shell: Shell): Promise<Figure> {
  const line = '-n1 -N1 -c1 --exact --mem=0 --gres=none';
  const said = await shell(`
    below() { for child in $(cat /proc/$1/task/*/children 2>/dev/null); do echo $child; below $child; done; }
    weigh() {
      await has-lines 12 $1; sleep 6; jobs -p >pids
      for pid in $(for job in $(<pids); do echo $job; below $job; done); do cat /proc/$pid/smaps_rollup; done |
        awk '/^Pss:/ { kib += $2 } END { print kib }'
    }
    hold() { for i in {1..${LINES}}; do $1 ${line} sh -c "echo >>$2; await test -e $2.over" 2>/dev/null & done; }
    hold /usr/bin/srun plain
    for i in {1..${LINES}}; do node -e 'setInterval(() => fs.existsSync("plain.over") && process.exit(), 1000)' & done
    weigh plain; touch plain.over; wait
    ${SHIM}; hold srun ours; weigh ours; touch ours.over; wait`);
  const [baseline = Number.NaN, ours = Number.NaN] = numbersIn(said).map((kib) => kib / 1024);
  return {
    work: `${LINES} background srun lines, PSS`,
    costep: `${Math.round(ours)} MiB`,
    baseline: `${LINES} idle node processes and ${LINES} sruns ${Math.round(baseline)} MiB`,
    result: times(ours / baseline),
  };
}

export function numbersIn(text: string): number[] {
  return text.trim().split(/\s+/).map(Number);
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

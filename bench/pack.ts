import { range } from '../src/base/lists.ts';
import { number } from '../src/base/words.ts';
import { NODES } from '../test/rig/config.ts';
import { allAtOnce, SRUN, UNSET } from './by-hand.ts';
import { type Figure, megabytes, time, times } from './figure.ts';
import { type Result, race, WEIGHED } from './race.ts';
import type { Shell } from './shell.ts';

const LANES_A_NODE = 4;
const LANES = NODES.length * LANES_A_NODE;
/** The slow ways get fewer tasks, so that each takes a few seconds. */
const TASKS = { costep: 5000, xargs: 3000, parallel: 600, srun: 120 };
const NAPS = { tasks: 2400, seconds: 0.1 };
const CHATTER = { lanes: 128, seconds: 10 };
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);

/** `plain` and `quoted` are one command each, which needs no shell of its own. `expanded` stands for every other line. */
const LINES = {
  plain: (n: number) => `echo ${n}`,
  quoted: (n: number) => `echo "${n}"`,
  expanded: (n: number) => `echo $((${n}))`,
};
const listOf = (tasks: number, line: (n: number) => string) =>
  range(tasks)
    .map((n) => `${line(n + 1)}\n`)
    .join('');
const LISTS = Object.fromEntries(
  Object.entries(LINES).map(([name, line]) => [name, listOf(TASKS.costep, line)]),
);

const packed = (tasks: number, command: string, costep = 'costep') =>
  `${costep} run --pack --each i=1..${tasks} ${command}`;
/** Fails unless each task's line arrives. */
const counted = (tasks: number, command: string) => `[[ $(${command} | wc -l) == ${tasks} ]]`;
const packedList = (list: keyof typeof LINES) =>
  counted(TASKS.costep, `costep run --pack --commands ${list}`);
const PACKED_TO_FILES = `costep run --pack --commands plain -o 'logs/%x' && [[ $(<logs/line-7) == 7 ]]`;

/** Lines that print, with the journal, the output and the verdict. */
export async function pack(shell: Shell): Promise<Figure[]> {
  const onEachNode = (tasks: number, runner: string) =>
    `${UNSET}; ${counted(tasks, `srun -N${NODES.length} -n${NODES.length} -c${LANES_A_NODE} --mem=0 bash -c 'head -n ${tasks / NODES.length} plain | ${runner}'`)}`;
  const lane = (node: string) =>
    `for i in {1..${TASKS.srun / LANES}}; do ${SRUN} -n1 -N1 -w ${node} bash -c "echo $i" || exit; done`;
  const results = await race(shell, {
    entrants: {
      plain: packedList('plain'),
      files: PACKED_TO_FILES,
      expanded: packedList('expanded'),
      srun: `${UNSET}; ${allAtOnce(NODES.flatMap((node) => Array<string>(LANES_A_NODE).fill(lane(node))))}`,
      parallel: onEachNode(TASKS.parallel, `parallel --will-cite -j${LANES_A_NODE}`),
      xargs: onEachNode(TASKS.xargs, `xargs -d "\\n" -n1 -P${LANES_A_NODE} bash -c`),
    },
    rounds: ROUNDS,
    files: LISTS,
  });
  const [srun, parallel, xargs] = (['srun', 'parallel', 'xargs'] as const).map(
    (name) => TASKS[name] / results[name].seconds,
  ) as [number, number, number];
  const figure = (work: string, { seconds }: Result, hasGoal = true): Figure => {
    const ours = TASKS.costep / seconds;
    const isMet = ours >= 8 * srun && ours >= 1.5 * parallel;
    return {
      work: `${number(TASKS.costep)} lines ${work}, packed and verified`,
      costep: rate(ours),
      baseline: `hand-placed srun ${rate(srun)}; on each node GNU parallel ${rate(parallel)}, xargs ${rate(xargs)}`,
      result: [srun, parallel, xargs].map((theirs) => times(ours / theirs)).join('; '),
      goal: hasGoal ? { target: 'at least 8×, aiming at 15×; at least 1.5×', isMet } : undefined,
    };
  };
  return [
    figure('`echo N`', results.plain),
    figure('`echo N` with `-o`', results.files),
    figure('`echo $((N))`, each of which starts a bash', results.expanded, false),
  ];
}

/** The job only lends its GNU parallel. Both run as many tasks at once as the machine has cores. */
export async function packLocally(shell: Shell): Promise<Figure[]> {
  const outside = (command: string) =>
    `unset \${!SLURM@} CUDA_VISIBLE_DEVICES; export COSTEP_LOCAL=true; ${command}`;
  const results = await race(shell, {
    entrants: {
      quoted: outside(counted(TASKS.costep, 'costep run --commands quoted')),
      files: outside(PACKED_TO_FILES.replace('--pack --commands plain', '--commands quoted')),
      expanded: outside(counted(TASKS.costep, 'costep run --commands expanded')),
      parallel: outside(counted(TASKS.parallel, `head -n ${TASKS.parallel} quoted | parallel --will-cite`)),
    },
    rounds: ROUNDS,
    files: LISTS,
  });
  const parallel = TASKS.parallel / results.parallel.seconds;
  const figure = (work: string, { seconds }: Result): Figure => {
    const ours = TASKS.costep / seconds;
    return {
      work: `Without Slurm, ${number(TASKS.costep)} lines ${work}`,
      costep: rate(ours),
      baseline: `GNU parallel ${rate(parallel)}`,
      result: times(ours / parallel),
      goal: { target: 'at least 1.5×, aiming at 2×', isMet: ours >= 1.5 * parallel },
    };
  };
  return [
    figure('`echo "N"`, with no option', results.quoted),
    figure('`echo "N"`, with `-o`', results.files),
    figure('`echo $((N))`, each of which starts a bash', results.expanded),
  ];
}

/** Lanes that keep printing, against the same steps with their output thrown away. */
export async function packChatter(shell: Shell): Promise<Figure[]> {
  const lines = CHATTER.seconds * 10;
  const chatter = `exec 3<> <(:); for ((n = 0; n < ${lines}; n++)); do printf '%079d\\n' $n >$1; read -t 0.1 -u 3; done; true`;
  const run = (to: string) =>
    packed(CHATTER.lanes, `-O --gres=none --mem=0 -w ${NODES[0]} bash chatter ${to}`);
  const { printing, silent } = await race(shell, {
    entrants: { printing: counted(CHATTER.lanes * lines, run('/dev/stdout')), silent: run('/dev/null') },
    rounds: ROUNDS,
    files: { chatter },
  });
  const ratio = printing.seconds / silent.seconds;
  return [
    {
      work: `${CHATTER.lanes} lanes of one node, each printing 10 lines a second for ${CHATTER.seconds} s`,
      costep: time(printing.seconds),
      baseline: `the same steps printing to /dev/null ${time(silent.seconds)}`,
      result: times(ratio),
      goal: { target: 'at most 1.05×', isMet: ratio <= 1.05 },
    },
  ];
}

export async function packNaps(shell: Shell): Promise<Figure[]> {
  const entrants = { naps: packed(NAPS.tasks, `sleep ${NAPS.seconds}`) };
  const { naps } = await race(shell, { entrants, rounds: ROUNDS });
  const [napping, limit] = [NAPS.tasks / naps.seconds, LANES / NAPS.seconds];
  return [
    {
      work: `${number(NAPS.tasks)} of \`sleep ${NAPS.seconds}\`, packed and verified`,
      costep: rate(napping),
      baseline: `the limit ${rate(limit)}`,
      result: times(napping / limit),
      goal: { target: 'at least 0.8×', isMet: napping >= 0.8 * limit },
    },
  ];
}

/** Needs a job that nothing else asks the controller about. */
export async function packCalls(shell: Shell): Promise<Figure[]> {
  const costOf = async (tasks: number) => {
    const printed = await shell(
      `calls() { sdiag | awk '/by message type/ { on = 1 } /by user/ { on = 0 }
         on && /count:/ && !/STATS_INFO|REGISTRATION|ACCOUNTING/ { sub(/.*count:/, ""); all += $1 } END { print all }'; }
       before=$(calls); ${packed(tasks, 'true')} 2>/dev/null || exit
       echo $(($(calls) - before)) $(find .costep -type f | wc -l)`,
    );
    const [calls = 0, files = 0] = printed.split(' ').map(Number);
    return { calls, files, text: `${calls} calls, ${files} files` };
  };
  const [few, many] = [await costOf(TASKS.costep / 10), await costOf(TASKS.costep)];
  return [
    {
      work: `Controller calls and files for ${number(TASKS.costep)} packed steps`,
      costep: many.text,
      baseline: `${number(TASKS.costep / 10)} steps ${few.text}`,
      result: `${many.calls - few.calls} calls and ${many.files - few.files} files more`,
      goal: { target: 'the same', isMet: many.calls <= few.calls && many.files === few.files },
    },
  ];
}

export async function packMany(shell: Shell): Promise<Figure[]> {
  const runOf = async (tasks: number) => {
    const printed = await shell(
      `export BENCH_PEAKS=peak; from=$EPOCHREALTIME; ${packed(tasks, 'true', WEIGHED)} 2>said || { tail said >&2; exit 1; }
       echo $from $EPOCHREALTIME $(<peak) $(cat .costep/*/*/journal.jsonl | wc -c) $(find .costep -type f | wc -l)`,
    );
    const [from = 0, to = 0, peak = 0, bytes = 0, files = 0] = printed.split(' ').map(Number);
    return {
      speed: tasks / (to - from),
      peakBytes: peak * 1024,
      bytesEach: Math.round(bytes / tasks),
      files,
    };
  };
  const [few, many] = [await runOf(10_000), await runOf(100_000)];
  const ratio = many.speed / few.speed;
  return [
    {
      work: '100,000 packed steps',
      costep: `${rate(many.speed)}, ${megabytes(many.peakBytes)}, ${many.bytesEach} bytes of journal each, ${many.files} files`,
      baseline: `10,000 steps ${rate(few.speed)}, ${megabytes(few.peakBytes)}, ${few.files} files`,
      result: times(ratio),
      goal: {
        target: 'at least 0.8×; under 400 MB and 600 bytes',
        isMet: ratio >= 0.8 && many.peakBytes < 400e6 && many.bytesEach < 600 && many.files === few.files,
      },
    },
  ];
}

/** The real costep, with a script in place of each worker's srun. Those share the machine, so costep's own CPU time is given too. */
export async function packWide(shell: Shell): Promise<Figure[]> {
  const [nodes, lanes, tasks] = [1000, 64, 100_000];
  const printed = await shell(
    `mkdir bin; ln -s $PROJECT/bench/pack-fake-worker.sh bin/srun; ln -s /bin/false bin/scontrol; ulimit -Sn hard
     export PATH=$PWD/bin:$PATH COSTEP_STATE_DIR=$PWD/state BENCH_PEAKS=peak BENCH_CPU=cpu FAKE_NODES=${nodes} FAKE_LANES=${lanes}
     export SLURM_JOB_ID=1 SLURM_JOB_NODELIST='n[1-${nodes}]' SLURM_JOB_CPUS_PER_NODE='${lanes}(x${nodes})' SLURM_NTASKS=${nodes * lanes}
     from=$EPOCHREALTIME; ${packed(tasks, '--verify=off true', WEIGHED)} 2>said || { tail said >&2; exit 1; }
     echo $from $EPOCHREALTIME $(<peak) $(<cpu)`,
  );
  const [from = 0, to = 0, peak = 0, cpuSeconds = 0] = printed.split(' ').map(Number);
  return [
    {
      work: `${number(tasks)} packed steps on ${number(nodes)} fake workers, with all their ${number(nodes * lanes)} lanes in use`,
      costep: `${rate(tasks / (to - from))}, ${megabytes(peak * 1024)}`,
      baseline: '',
      result: `${number(Math.round(tasks / cpuSeconds))} for each second of costep's CPU time`,
    },
  ];
}

function rate(perSecond: number): string {
  return `${number(Math.round(perSecond))}/s`;
}

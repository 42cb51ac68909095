import { number } from '../src/base/words.ts';
import { NODES } from '../test/rig/config.ts';
import { allAtOnce, SRUN, UNSET } from './by-hand.ts';
import { type Figure, megabytes, times } from './figure.ts';
import { race, WEIGHED } from './race.ts';
import type { Shell } from './shell.ts';

const LANES_A_NODE = 4;
const LANES = NODES.length * LANES_A_NODE;
/** The slow ways get fewer tasks, so that each takes about as long. */
const TASKS = { costep: 5000, xargs: 5000, parallel: 1200, srun: 240 };
const NAPS = { tasks: 2400, seconds: 0.1 };
/** One round is quick. More make the medians that a comparison of two builds needs. */
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 1);

const packed = (tasks: number, command: string, costep = 'costep') =>
  `${costep} run --pack --each i=1..${tasks} ${command}`;

export async function pack(shell: Shell): Promise<Figure[]> {
  const onEachNode = (tasks: number, runner: string) =>
    `${UNSET}; srun -N${NODES.length} -n${NODES.length} -c${LANES_A_NODE} --mem=0 sh -c 'seq ${Math.ceil(tasks / NODES.length)} | ${runner} true'`;
  const lane = (node: string) =>
    `for i in {1..${TASKS.srun / LANES}}; do ${SRUN} -n1 -N1 -w ${node} true || exit; done`;
  const results = await race(shell, {
    entrants: {
      costep: packed(TASKS.costep, 'true'),
      srun: `${UNSET}; ${allAtOnce(NODES.flatMap((node) => Array<string>(LANES_A_NODE).fill(lane(node))))}`,
      parallel: onEachNode(TASKS.parallel, `parallel --will-cite -j${LANES_A_NODE}`),
      xargs: onEachNode(TASKS.xargs, `xargs -n1 -P${LANES_A_NODE}`),
      naps: packed(NAPS.tasks, `sleep ${NAPS.seconds}`),
    },
    rounds: ROUNDS,
  });
  const rateOf = (name: keyof typeof TASKS) => TASKS[name] / results[name].seconds;
  const [ours, srun, parallel, xargs] = [
    rateOf('costep'),
    rateOf('srun'),
    rateOf('parallel'),
    rateOf('xargs'),
  ];
  const [napping, limit] = [NAPS.tasks / results.naps.seconds, LANES / NAPS.seconds];
  return [
    {
      work: `${number(TASKS.costep)} of \`true\`, packed and verified`,
      costep: rate(ours),
      baseline: `hand-placed srun ${rate(srun)}; on each node GNU parallel ${rate(parallel)}, xargs ${rate(xargs)}`,
      result: [srun, parallel, xargs].map((theirs) => times(ours / theirs)).join('; '),
      goal: { target: 'at least 8×; ahead', isMet: ours >= 8 * srun && ours > parallel },
    },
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

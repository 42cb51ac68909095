import { groupBy, maxOf, sum } from '../../base/lists.ts';
import { count, listed, printable } from '../../base/words.ts';
import { isDone, type StepResult } from '../../campaign/results.ts';
import { OUT_OF_MEMORY_CODE } from '../../engine/causes.ts';
import { lastSecondsOf, secondsOf } from '../results/columns.ts';
import { gpuUse } from './gpu-use.ts';
import { nextJob } from './job.ts';
import { type Advice, cpuUse, type Measured, memoryUse, type ResourceUse, timeUse } from './resources.ts';

/** A shorter step says more about its start-up than about its work. */
const LEAST_SECONDS = 3;
/** So many steps speak for any number of others. Fewer must be more than half of them all. */
const AMPLE_STEPS = 20;

/** A few lines for each written step, those that held the most CPU time first, and then one on the next job. */
export function adviceOn(results: readonly StepResult[]): Advice[] {
  const heldSeconds = (step: StepResult) => (step.last?.cpus ?? 0) * (secondsOf(step) ?? 0);
  const byStep = [...groupBy(results, ({ written }) => written)]
    .map(([name, steps]) => ({ name, steps, held: sum(steps, heldSeconds) }))
    .sort((a, b) => b.held - a.held)
    .flatMap(({ name, steps }) => adviceOnStep(name, steps));
  return [...byStep, ...nextJob(results)];
}

function adviceOnStep(step: string, steps: StepResult[]): Advice[] {
  const measured = steps.flatMap((one): Measured[] => {
    const seconds = lastSecondsOf(one);
    return isDone(one) && one.last && seconds !== undefined
      ? [{ last: one.last, seconds, totalSeconds: secondsOf(one) ?? seconds, isRetry: one.attempts > 1 }]
      : [];
  });
  const isEnough = ({ length }: Measured[]) => length >= AMPLE_STEPS || length > steps.length / 2;
  const timedOut = steps.filter(({ state }) => state === 'timed-out').length;
  const outOfMemory = steps.filter(ranOutOfMemory).length;

  const cpu = cpuUse(
    measured.filter(({ seconds }) => seconds >= LEAST_SECONDS),
    isEnough,
  );
  // The steps that hit a limit needed more than any that can be measured.
  const isLong = maxOf(measured, ({ totalSeconds }) => totalSeconds) >= LEAST_SECONDS;
  const memory = isLong && outOfMemory === 0 ? memoryUse(measured, isEnough, cpu?.cpusPerRank) : undefined;
  const time = isLong && timedOut === 0 ? timeUse(measured, isEnough) : undefined;

  const name = printable(step);
  const limitHit = (steps: number, what: string, option: string) =>
    steps > 0
      ? [
          {
            text: `${count(steps, 'step')} of ${name} ran out of ${what}: raise ${option}, or let retries do so with --retries and --retry-growth`,
            try: [],
          },
        ]
      : [];
  return [
    ...sentence(name, [cpu, memory]),
    ...gpuUse(name, measured, isEnough),
    ...sentence(name, [time]),
    ...limitHit(outOfMemory, 'memory', '--mem'),
    ...limitHit(timedOut, 'time', '-t'),
  ].map((advice) => ({ step, ...advice }));
}

/** "sim asked for 4 CPUs and 8G, and used 1.0 and at most 1.2G: try -c1 --mem=1500M" */
function sentence(name: string, candidates: (ResourceUse | undefined)[]): Advice[] {
  const uses = candidates.filter((use) => use !== undefined);
  if (uses.length === 0) return [];
  const asked = uses.flatMap((use) => use.asked ?? []);
  const used = `used ${listed(uses.map((use) => use.used))}`;
  const facts = asked.length > 0 ? `asked for ${listed(asked)}, and ${used}` : used;
  const options = uses.flatMap((use) => use.option ?? []);
  return [
    { text: `${name} ${facts}${options.length > 0 ? `: try ${options.join(' ')}` : ''}`, try: options },
  ];
}

function ranOutOfMemory({ outcome }: StepResult): boolean {
  return outcome?.state === 'failed' && outcome.code === OUT_OF_MEMORY_CODE;
}

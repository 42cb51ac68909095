import { groupBy, maxOf, present, sum } from '../../base/lists.ts';
import { count, listed, printable } from '../../base/words.ts';
import { isDone, type StepResult } from '../../campaign/results.ts';
import { OUT_OF_MEMORY_CODE } from '../../engine/causes.ts';
import { heldCpuSecondsOf, lastSecondsOf, secondsOf } from '../step-facts.ts';
import { nextJob } from './job.ts';
import {
  type Advice,
  cpuUse,
  gpuUse,
  LEAST_SECONDS,
  type Measured,
  memoryUse,
  type ResourceUse,
  type Sample,
  timeUse,
} from './resources.ts';

/** So many steps speak for any number of others. Fewer must be more than half of them all. */
const AMPLE_STEPS = 20;

/** A few lines for each written step, those that held the most CPU time first, and then one on the next job. */
export function adviceOn(results: readonly StepResult[]): Advice[] {
  const byStep = [...groupBy(results, ({ written }) => written)]
    .map(([name, steps]) => ({ name, steps, held: sum(steps, heldCpuSecondsOf) }))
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
  const sample: Sample = (has) => {
    const some = measured.filter(has);
    return some.length >= AMPLE_STEPS || some.length > steps.length / 2 ? some : undefined;
  };
  const timedOut = steps.filter(({ state }) => state === 'timed-out').length;
  const outOfMemory = steps.filter(ranOutOfMemory).length;

  const cpu = cpuUse(sample);
  // The steps that hit a limit needed more than any that can be measured.
  const isLong = maxOf(measured, ({ totalSeconds }) => totalSeconds) >= LEAST_SECONDS;
  const memory = isLong && outOfMemory === 0 && memoryUse(sample, cpu?.cpusPerRank);
  const time = isLong && timedOut === 0 && timeUse(sample);
  const gpu = gpuUse(sample);

  const name = printable(step);
  const advice = (facts: string, options: string[] = []): Advice => {
    const text = options.length > 0 ? `${facts}: try ${options.join(' ')}` : facts;
    return { step, text, try: options };
  };
  const onUses = (uses: ResourceUse[]) =>
    uses.length > 0 && advice(`${name} ${describeUses(uses)}`, present(uses.map(({ option }) => option)));
  const onLimit = (hits: number, what: string, option: string) =>
    hits > 0 &&
    advice(
      `${count(hits, 'step')} of ${name} ran out of ${what}: raise ${option}, or let retries do so with --retries and --retry-growth`,
    );
  return present([
    onUses(present([cpu, memory])),
    gpu && advice(`${name} ${gpu.facts}`, gpu.options),
    onUses(present([time])),
    onLimit(outOfMemory, 'memory', '--mem'),
    onLimit(timedOut, 'time', '-t'),
  ]);
}

/** "asked for 4 CPUs and 8G, and used 1.0 and at most 1.2G" */
function describeUses(uses: ResourceUse[]): string {
  const asked = present(uses.map((use) => use.asked));
  const used = `used ${listed(uses.map((use) => use.used))}`;
  return asked.length > 0 ? `asked for ${listed(asked)}, and ${used}` : used;
}

function ranOutOfMemory({ outcome }: StepResult): boolean {
  return outcome?.state === 'failed' && outcome.code === OUT_OF_MEMORY_CODE;
}

import { Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { parseClock } from '../base/units.ts';
import { count, duration } from '../base/words.ts';
import { asksForGpus } from '../placement/resolve.ts';
import { names } from '../report/resources.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { StepRequest } from '../request/step-request.ts';
import { type SbatchOption, sbatchValue } from '../slurm/sbatch-options.ts';

type ValueOf = (name: string) => string | undefined;

const GPU_OPTIONS = ['gpus', 'gpus-per-node', 'gpus-per-socket', 'gpus-per-task', 'gres', 'tres-per-task'];
/** With any of these, a job's CPUs cannot be told from its tasks. */
const OTHER_CPU_OPTIONS = ['exclusive', 'cpus-per-gpu', 'ntasks-per-gpu', 'mincpus', 'tres-per-task'];

/**
 * Refuses steps that no job of this size could start. Returns warnings of those that fit only if the site gives
 * a job more than it asks for, as one that hands out whole nodes does.
 */
export function checkJobSize(steps: StepRequest[], options: SbatchOption[], env: Environment): string[] {
  const given: ValueOf = (name) => sbatchValue(options, name, env);
  const nodes = Number(/^(?:\d+-)?(\d+)$/.exec(given('nodes') ?? '')?.[1]) || undefined;
  refuseBeyond(steps, nodes ?? Infinity, timeLimitOf(given('time') ?? ''));
  const unless = 'Unless this site gives whole nodes, no job will start';
  const cpus = cpusOfJob(given, nodes);
  const cpusPerTask = Number(given('cpus-per-task')) || 1;
  const wide = steps.filter((step) => cpusOfStep(step.options, cpusPerTask) > cpus);
  const asksForNoGpu = [...GPU_OPTIONS, 'exclusive'].every((name) => given(name) === undefined);
  const withGpus = asksForNoGpu ? steps.filter(asksForGpus) : [];
  return [
    wide[0] &&
      `each job asks for ${count(cpus, 'CPU')}, and ${wide[0].name} needs ${cpusOfStep(wide[0].options, cpusPerTask)}. ${unless} ${names(wide)}: raise -n before --.`,
    withGpus[0] && `the jobs ask for no GPU. ${unless} ${names(withGpus)}: add --gpus-per-node before --.`,
  ].filter((note) => note !== undefined);
}

function refuseBeyond(steps: StepRequest[], nodes: number, seconds: number): void {
  for (const { name, options } of steps) {
    const { nodes: wanted, 'needs-time': needsTime = 0 } = options;
    if (wanted && wanted.min > nodes)
      throw new Refusal(
        `${name} needs ${count(wanted.min, 'node')}, and each job has ${nodes}. Raise -N before --, or lower the step's.`,
      );
    if (needsTime >= seconds)
      throw new Refusal(
        `${name} needs ${duration(needsTime)} by --needs-time, and each job has ${duration(seconds)}, so none could start it. Raise -t before --.`,
      );
  }
}

function timeLimitOf(text: string): number {
  return (/^\d+$/.test(text) ? Number(text) * 60 : parseClock(text)) || Infinity;
}

function cpusOfJob(given: ValueOf, nodes?: number): number {
  const [tasks, perNode, perTask = 1] = ['ntasks', 'ntasks-per-node', 'cpus-per-task'].map((name) =>
    given(name) === undefined ? undefined : Number(given(name)),
  );
  const isUnknown = OTHER_CPU_OPTIONS.some((name) => given(name) !== undefined);
  return (!isUnknown && (tasks ?? (perNode ?? 1) * (nodes ?? 1)) * perTask) || Infinity;
}

function cpusOfStep(options: StepOptions, cpusPerTask: number): number {
  if (options.overcommit || options.overlap) return 0;
  const ranks = options.ntasks ?? (options['ntasks-per-node'] ?? 1) * (options.nodes?.min ?? 1);
  return ranks * (options['cpus-per-task'] ?? cpusPerTask);
}

import { count, listed, size } from '../base/words.ts';
import type { Row } from '../slurm/sacct-row.ts';
import type { Holding } from '../slurm/tres.ts';

export type Holder = Pick<Row, 'id' | 'holding' | 'ranks' | 'hosts'>;

export interface Cause {
  resource: 'memoryMiB' | 'cpus' | 'gpus';
  /** "all 8G of memory on each node". */
  held: string;
  cure: string;
}

/** The likely reason why `next` could not start while `first` ran, with its cure. Nothing when none shows. */
export function causeOfTurns(first: Holder, next: Holder, job?: Pick<Row, 'holding'>): string | undefined {
  if (!job) return undefined;
  const name = `step ${first.id.replace(/^.*\./, '')}`;
  const causes = heldWhole(first, job.holding).filter(({ resource }) => next.holding[resource] !== 0);
  const mayShareNodes =
    (first.holding.nodes ?? 1) + (next.holding.nodes ?? 1) > (job.holding.nodes ?? 1) ||
    first.hosts === next.hosts;
  if (causes.length > 0 && mayShareNodes) {
    return `Likely cause: ${name} held ${listed(causes.map(({ held }) => held))}. Cure: ${causes.map(({ cure }) => cure).join('; ')}. costep run does this for you.`;
  }
  const short = (['gpus', 'cpus', 'memoryMiB'] as const).find(
    (resource) =>
      (first.holding[resource] ?? 0) + (next.holding[resource] ?? 0) > (job.holding[resource] || Infinity),
  );
  if (!short) return undefined;
  const [a, b, all] = [first, next, job].map(({ holding }) => amount(short, holding[short] ?? 0));
  return `Likely cause: ${name} held ${a} and the next needed ${b}, but the job had ${all}. Cure: make the steps smaller, or the job larger.`;
}

/** The resources of which a step held all that the job had on its nodes. */
export function heldWhole({ holding, ranks }: Holder, job: Holding): Cause[] {
  const [nodes, jobNodes] = holding.nodes && job.nodes ? [holding.nodes, job.nodes] : [1, 1];
  const cures = {
    memoryMiB: 'give each srun its share with --mem-per-cpu, or --mem=0',
    cpus:
      job.cpus === 1 || (ranks ?? 0) >= (job.cpus ?? 0)
        ? 'ask sbatch for enough tasks for all the steps, and give each srun its own -n with --exact'
        : 'give each srun --exact with -n and -c (--exclusive before Slurm 20.11.3)',
    gpus: 'give each srun its own GPUs with --gpus-per-task, or --gres=none',
  };
  return (['memoryMiB', 'cpus', 'gpus'] as const).flatMap((resource) => {
    const [held, had] = [holding[resource], job[resource]];
    if (!held || !had || held / nodes < had / jobNodes) return [];
    const isEven = jobNodes > 1 && Number.isInteger(held / nodes);
    const where = !isEven
      ? ''
      : nodes === jobNodes
        ? ' on each node'
        : ` on ${nodes === 1 ? 'its node' : 'each of its nodes'}`;
    const all =
      had === 1
        ? `the job's only ${amount(resource, 1).slice(2)}`
        : `all ${amount(resource, isEven ? held / nodes : held)}${where}`;
    return [{ resource, held: all, cure: cures[resource] }];
  });
}

function amount(resource: Cause['resource'], n: number): string {
  return resource === 'memoryMiB' ? `${size(n)} of memory` : count(n, resource === 'cpus' ? 'CPU' : 'GPU');
}

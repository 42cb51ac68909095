import { present, sum } from '../base/lists.ts';
import { claimInStepName } from '../base/step-names.ts';
import { count, listed, size } from '../base/words.ts';
import type { Row } from '../slurm/sacct/row.ts';
import type { Holding } from '../slurm/tres.ts';
import { numberOf } from './rows.ts';
import type { Span } from './spans.ts';

type Resource = 'memoryMiB' | 'cpus' | 'gpus';

export type Shim = 'srun' | 'mpirun';

/** A narrow column cuts a name short. */
const MPI_DAEMON = /(^|\/)([op]rted\b|hydra_|(pmi|bstrap)_pro)/;

interface Cause {
  resource: Resource;
  /** "all 8G of memory on each node". */
  held: string;
  cure: string;
}

/** The likely reason why `next` could not start while `first` ran, with its cure. Nothing when none shows. */
export function causeOfTurns(
  first: Span,
  next: Span,
  job: Row | undefined,
  shims: Shim[],
): string | undefined {
  if (isMpiDaemon(first)) return mpirunCause(job, shims);
  if (!job) return undefined;
  const name = `step ${numberOf(first)}`;
  const claims = [claimsMemory(first), claimsMemory(next)];
  const resources: Resource[] = claims.includes(false) ? ['cpus', 'gpus'] : ['memoryMiB', 'cpus', 'gpus'];
  const causes = resources.flatMap((resource) =>
    next.holding[resource] === 0 ? [] : heldWhole(first, job.holding, resource),
  );
  const mayShareNodes =
    (first.holding.nodes ?? 1) + (next.holding.nodes ?? 1) > (job.holding.nodes ?? 1) ||
    first.hosts === next.hosts;
  if (causes.length > 0 && mayShareNodes)
    return describe(name, causes, claims[0] === undefined, shims.includes('srun'));
  const heldByBoth = (resource: Resource) => sum([first, next], ({ holding }) => holding[resource] ?? 0);
  const short = resources.findLast((resource) => heldByBoth(resource) > (job.holding[resource] || Infinity));
  if (!short) return undefined;
  const [a, b, all] = [first, next, job].map(({ holding }) => amount(short, holding[short] ?? 0));
  return `Likely cause: ${name} held ${a} and the next needed ${b}, but the job had ${all}. Cure: make the steps smaller, or the job larger.`;
}

/** The step through which a plain mpirun starts its ranks. */
export function isMpiDaemon({ name, attempt, row, submitLine = '' }: Span): boolean {
  if (attempt || claimInStepName(row?.name ?? '')) return false;
  return [name, ...submitLine.split(' ')].some((word) => MPI_DAEMON.test(word));
}

/** srun's flags are no cure, since mpirun writes that srun line itself. */
export function mpirunCause(job: Row | undefined, shims: readonly Shim[]): string {
  return present([
    'Likely cause: a plain mpirun starts its daemons in a step that takes all that the job has on their nodes.',
    shims.includes('mpirun')
      ? 'The shim did not place it: call mpirun by its bare name, after the eval and with no option that costep hands over.'
      : 'Cure: put eval "$(costep shim --mpirun)" above the mpirun lines.',
    job?.holding.gpus &&
      'Before Slurm 22.05 two mpiruns cannot share GPUs at all: there, start the ranks with srun --mpi=pmi2 or pmix.',
  ]).join(' ');
}

/** sacct records a step with `--mem=0`, which holds no memory, as holding all. Absent where nothing tells the two apart. */
function claimsMemory({ attempt, row, submitLine }: Span): boolean | undefined {
  if (attempt) return attempt.shares.some(({ memoryMiB }) => memoryMiB > 0);
  if (submitLine && /\s--mem[= ]0[KMGT]?(\s|$)/i.test(submitLine)) return false;
  // costep gives a step its own share or --mem=0, and never takes all by default.
  if (!submitLine && claimInStepName(row?.name ?? '')) return false;
  // A narrow column ends a cut value in "+".
  return submitLine && !submitLine.endsWith('+') ? true : undefined;
}

function describe(name: string, causes: Cause[], isMemoryInDoubt: boolean, isShimOn: boolean): string {
  const doubtful = causes.find(({ resource }) => isMemoryInDoubt && resource === 'memoryMiB');
  const shown = causes.filter((cause) => cause !== doubtful);
  return present([
    shown.length > 0 &&
      `Likely cause: ${name} held ${listed(shown.map(({ held }) => held))}. Cure: ${shown.map(({ cure }) => cure).join('; ')}.`,
    doubtful &&
      `Either ${name} ran with --mem=0 or it held ${doubtful.held}: only sacct's SubmitLine column (from Slurm 21.08) tells which. If it did hold that, ${doubtful.cure}.`,
    !isShimOn && 'Under costep run, or after eval "$(costep shim)", costep does this for you.',
  ]).join(' ');
}

/** The cause, if the step held all of `resource` that the job had on its nodes. */
function heldWhole({ holding, ranks }: Span, job: Holding, resource: Resource): Cause[] {
  const [nodes, jobNodes] = holding.nodes && job.nodes ? [holding.nodes, job.nodes] : [1, 1];
  const [held, had] = [holding[resource], job[resource]];
  if (!held || !had || held / nodes < had / jobNodes) return [];
  const cure = cureFor(resource, job.cpus === 1 || (ranks ?? 0) >= (job.cpus ?? 0));
  if (had === 1) return [{ resource, cure, held: `the job's only ${amount(resource, 1).slice(2)}` }];
  const isEven = jobNodes > 1 && Number.isInteger(held / nodes);
  if (!isEven) return [{ resource, cure, held: `all ${amount(resource, held)}` }];
  const own = nodes === 1 ? 'its node' : 'each of its nodes';
  const where = nodes === jobNodes ? 'each node' : own;
  return [{ resource, cure, held: `all ${amount(resource, held / nodes)} on ${where}` }];
}

function cureFor(resource: Resource, usesEveryTask: boolean): string {
  if (resource === 'memoryMiB') return 'give each srun its share with --mem-per-cpu, or --mem=0';
  if (resource === 'gpus') return 'give each srun its own GPUs with --gpus-per-task, or --gres=none';
  return usesEveryTask
    ? 'ask sbatch for enough tasks for all the steps, and give each srun its own -n with --exact'
    : 'give each srun --exact with -n and -c (--exclusive before Slurm 20.11.3)';
}

function amount(resource: Resource, n: number): string {
  return resource === 'memoryMiB' ? `${size(n)} of memory` : count(n, resource === 'cpus' ? 'CPU' : 'GPU');
}

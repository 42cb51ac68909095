import type { Allocation } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { listed } from '../base/words.ts';
import { asMpirunLine, MPIRUN_LINE } from '../launchers/mpirun/own-call.ts';
import { checkOptions, detectFlavours, withPrograms } from '../launchers/preflight.ts';
import { checkAllSteps, chooseLauncher, launcherNotes } from '../launchers/registry.ts';
import { asksForGpus, mentionsGpus } from '../placement/gpu-request.ts';
import { NodeSet } from '../placement/node-set.ts';
import { firstMisfit, makePlan } from '../placement/plan.ts';
import { type GpuBudget, Pool } from '../placement/pool.ts';
import { queuePositions } from '../placement/priority.ts';
import { type PlacementContext, resolveSteps } from '../placement/resolve.ts';
import { placeTogether } from '../placement/schedule.ts';
import { shortageOf } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import { refuseCrowding } from '../report/crowding.ts';
import { defaultsNotes, gpuDefaultsNotes } from '../report/defaults.ts';
import { describeAllocation, names } from '../report/resources.ts';
import { describeMisfit, describeShortage } from '../report/shortage.ts';
import { unlikeSrunNotes } from '../report/unlike-srun.ts';
import { refuseTruncationByEachRank } from '../request/redirects.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { discover } from '../slurm/discover.ts';
import { readHostfile } from '../slurm/hostfile.ts';

/** A request that fits its allocation. Up to here `plan` and `run` are the same. */
export interface Prepared extends Runnable {
  request: Request;
  /** What the user may not expect, to be said before anything starts. */
  notes: string[];
}

/** All that it takes to execute steps. A line of srun or mpirun has no more. */
export interface Runnable {
  request: Pick<Request, 'options' | 'lone'>;
  env: Environment;
  allocation: Allocation;
  nodeSet: NodeSet;
  steps: Step[];
  positions: number[];
  /** Measures further steps against the allocation, and refuses one that can never fit. */
  admit?: (requests: StepRequest[]) => Step[];
  /** Under `--stream`, where `steps` is empty: what any one line will ask for. */
  samples?: Step[];
}

/** What is found out before any step is looked at. */
export interface Discovered {
  env: Environment;
  allocation: Allocation;
  flavours: ReadonlyMap<string, string>;
  ownHosts?: string[];
}

/** With `given`, Slurm is not asked for the allocation. */
export async function discoverJob(
  request: Request,
  env: Environment,
  given?: Allocation,
): Promise<Discovered> {
  const requests = request.stream?.samples ?? request.steps;
  const wantsGpus = requests.some(
    (step) => asksForGpus(step) || !(request.lone || mentionsGpus(step.options)),
  );
  const discovery = { ...request.paper, local: request.options.local, wantsGpus };
  const isArbitrary = requests.some(({ options }) => options.distribution.arbitrary && !options.nodelist);
  const [allocation, flavours, ownHosts] = await Promise.all([
    given ??
      discover(discovery, env).then(async (whole) =>
        env.COSTEP_CLAIM ? (await import('../record/nested.ts')).withinParent(whole, env) : whole,
      ),
    detectFlavours(requests),
    isArbitrary && env.SLURM_HOSTFILE ? readHostfile(env.SLURM_HOSTFILE) : undefined,
  ]);
  return { env, allocation, flavours, ownHosts };
}

/** The steps in `passedOver` will not run, and so need not fit. With `leavesLargeSteps` none must. */
export function fitSteps(
  request: Request,
  { env, allocation, flavours, ownHosts }: Discovered,
  passedOver?: ReadonlySet<number>,
  leavesLargeSteps = false,
): Prepared {
  const requests = request.stream?.samples ?? request.steps;
  const nodeSet = new NodeSet(
    allocation.nodes,
    allocation.kind === 'local' ? undefined : request.options['steps-per-node'],
  );
  const launcherFor: PlacementContext['launcherFor'] = (question) =>
    chooseLauncher({ ...question, allocation, flavours, ordered: request.ordered });
  const resolved = (requests: StepRequest[], mayMisfit?: PlacementContext['mayMisfit']) =>
    resolveSteps(
      { ...request, steps: requests.map((one) => asMpirunLine(one, allocation)) },
      { allocation, nodeSet, launcherFor, ownHosts, mayMisfit },
    );
  const admit = (requests: StepRequest[]) => fitting(resolved(requests), allocation, nodeSet);
  const all = resolved(requests, (index) => passedOver?.has(index) || leavesLargeSteps);
  const isOurs = ({ index, tooLarge }: Step) => !tooLarge && !passedOver?.has(index);
  const steps = fitting(all.filter(isOurs), allocation, nodeSet);
  refuseCrowding(steps, all, nodeSet);
  const prepared = {
    ...{ request, env, allocation, nodeSet, steps: all, admit },
    positions: queuePositions(all, nodeSet, request.ordered, request.options['max-parallel']),
    notes: [
      ...allocation.assumptions,
      ...ignoredOptionsNotes(steps, allocation),
      ...defaultsNotes(steps),
      ...gpuDefaultsNotes(steps, allocation, request.lone),
      ...unlikeSrunNotes(steps, request.lone, { allocation, nodeSet, env }),
      ...launcherNotes(steps, allocation, request.lone),
    ],
  };
  checkTogether(prepared);
  if (!request.stream) return prepared;
  checkAllSteps([...steps, ...steps.map((step) => ({ ...step, name: 'the next' }))]);
  return { ...prepared, samples: withPrograms(steps, env), steps: [], positions: [] };
}

function fitting(steps: Step[], allocation: Allocation, nodeSet: NodeSet): Step[] {
  for (const step of steps) checkOptions(step, allocation);
  for (const step of steps) if (step.launcher !== MPIRUN_LINE) refuseTruncationByEachRank(step, step.shape);
  checkAllSteps(steps);
  const empty = new Pool(nodeSet);
  const misfit = firstMisfit(steps, empty);
  if (!misfit) return steps;
  const why = describeMisfit(misfit, shortageOf(empty, misfit.shape), allocation);
  throw new Refusal([why, ...allocation.assumptions].join('\n'));
}

/** Refuses `--together` when the steps could not all start at once even with nothing else running. */
export function checkTogether(
  { request: { options }, steps, nodeSet, positions, allocation }: Runnable,
  budget?: GpuBudget,
): void {
  if (!options.together) return;
  const dependent = steps.find(({ after, uses }) => after.length > 0 || uses);
  const conflict = [
    dependent && `the "after" of ${dependent.name}`,
    options.stagger && '--stagger',
    steps.length > (options['max-parallel'] ?? Infinity) && '--max-parallel',
  ].find(Boolean);
  if (conflict)
    throw new Refusal(`--together starts all steps at once, which ${conflict} forbids. Drop one of the two.`);
  if (placeTogether(steps, new Pool(nodeSet, [], budget))) return;
  const wait = makePlan(steps, nodeSet, { positions, budget }).firstWait;
  const why = wait
    ? `${wait.step.name} cannot run beside ${names(wait.beside)}: ${describeShortage(wait.step, wait.shortage)}`
    : '';
  throw new Refusal(
    `--together: the steps do not all fit ${describeAllocation(allocation)}.\n${why}\nWithout --together they run in turn.`,
  );
}

function ignoredOptionsNotes(steps: Step[], { kind }: Allocation): string[] {
  const ignored = unique(
    steps.flatMap(({ launcher, options }) => (launcher === 'local' ? (options['launcher-arg'] ?? []) : [])),
  ).filter((word) => !word.startsWith('--kill-on-bad-exit'));
  if (kind !== 'local' || ignored.length === 0) return [];
  return [`there is no srun here, so ${listed(ignored)} ${ignored.length > 1 ? 'have' : 'has'} no effect`];
}

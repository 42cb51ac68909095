import type { Allocation } from '../../allocation/allocation.ts';
import { headerOn, hetGroupFlags } from '../../allocation/components.ts';
import { maxOf, present, sum } from '../../base/lists.ts';
import { slurmStepName } from '../../base/step-names.ts';
import { fullGpuMask } from '../../placement/holding.ts';
import { type Share, usesGpus } from '../../placement/shape.ts';
import { allGpusFlag, poorestNode, sharedFlags, unboundFlags } from '../../placement/shared-flags.ts';
import type { Step } from '../../placement/step.ts';
import { handsOn } from '../../request/options/srun.ts';
import { piece } from '../../shell/scripts.ts';
import { cleaning } from '../../slurm/leaked-variables.ts';
import { type BindingChoices, bindingsOf } from '../bindings.ts';
import { exportsOf, stepVariables } from '../environment.ts';
import { otherGresOf } from '../gpu-parts.ts';
import type { Launch, LaunchSpec, OutputFiles } from '../launcher.ts';
import { NO_FILES, outputsOf, perRankOf } from '../outputs.ts';
import { hasTraps, lineOf, posixLineOf } from '../shell-line.ts';
import { commandOf } from '../step-command.ts';
import { hidingGpus, reportsFor, VISIBLE, wrap } from '../wrapper.ts';
import { keepsSecondLevel, layoutFlags } from './layout.ts';
import { restoring, shielded } from './variables.ts';

interface GpuRequest {
  flags: string[];
  choice: BindingChoices['gpus'];
}

const SHELL = /(^|\/)(ba|da|z|k)?sh$|\.(ba)?sh$/;

/** With `ranksStderr`, srun writes the ranks' standard error to that path, and only its own words to its own. */
export function srunLaunch(spec: LaunchSpec, ranksStderr?: string): Launch {
  const { step, placement } = spec;
  const { shape, options } = step;
  const handedOn = options['launcher-arg'] ?? [];
  const isWrapped = takesWrapper(step) && !spec.lacksBash;
  const outputs = outputsOf(spec);
  const { reports, isCarried } = outputRouteOf(spec, outputs, isWrapped);
  const gpus = gpuRequest(spec);
  const all = stepVariables(spec);
  const { env: variables, command: inRank } = isWrapped
    ? shielded(all, commandOf(spec))
    : { env: { ...all, ...(spec.lacksBash && hidingGpus(spec)) }, command: bareCommand(spec) };
  const pins = shape.hold === 'shared' && !handsOn(handedOn, 'cpu-bind', 'cpu_bind');
  const flags = [
    ...hetGroupFlags(spec.allocation, placement.hosts[0]),
    ...layoutFlags(spec),
    `--ntasks=${shape.ranks}`,
    ...holdingFlags(spec),
    ...(pins ? unboundFlags(spec.allocation) : []),
    ...withOtherGres(gpus.flags, spec),
    ...conductFlags(spec, Object.keys(variables)),
    ...(isCarried ? [`--error=${ranksStderr}`] : outputFlags(outputs, step)),
    ...handedOn, // last, so that the user's beat costep's
  ];
  const own = reports === 'none' ? NO_FILES : perRankOf(outputs);
  const command = isWrapped ? wrapped(spec, inRank, { gpus: gpus.choice, pins }, reports, own) : inRank;
  // --cpu-bind and a hint exclude each other.
  const noHint = pins && spec.env.SLURM_HINT ? { SLURM_HINT: undefined } : {};
  const hostfile = keepsSecondLevel(spec) ? undefined : spec.hostfile;
  return {
    commands: [['srun', ...flags, ...command]],
    env: { ...cleaning(spec.env), ...noHint, ...variables, SLURM_HOSTFILE: hostfile },
    files: [{ path: spec.hostfile, lines: placement.hosts }],
    outputs: isCarried ? outputs : NO_FILES,
    reports,
  };
}

/** `isCarried`: costep writes the files of `-o` and `-e`, and not srun. */
function outputRouteOf(spec: LaunchSpec, { out, err }: OutputFiles, isWrapped: boolean) {
  const { output, error, 'launcher-arg': handedOn = [] } = spec.step.options;
  // A terminal, or a filter on which rank's output is shown, would swallow or show the reports.
  const isFiltered = isRank(output) || isRank(error) || handsOn(handedOn, 'pty');
  const reports = isWrapped && !isFiltered ? reportsFor(spec) : 'none';
  const needsRanks = [out, err].some((file) => file?.has('tnNs'));
  return { reports, isCarried: spec.watched && !isFiltered && (reports !== 'none' || !needsRanks) };
}

function conductFlags(spec: LaunchSpec, variables: string[]): string[] {
  const { step, watched } = spec;
  const { name, options } = step;
  const { only } = exportsOf(options);
  return present([
    `--export=${only ? [...only, ...variables].join(',') : 'ALL'}`, // overrides sbatch --export=NONE
    '--wait=0', // a site's WaitTime would kill the other ranks soon after one ends
    `--kill-on-bad-exit=${stopsOtherRanks(spec) ? 0 : 1}`,
    watched && '--immediate', // srun gives up after a second, and costep does the waiting aloud
    `--job-name=${watched ? slurmStepName(name, watched.claim) : name}`,
    options.time && !watched && `--time=${Math.ceil(options.time / 60)}`,
    options.chdir && `--chdir=${options.chdir}`,
  ]);
}

/**
 * A failed rank must end the others, or they would wait for it for ever. One that saved its work must not, and its code
 * may be `--unfinished-code` or that of a line which was cut short. So there costep ends them, and not Slurm. It
 * does under MPS too, where their GPU work must be ended first.
 */
export function stopsOtherRanks(spec: LaunchSpec): boolean {
  const { options, shape } = spec.step;
  const mayBeCutShort =
    hasTraps(spec) && shape.ranks > 1 && !handsOn(options['launcher-arg'] ?? [], 'kill-on-bad-exit');
  return Boolean(spec.watched && (options['unfinished-code'] || shape.mps)) || mayBeCutShort;
}

/**
 * proctrack/cgroup signals only a rank's first process, and kills what is left when that ends. Where that process is a
 * shell, costep's own stays as its parent.
 */
function keepsShell(spec: LaunchSpec): boolean {
  const { step, allocation } = spec;
  const isShell = lineOf(step) === undefined ? SHELL.test(step.command[0] ?? '') : hasTraps(spec);
  return Boolean(allocation.job?.tracksByCgroup) && isShell;
}

function bareCommand({ step, lacksBash }: LaunchSpec): string[] {
  const line = lacksBash ? lineOf(step) : undefined;
  return line === undefined ? step.command : ['/bin/sh', '-c', posixLineOf(line)];
}

function wrapped(
  spec: LaunchSpec,
  command: string[],
  choices: BindingChoices,
  reports: Launch['reports'],
  outputs: OutputFiles,
): string[] {
  const { shape, options } = spec.step;
  const seesOthers = options['gpu-visibility'] === 'step' || (shape.gpusPerNode > 1 && shape.ranks > 1);
  const picksGpus = usesGpus(shape) && (choices.gpus !== 'bound' || seesOthers);
  const isBound = choices.pins || picksGpus;
  const isBoundByUser = usesGpus(shape) && handsOn(options['launcher-arg'] ?? [], 'gpu-bind', 'tres-bind');
  return wrap(spec, {
    rank: ['$SLURM_PROCID', '$SLURM_LOCALID'],
    env: Object.assign(restoring(spec), hidingGpus(spec), usesGpus(shape) && !isBound && { COSTEP_GPU: '0' }),
    prelude:
      isBoundByUser && !isBound
        ? `each=${shape.gpusPerRank} visible=${VISIBLE}; ${piece('find_own_gpu')}`
        : undefined,
    bindings: isBound ? bindingsOf(spec, choices) : undefined,
    outputs,
    reports,
    command,
    keep: reports !== 'none' && keepsShell(spec) ? 'forwarding' : undefined,
  });
}

/** Without a shell in front of it, a rank would see GPUs that are not its own. */
export function needsWrapperForGpus({ shape }: Step, { release }: Allocation): boolean {
  const picksOwn =
    shape.hold === 'shared' || (!release.bindsGpus && shape.gpusPerRank > 0 && shape.ranks > 1);
  return usesGpus(shape) && picksOwn;
}

/** srun reads or copies the program's own file under these options, so no shell can stand in front of it. */
export function takesWrapper({ options }: Step): boolean {
  return !handsOn(options['launcher-arg'] ?? [], 'multi-prog', 'bcast');
}

function holdingFlags(spec: LaunchSpec): string[] {
  const { step, placement, allocation, nodeSet } = spec;
  const { hold, cpusPerRank } = step.shape;
  if (hold === 'exclusive') return exclusiveFlags(spec);
  const hasRoom = ({ host, ranks }: Share) => ranks * cpusPerRank <= (nodeSet.node(host)?.cpus ?? 0);
  const statesCpus = hold === 'none' && !step.defaulted.cpus && placement.shares.every(hasRoom);
  if (!statesCpus || !allocation.release.hasOverlap) return sharedFlags(allocation);
  // Under --overcommit srun would ignore -c.
  return ['--overlap', `--cpus-per-task=${cpusPerRank}`, allocation.release.exactFlag, '--mem=0'];
}

function exclusiveFlags({ step: { shape, options }, allocation }: LaunchSpec): string[] {
  const memory = shape.memoryPerRank
    ? `--mem-per-cpu=${shape.memoryPerRank / shape.cpusPerRank}M`
    : `--mem=${shape.memoryPerNode ? `${shape.memoryPerNode}M` : 0}`; // 0 is not charged; the job's own would take it all
  return present([
    `--cpus-per-task=${shape.cpusPerRank}`,
    allocation.release.exactFlag, // or the step takes all the job's CPUs on its nodes
    options.overcommit && allocation.release.hasOverlap && '--overlap',
    options.overcommit && '--overcommit',
    memory,
    options['threads-per-core'] && `--threads-per-core=${options['threads-per-core']}`,
    options.hint && `--hint=${options.hint}`,
  ]);
}

function gpuRequest(spec: LaunchSpec): GpuRequest {
  const { step, placement, allocation, nodeSet } = spec;
  const { shape, options } = step;
  const hosts = placement.shares.map(({ host }) => host);
  const all = () => [allGpusFlag(hosts, nodeSet, allocation)];
  if (usesGpus(shape))
    return shape.hold === 'shared' ? { flags: all(), choice: 'claimed' } : exclusiveGpus(spec);
  const looksOn = shape.hold === 'none' && allocation.release.sharesAll && !options.gres?.gpus;
  return { flags: looksOn ? all() : ['--gres=none'], choice: 'bound' }; // a step that names no GPUs inherits the job's
}

/** srun heeds only one `--gres`. */
function withOtherGres(flags: string[], spec: LaunchSpec): string[] {
  const others = otherGresOf(spec);
  if (others.length === 0) return flags;
  const gpus = flags.flatMap((flag) => /^--gres=(gpu.*)/.exec(flag)?.[1] ?? []);
  return [...flags.filter((flag) => !flag.startsWith('--gres=')), `--gres=${[...gpus, ...others].join(',')}`];
}

function exclusiveGpus(spec: LaunchSpec): GpuRequest {
  const { step, placement, allocation, nodeSet } = spec;
  const { shape, options } = step;
  const { release } = allocation;
  const header = headerOn(allocation, placement.hosts[0]);
  const gpuType = shape.gpuType ?? header?.gpuType; // a job that asked for a type needs it in its steps too
  const type = gpuType ? `${gpuType}:` : '';
  const isCapped =
    release.capsGpuRequests &&
    shape.gpusPerRank > Math.min(header?.gpusPerTask ?? Infinity, poorestNode(nodeSet));
  if (shape.gpusPerNode || isCapped)
    return { flags: [byNodeFlag(spec, type)], choice: shape.gpusPerNode ? 'bound' : 'granted' };
  const flags = [`--gpus-per-task=${type}${shape.gpusPerRank}`];
  if (handsOn(options['launcher-arg'] ?? [], 'gpu-bind', 'tres-bind')) return { flags, choice: 'bound' };
  if (!release.bindsGpus) return { flags, choice: 'granted' };
  // --gpu-bind=none would leave CUDA_VISIBLE_DEVICES unset. A mask of all GPUs gives each rank the step's.
  const mask = options['gpu-visibility'] === 'step' && fullGpuMask(allocation.nodes);
  return { flags: mask ? [...flags, `--gpu-bind=mask_gpu:${mask}`] : flags, choice: 'bound' };
}

function byNodeFlag({ placement: { shares }, allocation, nodeSet }: LaunchSpec, type: string): string {
  const perNode = maxOf(shares, ({ gpus }) => gpus.length);
  const total = sum(shares, ({ gpus }) => gpus.length);
  // A total gets round the cap, but 24.11 finds room for one only on the job's first nodes.
  const isGranted =
    shares.length > 1 || !allocation.release.capsGpuRequests || perNode <= poorestNode(nodeSet);
  return isGranted && perNode * shares.length === total
    ? `--gres=gpu:${type}${perNode}`
    : `--gpus=${type}${total}`;
}

function outputFlags({ out, err, append }: OutputFiles, { options }: Step): string[] {
  const output = isRank(options.output) ? options.output : out?.text;
  const error = isRank(options.error) ? options.error : err?.text;
  return present([
    output && `--output=${output}`,
    error && err !== out && `--error=${error}`,
    (out || err) && `--open-mode=${append ? 'append' : 'truncate'}`,
  ]);
}

/** Whether a value of `-o` or `-e` names the one rank whose output is shown. */
function isRank(value = ''): boolean {
  return /^\d+$/.test(value);
}

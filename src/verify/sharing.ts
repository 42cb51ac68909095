import { addTo, expandNumbers, groupBy, present, unique } from '../base/lists.ts';
import { lineage } from '../base/step-names.ts';
import { count, listed } from '../base/words.ts';
import type { Witness } from '../engine/ports.ts';
import { breach, type Finding } from './findings.ts';
import type { Interval } from './overlap.ts';
import { intervalOf, type Started } from './spans.ts';

/** A step's ranks on one node. */
interface NodeUse {
  span: Started;
  host: string;
  ranks: Witness[];
  gpus: Set<string>;
  /** The CPUs that its ranks are bound to. Absent when they may use the whole node, or share CPUs by request. */
  cpus?: Set<number>;
  needsCpus: number;
  /** Its GPUs are shared by request, or were dealt to it with no claim on them. */
  isSliced: boolean;
  isDealt: boolean;
}

/** Slurm can hand on an exclusive step's GPUs and cores a moment before costep sees its srun exit. */
const HANDOVER_SECONDS = 1;

const LOOK_FOR = 'Look for a prolog or an option that overrides the plan, such as';
const GPU_ADVICE = `${LOOK_FOR} --gpu-bind or CUDA_VISIBLE_DEVICES.`;
const CPU_ADVICE = `${LOOK_FOR} --cpu-bind or taskset.`;

/** GPUs and cores that two ranks held at once. All times are from one clock, so those of the nodes do not matter. */
export function sharingFindings(spans: readonly Started[]): Finding[] {
  const findings: Finding[] = [];
  // Only the uses that are under way are kept, since a run may have 100,000.
  const presentOn = new Map<string, NodeUse[]>();
  const holders = spans.filter(({ attempt }) => attempt.hold !== 'none');
  for (const span of holders.sort((a, b) => a.own.start - b.own.start)) {
    for (const use of nodeUsesOf(span)) {
      const present = (presentOn.get(use.host) ?? []).filter(
        ({ span: { own } }) => own.running || own.end > span.own.start,
      );
      const met = present.filter((earlier) => mayClash(earlier, use) && haveMet(earlier.span, span));
      findings.push(...withinStep(use), ...met.flatMap((earlier) => betweenSteps(earlier, use)));
      presentOn.set(use.host, [...present, use]);
    }
  }
  return findings;
}

/** A quick no for the many neighbours on a large node. */
function mayClash(a: NodeUse, b: NodeUse): boolean {
  for (const gpu of a.gpus) if (b.gpus.has(gpu)) return true;
  for (const cpu of a.cpus ?? []) if (b.cpus?.has(cpu)) return true;
  return false;
}

function nodeUsesOf(span: Started): NodeUse[] {
  const { attempt } = span;
  return [...groupBy(attempt.ranks, ({ host }) => host)].map(([host, ranks]) => {
    const cpus = new Set(unique(ranks.map((rank) => rank.cpus)).flatMap(expandNumbers));
    const isBound =
      !attempt.sharesCpus && cpus.size > 0 && cpus.size < expandNumbers(ranks[0]?.onlineCpus ?? '').length;
    return {
      span,
      host,
      ranks,
      gpus: new Set(ranks.flatMap(({ gpus }) => gpus ?? [])),
      cpus: isBound ? cpus : undefined,
      needsCpus: ranks.length * attempt.cpusPerRank,
      isSliced: attempt.shares.some(({ gpuMiB }) => gpuMiB !== undefined),
      isDealt: attempt.shares.some(({ gpuMiB }) => gpuMiB === 0),
    };
  });
}

function withinStep({ span: { name, attempt }, host, ranks, cpus, needsCpus, isSliced }: NodeUse): Finding[] {
  const holders = new Map<string, string[]>();
  if (attempt.gpusPerRank > 0 && !isSliced)
    for (const { rank, gpus } of ranks) for (const gpu of gpus ?? []) addTo(holders, gpu, String(rank));
  const findings = [...holders].flatMap(([gpu, sharers]) => {
    const fact = `ranks ${listed(sharers)} of ${name} held the same GPU, ${gpu} on ${host}.`;
    return sharers.length > 1 ? breach('gpu-shared', [name], `${fact} ${GPU_ADVICE}`) : [];
  });
  if (!cpus || cpus.size >= needsCpus) return findings;
  const fact = `${name} needs ${count(needsCpus, 'CPU')} on ${host}, and was bound to only ${cpuList(cpus)}.`;
  return [...findings, breach('core-shared', [name], `${fact} ${CPU_ADVICE}`)];
}

function betweenSteps(a: NodeUse, b: NodeUse): Finding[] {
  const names = [a.span.name, b.span.name];
  const both = listed(names);
  const mayShareGpus = (a.isSliced && b.isSliced) || a.isDealt || b.isDealt;
  const gpus = mayShareGpus ? [] : [...a.gpus].filter((gpu) => b.gpus.has(gpu));
  const cpus = new Set([...(a.cpus ?? [])].filter((cpu) => b.cpus?.has(cpu)));
  // Where Slurm confines only the job, every step sees the same CPUs, and there are enough of them.
  const cpusInAll = (a.cpus?.size ?? 0) + (b.cpus?.size ?? 0) - cpus.size;
  const isCrowded = cpus.size > 0 && cpusInAll < a.needsCpus + b.needsCpus;
  return present([
    gpus.length > 0 &&
      breach('gpu-shared', names, `${both} both held ${listed(gpus)} on ${a.host}. ${GPU_ADVICE}`),
    isCrowded &&
      breach('core-shared', names, `${both} were both bound to ${cpuList(cpus)} on ${a.host}. ${CPU_ADVICE}`),
  ]);
}

function haveMet(a: Started, b: Started): boolean {
  const isWithin = (inner: Started, outer: Started) =>
    lineage(inner.attempt.claim).includes(outer.attempt.claim);
  if (isWithin(a, b) || isWithin(b, a)) return false;
  if (a.attempt.hold !== 'exclusive' || b.attempt.hold !== 'exclusive') return true;
  const [first, second] = [a.row && intervalOf(a.row), b.row && intervalOf(b.row)];
  return first && second ? commonSeconds(first, second) > 0 : commonSeconds(a.own, b.own) > HANDOVER_SECONDS;
}

function commonSeconds(a: Interval, b: Interval): number {
  return Math.min(a.running ? Infinity : a.end, b.running ? Infinity : b.end) - Math.max(a.start, b.start);
}

function cpuList(cpus: Set<number>): string {
  return `${cpus.size === 1 ? 'CPU' : 'CPUs'} ${listed([...cpus].map(String), 8)}`;
}

import { addTo, expandNumbers, groupBy, unique } from '../base/lists.ts';
import { lineage } from '../base/step-names.ts';
import { count, listed } from '../base/words.ts';
import type { Witness } from '../engine/ports.ts';
import type { Finding } from './findings.ts';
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
  const findings: Finding[] = [];
  const holders = new Map<string, string[]>();
  for (const { rank, gpus } of attempt.gpusPerRank > 0 && !isSliced ? ranks : []) {
    for (const gpu of gpus ?? []) addTo(holders, gpu, String(rank));
  }
  for (const [gpu, sharers] of holders) {
    if (sharers.length > 1)
      findings.push(
        finding(
          'gpu-shared',
          `ranks ${listed(sharers)} of ${name} held the same GPU, ${gpu} on ${host}.`,
          name,
        ),
      );
  }
  if (cpus && cpus.size < needsCpus) {
    findings.push(
      finding(
        'core-shared',
        `${name} needs ${count(needsCpus, 'CPU')} on ${host}, and was bound to only ${cpuList(cpus)}.`,
        name,
      ),
    );
  }
  return findings;
}

function betweenSteps(a: NodeUse, b: NodeUse): Finding[] {
  const names = [a.span.name, b.span.name];
  const gpus =
    (a.isSliced && b.isSliced) || a.isDealt || b.isDealt ? [] : [...a.gpus].filter((gpu) => b.gpus.has(gpu));
  const findings =
    gpus.length > 0
      ? [finding('gpu-shared', `${listed(names)} both held ${listed(gpus)} on ${a.host}.`, ...names)]
      : [];
  const common = new Set([...(a.cpus ?? [])].filter((cpu) => b.cpus?.has(cpu)));
  // Where Slurm confines only the job, every step sees the same CPUs, and there are enough of them.
  if (
    common.size > 0 &&
    (a.cpus?.size ?? 0) + (b.cpus?.size ?? 0) - common.size < a.needsCpus + b.needsCpus
  ) {
    findings.push(
      finding(
        'core-shared',
        `${listed(names)} were both bound to ${cpuList(common)} on ${a.host}.`,
        ...names,
      ),
    );
  }
  return findings;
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

function finding(code: 'gpu-shared' | 'core-shared', message: string, ...steps: string[]): Finding {
  const cause = code === 'gpu-shared' ? '--gpu-bind or CUDA_VISIBLE_DEVICES' : '--cpu-bind or taskset';
  return {
    code,
    message: `${message} Look for a prolog or an option that overrides the plan, such as ${cause}.`,
    steps,
    breaksPlan: true,
  };
}

import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Allocation,
  deviceName,
  GPU_VARIABLES,
  gpuEntries,
  type Node,
} from '../allocation/allocation.ts';
import { readMachine, shortHostName } from '../allocation/machine.ts';
import { readIfThere } from '../base/files.ts';
import { expandNumbers, sum, unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { sayIfSlow } from '../base/voice.ts';
import type { Share } from '../placement/shape.ts';
import { isClaimInherited } from '../slurm/inherited.ts';
import type { RecordedAttempt, RunRecord } from './read.ts';
import { parseJournal } from './replay.ts';

const PATIENCE_MS = 10_000;

/**
 * Inside a costep step, the allocation is that step's claim, read from its journal. Rank 0 may use all
 * the claim's nodes, its own first; other ranks divide their own node's share.
 */
export async function withinParent(whole: Allocation, env: Environment): Promise<Allocation> {
  const claim = env.COSTEP_CLAIM;
  if (!claim || whole.kind === 'paper') return whole;
  const { parent, run } = await sayIfSlow(
    'waiting for the other ranks of the enclosing step to start',
    readParent(claim, env),
  );
  if (parent?.hold === 'none' || isClaimInherited(whole, run, env)) return whole;
  const inside = { ...whole.inside, claim };
  const here = whole.kind === 'local' ? shortHostName() : (env.SLURMD_NODENAME ?? shortHostName());
  const shares = parent?.shares.filter(({ host }) => host === here || env.COSTEP_RANK === '0') ?? [];
  const nodes = parent ? shares.flatMap((share) => partOf(whole, share, parent) ?? []) : [];
  if (parent && whole.kind === 'slurm' && nodes.length === shares.length && nodes.length > 0) {
    const header = {
      tasks: sum(shares, ({ ranks }) => ranks),
      cpusPerTask: parent.cpusPerRank,
      gpuType: whole.header?.gpuType,
    };
    return { ...whole, nodes, header, inside };
  }

  return asPlainProcesses(await readMachine(env, false), whole.kind === 'slurm', parent, env);
}

/** With no Slurm, or where srun cannot reach the claim's GPUs, a rank divides what it can see itself. */
function asPlainProcesses(
  machine: Allocation,
  inJob: boolean,
  parent: RecordedAttempt | undefined,
  env: Environment,
): Allocation {
  const gpus = gpuEntries(GPU_VARIABLES.map((name) => env[name]).find(Boolean)).map((id) => ({ id }));
  const share = inJob || gpus.length > 0 ? undefined : parent?.shares[0];
  const claimed =
    (share?.ranks ?? 1) * (parent?.cpusPerRank ?? (Number(env.SLURM_CPUS_PER_TASK) || Infinity));
  const nodes = machine.nodes.map(({ name, cpus, cpuIds, memoryMiB }) => {
    const ids = share?.cores.length === claimed ? share.cores : cpuIds?.slice(0, claimed);
    return {
      name,
      cpus: Math.min(cpus, claimed),
      cpuIds: ids,
      threads: 1,
      gpus,
      memoryMiB: share?.memoryMiB || memoryMiB,
    };
  });
  const assumptions = inJob
    ? [
        "srun cannot reach the enclosing step's claim; dividing this rank's own CPUs and GPUs among plain processes",
      ]
    : [];
  return {
    ...machine,
    nodes,
    assumptions,
    inside: { claim: env.COSTEP_CLAIM, rank: share ? undefined : env.COSTEP_RANK },
  };
}

function partOf(whole: Allocation, share: Share, parent: RecordedAttempt): Node | undefined {
  const node = whole.nodes.find(({ name }) => name === share.host);
  const ranks = parent.ranks.filter(({ host }) => host === share.host);
  const devices = unique(
    ranks
      .flatMap(({ gpus }) => gpus ?? [])
      .flatMap((gpu) => /^(?:nvidia|renderD)(\d+)$/.exec(gpu)?.[1] ?? []),
  );
  const knowsGpus = devices.length === unique(share.gpus).length && whole.release.sharesAll;
  if (!node || (share.gpus.length > 0 && !knowsGpus)) return undefined;
  const cpus = share.ranks * parent.cpusPerRank;
  const bound = unique(ranks.flatMap((rank) => expandNumbers(rank.cpus)));
  return {
    name: node.name,
    cpus,
    threads: 1,
    // Where Slurm has not bound the parent to its cores, there are none to pin its children to.
    cpuIds:
      bound.length >= cpus && bound.length <= share.cores.length * node.threads
        ? bound.slice(0, cpus)
        : undefined,
    memoryMiB: share.memoryMiB || node.memoryMiB,
    gpus: devices.map((device) => ({ id: deviceName(device), device: Number(device) })),
    jobGpus: node.gpus.length,
    hetGroup: node.hetGroup,
  };
}

async function readParent(
  claim: string,
  { COSTEP_JOURNAL: file = '' }: Environment,
): Promise<{ parent?: RecordedAttempt; run?: RunRecord }> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const text = readIfThere(file);
    const isParent = (attempt: RecordedAttempt) => attempt.claim === claim;
    const run = parseJournal(text ?? '', file).find(({ attempts }) => attempts.some(isParent));
    const parent = run?.attempts.find(isParent);
    const isComplete = parent && (!parent.witnessed || parent.ranks.length > 0);
    if (isComplete || text === undefined || Date.now() > deadline) return { parent, run };
    await sleep(50);
  }
}

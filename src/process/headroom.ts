import { readdirSync, statSync } from 'node:fs';
import { readIfThere } from '../base/files.ts';
import { sum } from '../base/lists.ts';

export interface Cost {
  files: number;
  /** Threads count as processes. */
  processes: number;
}

export class UlimitReached extends Error {
  constructor(readonly resource: keyof Cost) {
    super(`the limit on ${resource} is reached`);
  }
}

/** What costep itself needs for a moment now and then: to ask Slurm, make pipes or write the ledger. */
const MARGIN: Cost = { files: 14, processes: 8 };
/** Below this much use of a limit, nothing is counted. */
const SAFE_SHARE = 0.25;
const LOW_LIMIT = 1024;

const ULIMITS: Cost = {
  files: softLimitOf('self', 'open files'),
  processes: process.getuid?.() === 0 ? Infinity : softLimitOf('self', 'processes'),
};
/** Pipes that are kept ready. Each takes two descriptors. */
export const MOST_SPARE_PIPES = Math.max(1, Math.min(128, Math.floor(ULIMITS.files / 24)));

/**
 * Keeps a run within `ulimit -n` and `ulimit -u`. Waiting for a launch to fail would not do: the steps' own
 * programs would fail to fork first.
 */
export class Headroom {
  private readonly held: Cost = { files: 0, processes: 0 };
  private readonly taken: Partial<Cost> = {};

  /** Returns the function that gives it back. While nothing is held, any cost is allowed. */
  reserve(cost: Cost): () => void {
    for (const resource of ['files', 'processes'] as const) {
      const [limit, wanted] = [ULIMITS[resource], this.held[resource] + cost[resource]];
      if (limit > LOW_LIMIT && wanted < limit * SAFE_SHARE) continue;
      this.taken[resource] ??= takenByOthers(resource, this.held[resource]);
      if (this.held[resource] > 0 && this.taken[resource] + wanted + MARGIN[resource] > limit)
        throw new UlimitReached(resource);
    }
    this.add(cost, 1);
    return () => this.add(cost, -1);
  }

  private add({ files, processes }: Cost, sign: 1 | -1): void {
    this.held.files += sign * files;
    this.held.processes += sign * processes;
  }
}

export function softLimitOf(pid: number | 'self', name: 'open files' | 'processes'): number {
  const text = readIfThere(`/proc/${pid}/limits`) ?? '';
  return Number(new RegExp(`^Max ${name} +(\\d+)`, 'm').exec(text)?.[1] ?? Infinity);
}

function takenByOthers(resource: keyof Cost, held: number): number {
  if (resource === 'files')
    return Math.max(0, readdirSync('/proc/self/fd').length - held) + 2 * MOST_SPARE_PIPES;
  const threads = sum(readdirSync('/proc'), (name) => {
    const tasks = /^\d+$/.test(name) ? statSync(`/proc/${name}/task`, { throwIfNoEntry: false }) : undefined;
    return tasks && tasks.uid === process.getuid?.() ? tasks.nlink - 2 : 0;
  });
  return Math.max(0, threads - held);
}

import type { Node } from '../allocation/allocation.ts';
import { groupBy } from '../base/lists.ts';

/** What one rank needs: so many further cores, near this GPU. */
export interface CoreNeed {
  count: number;
  gpu?: string;
}

/** Picks each rank's cores from `free`, in rank order: near its GPU, and on as few NUMA nodes as can be. */
export function nearCores({ numaOfCore, gpus }: Node, free: number[], needs: readonly CoreNeed[]): number[] {
  const left = groupBy(free, (core) => numaOfCore?.get(core));
  return needs.flatMap(({ count, gpu }) => {
    const near = gpus.find(({ id }) => id === gpu)?.nearNuma ?? [];
    const own: number[] = [];
    while (own.length < count) {
      const open = [...left].filter(([, cores]) => cores.length > 0);
      const close = open.filter(([numa]) => near.includes(numa ?? -1));
      const choices = (close.length > 0 ? close : open).map(([, cores]) => cores);
      const missing = count - own.length;
      choices.sort((a, b) => a.length - b.length);
      // The tightest fit leaves the roomy NUMA nodes to wider ranks.
      const cores = choices.find(({ length }) => length >= missing) ?? choices.at(-1);
      if (!cores) break;
      own.push(...cores.splice(0, missing));
    }
    return own;
  });
}

import { type Gpu, type GpuParts, numberedGpus } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { expandNumbers, unique } from '../base/lists.ts';
import { number, shown } from '../base/words.ts';

interface Gres {
  text: string;
  name: string;
  type?: string;
  count?: string;
  /** What stands in brackets. */
  detail: string;
}

/** "gpu:a100:2(IDX:0,2),gpu:1g.10gb:1(IDX:3)", beside other resources. The result is in index order. */
export function parseGpus(list: string): Gpu[] {
  const found = parseGres(list)
    .filter(({ name }) => name === 'gpu')
    .flatMap(({ text, type, count, detail }) => {
      if (/\d{5}/.test(`${count} ${detail}`))
        throw new Refusal(`${shown(text)} is past the limit of ${number(9999)} GPUs a node.`);
      const indices = detail.startsWith('IDX:') ? unique(expandNumbers(detail)) : [];
      const length = count === undefined ? indices.length : Number(count);
      return Array.from({ length }, (_, i) => ({ index: indices[i] ?? 0, type }));
    });
  return numberedGpus(found.sort((a, b) => a.index - b.index).map(({ type }) => type));
}

/** "shard:2(2/4,0/4)" or "mps:50(50/100,0/100)". A job has at most one of the two. */
export function parseGpuParts(list: string): GpuParts | undefined {
  for (const { name, type, count } of parseGres(list)) {
    if ((name === 'shard' || name === 'mps') && Number(count) > 0)
      return { name, type, count: Number(count) };
  }
  return undefined;
}

/** "nvme(CNT:30)" or "nvme:fast:30", beside GPUs. One that is never used up (`no_consume`) has a count of 0. */
export function parseOtherGres(list: string): Record<string, number> | undefined {
  const counts: Record<string, number> = {};
  for (const { name, count } of parseGres(list)) {
    const amount = /^(gpu|shard|mps)$/.test(name) ? 0 : amountOf(count ?? '');
    if (amount > 0) counts[name] = (counts[name] ?? 0) + amount;
  }
  return Object.keys(counts).length > 0 ? counts : undefined;
}

/** Each suffix multiplies by 1024. */
function amountOf(count: string): number {
  const [, digits = 0, suffix] = /^(\d+)([KMGTP])?$/i.exec(count) ?? [];
  return Number(digits) * 1024 ** (suffix ? 'KMGTP'.indexOf(suffix.toUpperCase()) + 1 : 0);
}

function parseGres(list: string): Gres[] {
  return [...list.matchAll(/(?:^|,)([\w-]+)((?::(?:\(null\)|[^:,()]+))*)(?:\(([^)]*)\))?(?=,|$)/g)].map(
    ([text, name = '', middle = '', detail = '']) => {
      const parts = middle.split(':').filter((part) => part && part !== '(null)');
      const counted = /CNT:(\w+)/.exec(detail)?.[1];
      // A GPU's type may look like an amount: gpu:80G(IDX:0).
      const amount = name === 'gpu' || counted ? /^\d+$/ : /^\d+[KMGTP]?$/i;
      const count = amount.test(parts.at(-1) ?? '') ? parts.pop() : counted;
      return { text, name, type: parts[0], count, detail };
    },
  );
}

import { readSize } from '../base/units.ts';

/** What a job or a step holds, over all its nodes. */
export interface Holding {
  cpus?: number;
  memoryMiB?: number;
  gpus?: number;
  nodes?: number;
}

/** Slurm's "cpu=6,gres/gpu=6,mem=16G,node=2". sacct ends a cut value in "+", and its last entry is then unsure. */
export function parseTres(text: string): Holding {
  const isCut = text.endsWith('+');
  const entries = new Map(
    text
      .split(',')
      .slice(0, isCut ? -1 : undefined)
      .map((entry) => entry.split('=') as [string, string | undefined]),
  );
  const amount = (key: string) => (entries.get(key) ? Number(entries.get(key)) : undefined);
  const typed = [...entries.keys()].filter((key) => key.startsWith('gres/gpu:'));
  const noneOrUnknown = isCut || !entries.has('cpu') ? undefined : 0;
  return {
    cpus: amount('cpu'),
    memoryMiB: readSize(entries.get('mem') ?? ''),
    gpus:
      amount('gres/gpu') ??
      (typed.length > 0 ? typed.reduce((n, key) => n + (amount(key) ?? 0), 0) : noneOrUnknown),
    nodes: amount('node'),
  };
}

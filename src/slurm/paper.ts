import { type Allocation, plainGpus } from '../allocation/allocation.ts';
import { NEWEST } from '../allocation/slurm-release.ts';
import { at, Refusal } from '../base/errors.ts';
import { readText, sourceName } from '../base/files.ts';
import { expandHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';
import { unique } from '../base/lists.ts';
import { count } from '../base/words.ts';
import type { PaperOptions } from '../request/options/table.ts';
import { resourcesOf } from './job.ts';
import { parseJob, parseNodes } from './scontrol.ts';

/** The allocation that the options describe, if they describe one. */
export async function readPaper(options: PaperOptions): Promise<Allocation | undefined> {
  const { allocation: list, scontrol: file } = options;
  const detail = (['node-cpus', 'node-gpus', 'node-mem'] as const).find(
    (name) => options[name] !== undefined,
  );
  if (list && file) throw new Refusal('--allocation and --scontrol exclude each other. Keep one.');
  if (detail && !list)
    throw new Refusal(
      `--${detail} describes the nodes of --allocation. Add that, such as --allocation 'n[1-3]'.`,
    );
  if (file) return fromScontrol(await readText(file, LIMITS.stepFileBytes), sourceName(file));
  if (!list) return undefined;
  const share = {
    cpus: options['node-cpus'] ?? Math.max(1, options['node-gpus'] ?? 1),
    threads: 1,
    memoryMiB: options['node-mem'] || undefined,
    gpus: plainGpus(options['node-gpus'] ?? 0),
    installedGpus: options['node-gpus'],
  };
  const nodes = unique(at('--allocation', () => expandHosts(list))).map((name) => ({ name, ...share }));
  const assumptions = options['node-cpus'] ? [] : [`assuming --node-cpus ${share.cpus}`];
  return { kind: 'paper', nodes, release: NEWEST, assumptions };
}

/** `scontrol show node` may follow the job in the same text, to give the threads a core. */
export function fromScontrol(text: string, name: string): Allocation {
  const detail = at(name, () => parseJob(text));
  if (detail.nodes.length === 0) {
    throw new Refusal(
      `${name} has no "Nodes=... CPU_IDs=..." line. Save the output of: scontrol show job -d JOB_ID, while the job runs.`,
    );
  }
  const hardware = parseNodes(text);
  const mayCountThreads = detail.threadsPerCore && !detail.nodes.every((node) => hardware.has(node.name));
  const assumptions = mayCountThreads
    ? [
        `the job uses ${count(detail.threadsPerCore ?? 1, 'thread')} a core, but ${name} does not say how many a core has; assuming that every listed CPU is usable. Append the output of: scontrol show node`,
      ]
    : [];
  return { kind: 'paper', ...resourcesOf({}, detail, hardware), release: NEWEST, assumptions };
}

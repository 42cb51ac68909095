import { nodesOfComponent } from '../allocation/components.ts';
import { Refusal } from '../base/errors.ts';
import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { unique } from '../base/lists.ts';
import { print, printJson } from '../base/output.ts';
import { say } from '../base/voice.ts';
import { PAPER_OPTIONS } from '../request/options/table.ts';
import { discover } from '../slurm/discover.ts';
import type { Invocation } from './invocation.ts';

export async function hostsCommand({ argument, options }: Invocation<'hosts'>): Promise<number> {
  if (argument !== undefined && Object.keys(options).some((name) => name in PAPER_OPTIONS)) {
    throw new Refusal(
      'a host list by itself has no resources. Give it as --allocation to describe its nodes.',
    );
  }
  const allocation =
    argument === undefined
      ? await discover({ ...options, wantsGpus: Boolean(options.json) }, process.env)
      : undefined;
  const nodes =
    (allocation && nodesOfComponent(allocation, options['het-group']))?.map(
      ({ name, cpus, threads, gpus, memoryMiB, gpuParts, gres, hetGroup }) => ({
        ...{ name, cpus, gpus: gpus.length, memoryMiB: memoryMiB ?? null },
        threadsPerCore: threads,
        gpuTypes: unique(gpus.flatMap(({ type }) => type ?? [])),
        ...(gpuParts && { [gpuParts.name]: gpuParts.count }),
        ...(gres && { gres }),
        ...(hetGroup !== undefined && { hetGroup }),
      }),
    ) ?? expandHosts(argument ?? '').map((name) => ({ name, cpus: null, gpus: null, memoryMiB: null }));
  const names = nodes.map(({ name }) => name);
  if (!options.json) print(options.fold ? [foldHosts(names)] : names);
  else {
    for (const assumption of allocation?.assumptions ?? []) say(assumption);
    printJson({ version: 1, nodes });
  }
  return 0;
}

import type { StepOptions } from '../request/options/table.ts';
import type { LaunchSpec } from './launcher.ts';

/** The variables that every rank of a step gets, under every launcher. */
export function stepVariables({
  step,
  placement,
  port,
  watched,
  allocation,
}: LaunchSpec): Record<string, string> {
  const variables = Object.fromEntries([...exportsOf(step.options).assigned, ...(step.options.env ?? [])]);
  variables.COSTEP_STEP = step.name;
  variables.COSTEP_SIZE = String(step.shape.ranks);
  variables.COSTEP_HEAD_HOST = allocation.kind === 'local' ? 'localhost' : (placement.hosts[0] ?? '');
  variables.COSTEP_PORT = String(port);
  if (watched) variables.COSTEP_ATTEMPT = String(watched.attempt);
  if (watched) [variables.COSTEP_CLAIM, variables.COSTEP_JOURNAL] = [watched.claim, watched.journal];
  if (watched?.after) variables.COSTEP_AFTER = watched.after.file;
  return variables;
}

/**
 * Reads `--export`. The values go into the launcher's environment, because with `--export=ALL,X=new`
 * srun lets an existing X win. `only` is absent when everything is exported.
 */
export function exportsOf(options: StepOptions): { only?: string[]; assigned: [string, string][] } {
  if (options.export === 'ALL') return { assigned: [] };
  const entries = options.export.split(/,(?=[A-Za-z_]\w*(?:[=,]|$))/);
  const named = entries.filter((entry) => !/^(ALL|NONE)$/i.test(entry)).map((entry) => entry.split(/=(.*)/s));
  return {
    only: entries.some((entry) => entry.toUpperCase() === 'ALL')
      ? undefined
      : named.map(([name = '']) => name),
    assigned: named.flatMap(([name = '', value]) =>
      value === undefined ? [] : [[name, value] as [string, string]],
    ),
  };
}

import { groupBy } from '../base/lists.ts';
import { type ProcessStat, parseStat } from '../base/processes.ts';
import type { StepProcess } from '../engine/ports.ts';
import { piece } from '../shell/scripts.ts';

/** A line of `list_processes`. */
export interface NodeProcess extends ProcessStat {
  host: string;
  claim: string;
  variables: Record<string, string | undefined>;
  written: number;
}

/** MPI's come first, since a script that calls mpirun is one rank to costep. */
const RANK_VARIABLES = ['OMPI_COMM_WORLD_RANK', 'PMI_RANK', 'COSTEP_RANK', 'SLURM_PROCID'];
const LAUNCHER = /^(srun|mpirun|mpiexec|orted|orterun|prte|hydra_)/;
const COSTEP = /^(node|costep|MainThread)/;
const WRAPPER = /^((ba|da|z|k|t?c)?sh|time|timeout|xargs|uv|starter(-suid)?)$|\.sh$/;

export const LIST_PROCESSES = `names='COSTEP_CLAIM|${RANK_VARIABLES.join('|')}'; ${piece('list_processes')}`;

export function parseProcesses(host: string, lines: string[]): NodeProcess[] {
  return lines.flatMap((line) => {
    const [, settings = '', written, rest = ''] = /^(\S+) (\d+) (.*)/.exec(line) ?? [];
    const stat = parseStat(rest);
    const variables = Object.fromEntries(settings.split(',').map((setting) => setting.split('=')));
    const claim = variables.COSTEP_CLAIM ?? '';
    return stat ? [{ ...stat, host, claim, variables, written: Number(written) }] : [];
  });
}

/**
 * A step's processes on one node: its ranks, or failing those all that carry its claim, and their descendants.
 * `ranks` has the rank of each process that has reported.
 */
export function processesOf(all: NodeProcess[], claim: string, ranks: Map<number, number>): StepProcess[] {
  const children = groupBy(all, ({ parent }) => parent);
  const isRoot = (seen: NodeProcess) =>
    ranks.size > 0 ? ranks.has(seen.pid) || ranks.has(seen.group) : seen.claim === claim;
  // The steps of a nested costep are started by Slurm, and descend from no rank.
  const roots = all.filter((seen) => isRoot(seen) || seen.claim.startsWith(`${claim}.`));
  const found = new Map(roots.map((seen) => [seen.pid, seen]));
  for (const pid of found.keys()) for (const child of children.get(pid) ?? []) found.set(child.pid, child);

  // A variable that a process only inherited may be that of an enclosing step.
  const rankOf = ({ pid, parent: parentPid, variables }: NodeProcess): number | undefined => {
    const parent = found.get(parentPid);
    const name = RANK_VARIABLES.find((one) => variables[one] && variables[one] !== parent?.variables[one]);
    return ranks.get(pid) ?? (name ? Number(variables[name]) : parent && rankOf(parent));
  };
  // A costep within the step, as the shim is, has the launcher and a shell of its own as its children.
  const isCostep = (seen?: NodeProcess) =>
    seen !== undefined &&
    COSTEP.test(seen.command) &&
    children.get(seen.pid)?.some(({ command }) => LAUNCHER.test(command));
  const isWrapper = (seen: NodeProcess) =>
    LAUNCHER.test(seen.command) ||
    isCostep(seen) ||
    (WRAPPER.test(seen.command) && (children.has(seen.pid) || isCostep(found.get(seen.parent))));
  return [...found.values()].map((seen) => ({ ...seen, rank: rankOf(seen), isWrapper: isWrapper(seen) }));
}

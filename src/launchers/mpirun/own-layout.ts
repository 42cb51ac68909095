import { quote } from '../../base/shell.ts';
import type { Step } from '../../placement/step.ts';
import type { LaunchSpec } from '../launcher.ts';
import { OWN_MPIRUN } from './line.ts';

/**
 * Open MPI decides which rank goes where, and costep only how many go to each node. That is so when the mpirun line
 * is the user's own or the user gives a mapping, and under Open MPI 4 a binding too: its sequential mapper fails to bind, or binds some nodes only.
 */
export function mapsItself(step: Step): boolean {
  return (
    step.options.mpirun === OWN_MPIRUN ||
    hasOwnMapping(step) ||
    (step.launcher === 'openmpi4' && bindsItself(step))
  );
}

/** The flags that order the ranks, where `inOrder` would make Open MPI follow the hostfile line by line. */
export function mappingFlags(step: Step, inOrder: string[]): string[] {
  if (!mapsItself(step)) return inOrder;
  return !hasOwnMapping(step) && step.shape.plane === 1 ? ['--map-by', 'node'] : [];
}

function hasOwnMapping({ launcher, options }: Step): boolean {
  const isMapping = (word: string) => /^--?(map-by|rank-by|n?pernode|npersocket)(=|$)/.test(word);
  return launcher.startsWith('openmpi') && (options['launcher-arg'] ?? []).some(isMapping);
}

/** The user tells mpirun which CPUs each rank gets, so costep pins none. `--map-by slot:PE=2` does that too. */
export function bindsItself({ options }: Step): boolean {
  return (options['launcher-arg'] ?? []).some((word) =>
    /^--?(bind-to|cpu-set|cpu-list)(=|$)|:pe(-list)?=/i.test(word),
  );
}

/**
 * Where a rank's number does not tell its node, it finds its GPUs and cores by its node and its local rank.
 * `spec` lists each node's ranks side by side, and `slot` is a word of bash for the rank's place in that list.
 */
export function bySlots(planned: LaunchSpec): { spec: LaunchSpec; prelude: string; slot: string } {
  const { placement, allocation, env } = planned;
  const hosts: string[] = [];
  const cases = placement.shares.map(({ host, ranks }) => {
    const first = hosts.length;
    hosts.push(...Array<string>(ranks).fill(host));
    return `${quote(host)}) slot=${first};;`;
  });
  // A rank that mpirun forked has no variable that names its node.
  const here = (allocation.kind === 'local' ? hosts[0] : env.SLURMD_NODENAME) ?? '';
  return {
    spec: { ...planned, placement: { ...placement, hosts } },
    prelude: `[[ $SLURMD_NODENAME ]] || SLURMD_NODENAME=${quote(here)}; case $SLURMD_NODENAME in ${cases.join(' ')} esac`,
    slot: '$((slot + COSTEP_LOCAL_RANK))',
  };
}

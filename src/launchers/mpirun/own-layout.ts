import { quote } from '../../base/shell.ts';
import type { Step } from '../../placement/step.ts';
import type { LaunchSpec } from '../launcher.ts';

/** The user tells Open MPI which rank goes where. costep still says how many go to each node. */
export function mapsItself({ launcher, options }: Step): boolean {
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

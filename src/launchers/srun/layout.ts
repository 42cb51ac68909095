import { foldHosts } from '../../base/hostlist.ts';
import type { LaunchSpec } from '../launcher.ts';

/**
 * srun takes no second level of `--distribution` beside a hostfile. Without one it can be told only the nodes,
 * and an equal number of ranks for each.
 */
export function keepsSecondLevel({ step: { shape, options }, placement: { shares } }: LaunchSpec): boolean {
  const isEven = shares.every(({ ranks }) => ranks * shares.length === shape.ranks);
  const isSlurms = shape.hold !== 'shared' && !shape.fixed && shape.plane <= 1;
  return options.distribution.inner !== '' && isEven && isSlurms;
}

export function layoutFlags(spec: LaunchSpec): string[] {
  const { shape, options } = spec.step;
  if (!keepsSecondLevel(spec)) return ['--distribution=arbitrary']; // follows SLURM_HOSTFILE; -N beside it is an error from 23.11
  const hosts = spec.placement.shares.map(({ host }) => host);
  return [
    `--distribution=${shape.plane ? 'cyclic' : 'block'}${options.distribution.inner}`,
    `--nodelist=${foldHosts(hosts)}`,
    `--nodes=${hosts.length}`,
    `--ntasks-per-node=${shape.ranks / hosts.length}`,
  ];
}

export function secondLevelNote(spec: LaunchSpec): string | undefined {
  const { inner } = spec.step.options.distribution;
  if (!inner || keepsSecondLevel(spec)) return undefined;
  const why =
    spec.step.shape.hold === 'shared'
      ? 'costep picks the cores of a shared step'
      : 'srun takes it only with as many ranks on each node. Add --ntasks-per-node';
  return `the "${inner}" of --distribution is set aside: ${why}.`;
}

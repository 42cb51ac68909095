import { present } from '../base/lists.ts';
import { withoutClaim } from '../base/step-names.ts';
import { count, listed, printable } from '../base/words.ts';
import type { Wait } from '../engine/events.ts';
import type { ForeignStep, GpuOffer } from '../engine/ports.ts';
import type { Step } from '../placement/step.ts';
import { hostList } from './resources.ts';
import { describeShortage } from './shortage.ts';

/** What a step waits for, to follow "NAME waits ". Further lines give detail. */
export function describeWait(step: Step, wait: Wait): string {
  switch (wait.kind) {
    case 'room':
      return `for room${wait.holders.length > 0 ? ` beside ${listed(wait.holders)}` : ''}: ${describeShortage(step, wait.shortage)}`;
    case 'turn':
      return `for its turn behind ${wait.behind}, which has waited longer.`;
    case 'together':
      return `until all the steps fit at once${wait.holders.length > 0 ? `; ${listed(wait.holders)} ${wait.holders.length > 1 ? 'hold' : 'holds'} part of the room` : ''}.`;
    case 'foreign':
      return [
        `for ${count(wait.steps.length, 'step')} that costep did not start:`,
        ...wait.steps.slice(0, 5).map(describeForeign),
      ].join('\n');
    case 'refused':
      return `for Slurm, which says "${wait.reason}".`;
    case 'port':
      return "for a port: the sruns on this node have all those of the site's SrunPortRange.";
    case 'gpu-memory': {
      const { ranks, gpuMiB } = step.shape;
      const need = `${wait.best?.needMiB ?? gpuMiB} MiB on one GPU${ranks > 1 ? ` for each of ${ranks} ranks, and there is room for ${wait.shortage.fittingRanks}` : ''}`;
      return present([
        `for GPU memory: it needs ${need}.`,
        wait.best && describeOffer(wait.best),
        wait.fault && `Not every GPU can be measured: ${wait.fault}.`,
      ]).join('\n');
    }
  }
}

export function describeForeign({ id, name, hosts, holding }: Omit<ForeignStep, 'mayHoldGpus'>): string {
  const { cpus, gpus } = holding;
  const held = present([cpus && count(cpus, 'CPU'), gpus && count(gpus, 'GPU')]);
  return `${id} (${printable(withoutClaim(name))}) ${held.length > 0 ? `holds ${listed(held)}` : 'runs'} on ${hostList(hosts)}`;
}

function describeOffer({ host, index, roomMiB, totalMiB, strangers, claims }: GpuOffer): string {
  const offer = `The best on offer is ${roomMiB} MiB of ${totalMiB}, on GPU ${index} of ${host}.`;
  if (roomMiB >= totalMiB) return offer;
  const holders = [
    ...strangers.map(
      ({ name, pid, user, usedMiB }) =>
        `${printable(name)} (pid ${pid}${user ? `, ${user}` : ''}${usedMiB === undefined ? '' : `, ${usedMiB} MiB`})`,
    ),
    ...claims.map(({ name, claimedMiB }) => `costep's ${name} (${claimedMiB} MiB claimed)`),
  ];
  return `${offer}\nThe rest is held by ${listed(holders) || 'processes that the driver does not show'}.`;
}

import { groupBy, maxOf, minOf, present } from '../../base/lists.ts';
import { count, duration, percent, printable, size } from '../../base/words.ts';
import type { LiveRank, LiveRanks } from '../../control/live-ranks.ts';
import { columns } from '../layout.ts';
import { describeProcessState } from '../processes.ts';
import { hostList } from '../resources.ts';

const MOST_ROWS = 16;
const ROWS_OF_A_KIND = 3;

export function rankLines({ ranks, failures }: LiveRanks): string[] {
  const unreached = [...groupBy(failures, ([, reason]) => reason)].map(
    ([reason, nodes]) => `Cannot look at ${hostList(nodes.map(([host]) => host))}: ${reason}.`,
  );
  if (ranks.length === 0) return unreached.length > 0 ? unreached : ['None of its processes was found.'];
  // Of many ranks, a few of each kind are shown, so that an odd one is among them.
  const kinds = groupBy(ranks, ({ command, state, cpuUse }) => `${command} ${state} ${cpuUse > 0.05}`);
  const rests = [...kinds.values()]
    .map((kind) => kind.slice(ROWS_OF_A_KIND))
    .filter((rest) => rest.length > 0 && ranks.length > MOST_ROWS);
  const hidden = new Set(rests.flat());
  const rows = ranks.filter((rank) => !hidden.has(rank)).map(rowOf);
  const table = columns([['RANK', 'HOST', 'PID', 'PROGRAM', 'STATE', 'CPU', 'CPU TIME', 'GPU'], ...rows]);
  return [...table, ...rests.map(describeRest), ...unreached];
}

function rowOf({ rank, host, pid, command, state, cpuUse, cpuSeconds, gpus }: LiveRank): string[] {
  return [
    String(rank ?? ''),
    host,
    String(pid),
    printable(command),
    describeProcessState(state),
    percent(cpuUse),
    duration(cpuSeconds),
    gpus.map(describeGpuUse).join('; '),
  ];
}

function describeGpuUse({ gpu, utilization, usedMiB }: LiveRank['gpus'][number]): string {
  return present([gpu, utilization !== undefined && percent(utilization), usedMiB && size(usedMiB)]).join(
    ' ',
  );
}

function describeRest(rest: LiveRank[]): string {
  const [least, most] = [minOf, maxOf].map((pick) => percent(pick(rest, ({ cpuUse }) => cpuUse)));
  const use = least === most ? least : `${least} to ${most}`;
  return `... and ${count(rest.length, 'more rank')}, ${describeProcessState(rest[0]?.state ?? '')} at ${use} CPU; --json lists them`;
}

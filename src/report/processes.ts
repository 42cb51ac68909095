import { groupBy, minOf, present, rangesOf, unique } from '../base/lists.ts';
import { clipped, count, printable } from '../base/words.ts';
import type { Stack, StepProcess } from '../engine/ports.ts';
import { hostList } from './resources.ts';

/** The processes of one program that have one stack. */
interface StackGroup extends Stack {
  program: string;
  ranks: number[];
  hosts: string[];
}

const STATES: Record<string, string> = {
  R: 'running',
  S: 'sleeping',
  D: 'waiting for a disk or a driver',
  T: 'suspended',
  t: 'traced',
  Z: 'ended',
};
const MOST = { groups: 8, frames: 10 };

export function describeProcessState(state: string): string {
  return STATES[state] ?? 'idle';
}

/** The smallest first, since the odd rank is usually the one that the others wait for. */
export function mergeStacks(processes: readonly StepProcess[]): StackGroup[] {
  const alike = groupBy(processes, ({ command, stack }) => JSON.stringify([command, stack]));
  const firstRank = (group: StepProcess[]) => minOf(group, ({ rank = 0 }) => rank);
  return [...alike.values()]
    .sort((a, b) => a.length - b.length || firstRank(a) - firstRank(b))
    .flatMap((group) => {
      const { command: program = '', stack } = group[0] ?? {};
      const ranks = unique(group.flatMap(({ rank }) => rank ?? [])).sort((a, b) => a - b);
      return stack ? [{ program, ranks, hosts: unique(group.map(({ host }) => host)), ...stack }] : [];
    });
}

export function stackLines(processes: readonly StepProcess[]): string[] {
  const groups = mergeStacks(processes);
  // The largest group stays, since it shows what is usual.
  const shown =
    groups.length > MOST.groups ? [...groups.slice(0, MOST.groups - 1), ...groups.slice(-1)] : groups;
  const isPython = groups.some(({ frames }) => frames.some((frame) => frame.startsWith('_PyEval_')));
  return present([
    ...shown.flatMap(groupLines),
    groups.length > shown.length && `... and ${count(groups.length - shown.length, 'other stack')}`,
    isPython && "With py-spy on PATH, these would be Python's own functions and lines.",
  ]);
}

function groupLines({ program, ranks, hosts, frames, fault }: StackGroup): string[] {
  const which = `${ranks.length > 1 ? 'Ranks' : 'Rank'} ${clipped(rangesOf(ranks) ?? '', 60)}`;
  const who = ranks.length > 0 ? which : 'Processes';
  const title = printable(`${who} (${program} on ${clipped(hostList(hosts), 40)})`);
  if (fault) return [`${title}: no stack, since ${printable(fault)}.`];
  const lines = frames.slice(0, MOST.frames).map((frame) => `  ${clipped(printable(frame), 120)}`);
  const rest = frames.length - MOST.frames;
  return [`${title}:`, ...lines, ...(rest > 0 ? [`  ... and ${count(rest, 'more frame')}`] : [])];
}

import { groupBy, unique } from '../base/lists.ts';
import { count, duration, listed } from '../base/words.ts';
import { jobNameOf } from '../campaign/results.ts';
import type { Member } from '../sharing/entries.ts';
import type { LogFault } from '../sharing/log.ts';

/** The steps that a run waits for, with the member that has each. A step with none is too large for this job. */
export type AwaitedSteps = { name: string; holder?: Member }[];

/** "job 12_3", or without Slurm "process 4711". */
export function memberName(member: Pick<Member, 'job' | 'array' | 'process'>): string {
  return member.job ? `job ${jobNameOf(member)}` : `process ${Number.parseInt(member.process, 10)}`;
}

export function companyNote(others: readonly Member[]): string {
  return `sharing steps with ${listed(unique(others.map(memberName)))}`;
}

export function notSharedNote(folder: string, reason: string): string {
  return `this run shares no steps with other jobs, and may run the same ones as they do. ${folder}: ${reason}. Choose another place with --run-dir.`;
}

export function namesakeNote(name: string, member: Member): string {
  return `${memberName(member)} also has a step ${name}, with another command, other options or other variables. Such steps are not shared: both run, and may write the same files.`;
}

export function takeoverNote(member: Member, names: readonly string[]): string {
  return `${memberName(member)} has ended, so ${listed([...names])} will run in the ${member.job ? 'jobs' : 'runs'} that are left`;
}

export function tooLargeNote(names: string[]): string {
  return `${listed(names)} ${names.length > 1 ? 'are' : 'is'} too large for this job, and left to others`;
}

export function cannotAskNote(fault: string): string {
  return `cannot tell whether the other jobs are alive, so they keep their steps: ${fault}`;
}

/** `unknown` are the members of which Slurm cannot say whether they are alive. */
export function idleNote(
  awaited: AwaitedSteps,
  seconds: number,
  unknown: readonly Member[],
  folder: string,
  maxIdle?: number,
): string {
  const advice = maxIdle === undefined ? ' With --max-idle, a job leaves when it has nothing to do.' : '';
  const doubt =
    unknown.length > 0
      ? `\nSlurm does not say whether ${listed(unique(unknown.map(memberName)))} is alive. If no other job is, stop this run, remove ${folder} and start again.`
      : '';
  return `nothing has run here for ${duration(seconds)}; waiting for ${whoHas(awaited)}.${advice}${doubt}`;
}

export function leavingNote(awaited: AwaitedSteps, seconds: number): string {
  return `leaving after ${duration(seconds)} with nothing to run (--max-idle). What is left waits for ${whoHas(awaited)}.`;
}

/** What is wrong with a file of the log, to follow its path, and the repair. */
export function describeFault(
  { kind, reason }: LogFault,
  folder: string,
): { reason: string; repair: string } {
  const afresh = `When no job is running, remove ${folder} and resume. Finished steps stay done.`;
  switch (kind) {
    case 'unwritable':
      return {
        reason: `cannot be written: ${reason}`,
        repair: 'Free some space, or make its folder writable, and resume.',
      };
    case 'unreadable':
      return { reason: `cannot be read: ${reason}`, repair: afresh };
    case 'damaged':
      return { reason: 'is damaged', repair: afresh };
    case 'missing':
      return { reason: 'is missing from the log of shared steps', repair: afresh };
    case 'later-release':
      return { reason: 'is from a later release of costep', repair: 'Use that release in every job.' };
  }
}

function whoHas(awaited: AwaitedSteps): string {
  const groups = [...groupBy(awaited, ({ holder }) => holder && memberName(holder))];
  const holders = groups.flatMap(([holder]) => holder ?? []);
  if (holders.length > 3) return `${count(awaited.length, 'step')} in ${listed(holders)}`;
  const parts = groups.map(([holder, steps]) => {
    const names = listed(
      steps.map(({ name }) => name),
      3,
    );
    return holder ? `${names} in ${holder}` : `a job that is large enough for ${names}`;
  });
  return parts.join('; ');
}

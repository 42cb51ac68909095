import { groupBy, unique } from '../base/lists.ts';
import { count, duration, listed } from '../base/words.ts';
import { memberName } from '../sharing/entries.ts';
import type { LogFault } from '../sharing/log.ts';
import type { AwaitedSteps, ShareNotice } from '../sharing/notices.ts';
import { names } from './resources.ts';

export function describeNotice(notice: ShareNotice): string {
  switch (notice.kind) {
    case 'company':
      return `sharing steps with ${listed(unique(notice.others.map(memberName)))}`;
    case 'too-large':
      return `${listed(notice.names)} ${notice.names.length > 1 ? 'are' : 'is'} too large for this job, and left to others`;
    case 'takeover':
      return `${memberName(notice.member)} has ended, so ${listed(notice.names)} will run in the ${notice.member.job ? 'jobs' : 'runs'} that are left`;
    case 'cannot-ask':
      return `cannot tell whether the other jobs are alive, so they keep their steps: ${notice.fault}`;
    case 'superseded':
      return `leaving ${listed(notice.names)} to ${memberName(notice.member)}, which has a newer version`;
    case 'blocked':
      return `waiting for ${memberName(notice.member)} to end an older version of ${listed(notice.names)}`;
    case 'idle':
      return describeIdleness(notice);
    case 'leaving':
      return `leaving after ${duration(notice.seconds)} with nothing to run (--max-idle). What is left waits for ${whoHas(notice.awaited)}.`;
  }
}

export function notSharedNote(folder: string, reason: string): string {
  return `this run shares no steps with other jobs, and may run the same ones as they do. ${folder}: ${reason}. Choose another place with --run-dir.`;
}

function describeIdleness(notice: Extract<ShareNotice, { kind: 'idle' }>): string {
  const { awaited, seconds, unknown, folder, maxIdle } = notice;
  const advice = maxIdle === undefined ? ' With --max-idle, a job leaves when it has nothing to do.' : '';
  const doubt =
    unknown.length > 0
      ? `\nSlurm does not say whether ${listed(unique(unknown.map(memberName)))} is alive. If no other job is, stop this run, remove ${folder} and start again.`
      : '';
  return `nothing has run here for ${duration(seconds)}; waiting for ${whoHas(awaited)}.${advice}${doubt}`;
}

/** What is wrong with a file of the log, to follow its path, and the repair. */
export function describeFault({ kind, reason }: LogFault, folder: string) {
  const afresh = `When no job is running, remove ${folder} and resume. Finished steps stay done.`;
  const makeRoom = 'Free some space, or make its folder writable, and resume.';
  return {
    unwritable: { reason: `cannot be written: ${reason}`, repair: makeRoom },
    unreadable: { reason: `cannot be read: ${reason}`, repair: afresh },
    damaged: { reason: 'is damaged', repair: afresh },
    missing: { reason: 'is missing from the log of shared steps', repair: afresh },
    'later-release': {
      reason: 'is from a later release of costep',
      repair: 'Use that release in every job.',
    },
  }[kind];
}

function whoHas(awaited: AwaitedSteps): string {
  const groups = [...groupBy(awaited, ({ holder }) => holder && memberName(holder))];
  const holders = groups.flatMap(([holder]) => holder ?? []);
  if (holders.length > 3) return `${count(awaited.length, 'step')} in ${listed(holders)}`;
  const parts = groups.map(([holder, steps]) =>
    holder ? `${names(steps, 3)} in ${holder}` : `a job that is large enough for ${names(steps, 3)}`,
  );
  return parts.join('; ');
}

import { EXIT, Refusal } from '../base/errors.ts';
import { systemClock } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import type { RunSummary } from '../campaign/attempts.ts';
import type { Progress } from '../campaign/progress.ts';
import type { RunFiles } from '../files/run-files.ts';
import { livenessOfRuns } from '../record/liveness.ts';
import { describeEnd } from '../report/causes.ts';
import { describeFault, describeNotice, notSharedNote } from '../report/sharing.ts';
import { buryRun } from '../sharing/deaths.ts';
import { checkShareFolder } from '../sharing/disk.ts';
import { LogFault, type ShareLog } from '../sharing/log.ts';
import { ShareMember } from '../sharing/member.ts';
import type { Attachment } from './live-run.ts';
import type { PreparedRun } from './prepare-run.ts';
import { isSubmitted } from './requeue/submitted-job.ts';

/** A run's way into the share log. */
export interface Sharing {
  log: ShareLog;
  /** Other runs are at work on the campaign. */
  hasCompany: boolean;
  /** Whether that run goes on, and will share its steps with this one. */
  sharesWith(run: RunSummary): boolean;
  /** Makes the run a member of the log. */
  join(progress: Progress, files: RunFiles, campaign: string): Attachment;
}

/** Nothing where the run has no step to run and nobody to tell so, or the file system cannot share. */
export function openSharing({ earlier, decisions, prepared }: PreparedRun): Sharing | undefined {
  const { log, fault } = earlier.shareLog ?? {};
  if (!log || (decisions.left === 0 && (fault || log.holdings.members.size === 0))) return undefined;
  const { members } = log.holdings;
  const obstacle = checkShareFolder(log.folder);
  if (obstacle && members.size > 0) throw refusalFor(new LogFault('unwritable', log.folder, obstacle), log);
  if (fault && !obstacle) throw refusalFor(fault, log);
  const runs = earlier.records?.runs ?? [];
  // It is no fault while the run is alone, as the tasks of a chain are.
  if (obstacle && runs.some(({ liveness, list }) => liveness === 'alive' && list === decisions.list))
    throw new Refusal(notSharedNote(log.folder, obstacle));
  if (obstacle && earlier.scope === 'shared') say(notSharedNote(log.folder, obstacle));
  if (obstacle) return undefined;
  const isInJob = prepared.allocation.job !== undefined;
  // One that has yet to join the log will find this one there.
  const sharesWith = ({ id, shares, liveness, job }: RunSummary) =>
    liveness !== 'gone' && (members.has(id) || (Boolean(shares) && (job !== undefined) === isInJob));
  const join: Sharing['join'] = (progress, files, campaign) => async (run) => {
    const { engine, journal, steps, queue, env } = run;
    const { options } = run.request;
    const member = new ShareMember({
      ...{ log, engine, journal, progress, files, steps, queue, describeEnd, livenessOfRuns },
      clock: systemClock,
      random: Math.random,
      home: earlier.home,
      about: { campaign, isSubmitted: isSubmitted(env) || undefined },
      bury: (dead) => buryRun(dead, log.holdings.heldBy(dead.run), options.grace, env),
      maxIdle: options['max-idle'],
      earlierRun: earlier.scope === 'shared' ? (id) => earlier.records?.run(id) : undefined,
      tell(notice) {
        if (notice.kind !== 'company' || !options.quiet) run.say(describeNotice(notice));
      },
      onFault(fault) {
        const { reason, repair } = describeFault(fault, log.folder);
        engine.halt(fault.path, reason, repair);
      },
    });
    run.member = member;
    run.subscribe((event) => member.hear(event));
    await member.join();
    return undefined;
  };
  return { log, sharesWith, hasCompany: runs.some(sharesWith), join };
}

function refusalFor(fault: LogFault, { folder }: ShareLog): Refusal {
  const { reason, repair } = describeFault(fault, folder);
  return new Refusal(`${fault.path} ${reason}, so no step is started.\n${repair}`, EXIT.cannotWrite);
}

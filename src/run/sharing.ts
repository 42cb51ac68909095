import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../allocation/allocation.ts';
import { shortHostName } from '../allocation/machine.ts';
import { EXIT, Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import type { ArrayPosition } from '../campaign/arrays.ts';
import type { RunSummary } from '../campaign/records.ts';
import { ownPidNamespace } from '../record/liveness.ts';
import { describeFault, notSharedNote } from '../report/sharing.ts';
import type { Request } from '../request/request.ts';
import { checkShareFolder, diskFiles } from '../sharing/disk.ts';
import { LogFault, ShareLog } from '../sharing/log.ts';
import { shareFolderOf } from '../sharing/place.ts';
import type { Attachment } from './execute.ts';
import type { Resume } from './resume.ts';
import type { StepEnds } from './resumed-record.ts';
import { ShareMember } from './share-member.ts';

const PORTS = { files: diskFiles, sleep: (seconds: number) => sleep(seconds * 1000), random: Math.random };

/** A run's way into the share log, and out of it. */
export class Sharing {
  /** Other runs are at work on the campaign. */
  hasCompany = false;
  private log?: ShareLog;
  private member?: ShareMember;
  private fault?: LogFault;
  private isInJob = false;

  constructor(private readonly request: Request) {}

  /** The log is read before the journals, so that each end is learned from the one or the other. */
  readonly readLog = async ({ index, scope }: ArrayPosition, job?: Job): Promise<string[]> => {
    const machine = job ? undefined : `${shortHostName()}-${ownPidNamespace()}`;
    this.isInJob = job !== undefined;
    this.log = new ShareLog(shareFolderOf(this.request.options['run-dir'], { index, scope, machine }), PORTS);
    await this.log.open().catch((error) => {
      if (!(error instanceof LogFault)) throw error;
      this.fault = error;
    });
    return this.log.holdings.journals;
  };

  /** Returns whether the run will share its steps. It does not where it has none to run, or the file system cannot. */
  begin(resume: Resume): boolean {
    const { log, fault } = this;
    const { done, recorded, earlier } = resume;
    if (!log || done.size === recorded.length) return false;
    const obstacle = checkShareFolder(log.folder);
    if (obstacle && log.holdings.members.size > 0)
      throw refusalFor(new LogFault('unwritable', log.folder, obstacle), log);
    if (fault && !obstacle) throw refusalFor(fault, log);
    const runs = earlier.records?.runs ?? [];
    if (obstacle && (earlier.scope === 'shared' || runs.some(({ liveness }) => liveness === 'alive')))
      say(notSharedNote(log.folder, obstacle));
    this.hasCompany = !obstacle && runs.some((run) => this.sharesWith(run));
    if (this.hasCompany) resume.keepSharedOutput();
    return !obstacle;
  }

  /** Joins the others just before the steps are submitted. */
  attachment(resume: Resume, ends: StepEnds, env: Environment): Attachment {
    return async (run) => {
      this.member = new ShareMember(run, this.log as ShareLog, resume, ends, env);
      await this.member.join();
      return undefined;
    };
  }

  /** Gives back what the run still holds. Returns whether it left by `--max-idle`. */
  async leave(): Promise<boolean> {
    const { member } = this;
    this.member = this.log = undefined;
    await member?.leave();
    return Boolean(member?.leftIdle);
  }

  /** Whether that run goes on, and will share its steps with this one. */
  sharesWith({ shares, liveness, job }: RunSummary): boolean {
    return (
      Boolean(shares) && liveness !== 'gone' && (job ? this.isInJob : !this.isInJob && liveness === 'alive')
    );
  }
}

function refusalFor(fault: LogFault, { folder }: ShareLog): Refusal {
  const { reason, repair } = describeFault(fault, folder);
  return new Refusal(`${fault.path} ${reason}, so no step is started.\n${repair}`, EXIT.cannotWrite);
}

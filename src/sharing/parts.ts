import type { RunSummary } from '../campaign/attempts.ts';
import type { Progress } from '../campaign/progress.ts';
import type { Engine } from '../engine/engine.ts';
import type { Ended } from '../engine/events.ts';
import type { Clock } from '../engine/ports.ts';
import type { RunFiles } from '../files/run-files.ts';
import type { Step } from '../placement/step.ts';
import type { CampaignHome } from '../record/home.ts';
import type { Journal } from '../record/journal.ts';
import type { livenessOfRuns } from '../record/liveness.ts';
import type { Death, Member } from './entries.ts';
import type { LogFault, ShareLog } from './log.ts';
import type { ShareNotice } from './notices.ts';

/** What a run needs to share its steps. */
export interface MemberParts {
  log: ShareLog;
  engine: Engine;
  journal: Journal;
  home: CampaignHome;
  progress: Progress;
  files: RunFiles;
  clock: Pick<Clock, 'now' | 'after'>;
  /** From 0 to 1. */
  random(): number;
  livenessOfRuns: typeof livenessOfRuns;
  /** Settles once nothing is left of a dead run. Nothing where something is. */
  bury(member: Member): Promise<Death | undefined>;
  /** All of them by index, and those that are to run with the most urgent first. */
  steps: readonly Step[];
  queue: readonly Step[];
  about: Pick<Member, 'campaign' | 'isSubmitted'>;
  maxIdle?: number;
  /** For a task of an array that shares its work: an earlier run by its ID. */
  earlierRun?: (id: string) => RunSummary | undefined;
  describeEnd(event: Ended): string | undefined;
  tell(notice: ShareNotice): void;
  onFault(fault: LogFault): void;
}

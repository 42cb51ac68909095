import { join, resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { groupBy, sum, unique } from '../base/lists.ts';
import { journalsIn, rootsIn, runFoldersIn } from '../record/folders.ts';
import { isOwn, type JournalContent, readJournal, readRun, stampOf } from '../record/journal-file.ts';
import { type Liveness, livenessOfRuns } from '../record/liveness.ts';
import type { RunRecord, StepRecord } from '../record/read.ts';
import { addRun, startOf } from './add-run.ts';
import { type ArrayPosition, countsFor } from './arrays.ts';
import { AttemptIndex, type RunSummary } from './attempts.ts';
import { type CoveredFile, readSummary, Summary, writeSummary } from './summary.ts';

/** Where a campaign's records are. */
export interface RecordPlace {
  folders: string[];
  /** The folder that may keep a summary of them. */
  home?: string;
}

type ReadFile = JournalContent & CoveredFile;

/** No step's state depends on these, and they are most of a large journal. */
export const UNUSED_LINES = ['witnessed', 'waiting', 'described'] as const;
const ALL_BUT_STEPS = [...UNUSED_LINES, 'launched', 'begun', 'ended', 'amended', 'refused', 'usage'] as const;
/** A summary has each step once. It saves time once the journals that it lacks have this many runs, or attempts a step. */
const SUMMARY_WORTH = { runs: 200, attemptsAStep: 1.5, attempts: 1000 };

/** The records of the runs that were started in this folder, or of those in a `--run-dir`. */
export function recordPlaceOf(runDir: string | undefined, base = '.'): RecordPlace {
  if (runDir) return { folders: [resolve(runDir)], home: resolve(runDir) };
  return { folders: runFoldersIn(base), home: rootsIn(base).find(isOwn) };
}

/** Brings the summary up to date, unless there has been only one run. */
export async function summarize(runDir: string | undefined, isFirstInFile: boolean): Promise<void> {
  try {
    const place = recordPlaceOf(runDir);
    if (!isFirstInFile || place.folders.flatMap(journalsIn).length > 1) await CampaignRecords.read(place);
  } catch (error) {
    // The next command that needs the records says what is wrong with them.
    if (!(error instanceof Refusal)) throw error;
  }
}

/** All that any run has recorded in one place. */
export class CampaignRecords {
  /** Newest first. */
  runs: RunSummary[] = [];
  readonly damage: { message: string; lostRunAt?: number }[] = [];
  /** Why Slurm could not say which runs are alive. */
  fault?: string;
  /** By run: the steps that need not be read again. While journals are read, those of the newest whole list. */
  private lists = new Map<string, StepRecord[]>();
  private listedAt = 0;
  private readonly unsummarized = { runs: 0, attempts: 0 };

  private constructor(private readonly summary = new Summary()) {}

  /** `moreFiles` are journals that a folder's listing may not show yet. */
  static async read({ folders, home }: RecordPlace, moreFiles: string[] = []): Promise<CampaignRecords> {
    const files = unique([...folders.flatMap(journalsIn), ...moreFiles]).sort();
    const summaryFile = home && join(home, '.summary');
    const records = new CampaignRecords(summaryFile ? readSummary(summaryFile, new Set(files)) : undefined);
    return records.readAll(files, summaryFile);
  }

  /** Of runs that have been read already. */
  static async of(runs: readonly RunRecord[]): Promise<CampaignRecords> {
    const records = new CampaignRecords();
    records.addLast(runs, (await livenessOfRuns(runs)).of);
    records.lists = new Map(runs.map(({ id, steps }) => [id, steps]));
    return records;
  }

  run(id: string): RunSummary | undefined {
    return this.summary.runs.get(id);
  }

  /** The attempts that count at this place in a job array, or outside any. */
  seenFrom(position: ArrayPosition): AttemptIndex {
    return this.recordedBy((run) => countsFor(position, run));
  }

  recordedBy(counts: (run: Pick<RunRecord, 'array'>) => boolean): AttemptIndex {
    const [first, ...others] = [...this.summary.groups.values()].filter(counts);
    if (first && others.length === 0) return first.attempts;
    const merged = new AttemptIndex(this.summary.runs);
    for (const { attempts } of first ? [first, ...others] : []) merged.merge(attempts);
    return merged;
  }

  /** A run that has the whole of this list in its record. */
  runWithList(list?: string): RunSummary | undefined {
    return list ? this.runs.find((run) => run.list === list && !run.partial && !run.isDamaged) : undefined;
  }

  /** The steps in a run's own record. */
  stepsOf(run: RunSummary): StepRecord[] {
    return this.lists.get(run.id) ?? readRun(run, ALL_BUT_STEPS)?.steps ?? [];
  }

  /** How many steps have an attempt or an end. An array task with work of its own has its own. */
  get stepCount(): number {
    const byTask = groupBy(
      this.summary.groups.values(),
      ({ array }) => array?.scope === 'task' && array.index,
    );
    return sum(
      byTask.values(),
      (groups) => unique(groups.flatMap(({ attempts }) => [...attempts.steps.keys()])).length,
    );
  }

  /** Reads what the summary lacks, and starts afresh where that proves not to fit a journal. */
  private async readAll(files: string[], summaryFile?: string): Promise<CampaignRecords> {
    const unfinished: ReadFile[] = [];
    for (const file of files) {
      const [from, stamp] = [this.summary.files.get(file)?.end ?? 0, stampOf(file)];
      if (from > 0 && from === stamp?.bytes) continue;
      const content = {
        ...readJournal(file, { skip: UNUSED_LINES, from }),
        file,
        changedAt: stamp?.changedAt,
      };
      const { damage, lostRunAt, runs } = content;
      if (damage && from > 0) return new CampaignRecords().readAll(files, summaryFile);
      if (damage) this.damage.push({ message: damage, lostRunAt });
      if (damage || runs.some(({ finishedAt }) => finishedAt === undefined)) unfinished.push(content);
      else this.cover(content);
    }
    return this.addUnfinished(unfinished, summaryFile);
  }

  /** The summary may have only the journals that no run writes any more. */
  private async addUnfinished(files: ReadFile[], summaryFile?: string): Promise<CampaignRecords> {
    const liveness = await livenessOfRuns(files.flatMap(({ runs }) => runs));
    const open: RunRecord[] = [];
    for (const file of files)
      if (file.damage || file.runs.some((run) => liveness.of(run) !== 'gone')) open.push(...file.runs);
      else this.cover(file);
    if (summaryFile && this.isWorthSummarizing) writeSummary(summaryFile, this.summary);
    this.addLast(open, liveness.of);
    this.fault = liveness.fault;
    return this;
  }

  private cover({ file, runs, end, changedAt }: ReadFile): void {
    for (const run of runs) this.add(run, 'gone');
    this.summary.files.set(file, { file, end, changedAt });
  }

  private addLast(runs: readonly RunRecord[], livenessOf: (run: RunRecord) => Liveness): void {
    for (const run of runs) this.add(run, livenessOf(run));
    this.runs = [...this.summary.runs.values()].sort((a, b) => startOf(b) - startOf(a));
  }

  private add(run: RunRecord, liveness: Liveness): void {
    // A record that was copied counts once.
    if (this.run(run.id)) return;
    addRun(this.summary.attemptsOf(run.array), run, liveness);
    if (!run.partial && startOf(run) >= this.listedAt) {
      this.lists = new Map([[run.id, run.steps]]);
      this.listedAt = startOf(run);
    }
    this.unsummarized.runs++;
    this.unsummarized.attempts += run.attempts.length;
  }

  private get isWorthSummarizing(): boolean {
    const { runs, attempts } = this.unsummarized;
    if (runs >= SUMMARY_WORTH.runs) return true;
    return attempts > SUMMARY_WORTH.attempts && attempts > SUMMARY_WORTH.attemptsAStep * this.stepCount;
  }
}

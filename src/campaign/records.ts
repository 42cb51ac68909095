import { join, resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { sum } from '../base/lists.ts';
import { journalsIn, rootsIn, runFoldersIn } from '../record/folders.ts';
import { isOwn, type JournalContent, readJournal, readRun, stampOf } from '../record/journal-file.ts';
import type { Liveness } from '../record/liveness.ts';
import { livenessOfRuns } from '../record/liveness.ts';
import type { RunRecord, StepRecord } from '../record/read.ts';
import { addRun, startOf } from './add-run.ts';
import { type ArrayPosition, countsFor } from './arrays.ts';
import { AttemptIndex } from './attempts.ts';
import type { Recorded } from './state.ts';
import {
  type AttemptGroup,
  type CoveredFile,
  type RunHeading,
  readSummary,
  writeSummary,
} from './summary.ts';

/** Where a campaign's records are. */
export interface RecordPlace {
  folders: string[];
  /** The folder that may keep a summary of them. */
  home?: string;
}

export interface RunSummary extends RunHeading {
  liveness: Liveness;
}

export interface Damage {
  /** In words that name the file. */
  message: string;
  /** A whole run is lost, which may have started any step until this time. */
  lostRunAt?: number;
}

type ReadFile = JournalContent & Omit<CoveredFile, 'bytes'>;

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
  readonly damage: Damage[] = [];
  /** Why Slurm could not say which runs are alive. */
  fault?: string;
  private readonly runsById = new Map<string, RunSummary>();
  private readonly groups = new Map<string, AttemptGroup>();
  /** The newest whole list that was read on the way. */
  private listed?: { id: string; steps: StepRecord[] };
  private lists?: Map<string, StepRecord[]>;
  /** The journals that no run writes any more, which a summary may have. */
  private readonly covered = new Map<string, CoveredFile>();
  private readonly unsummarized = { runs: 0, attempts: 0 };

  /** `moreFiles` are journals that a folder's listing may not show yet. */
  static async read({ folders, home }: RecordPlace, moreFiles: string[] = []): Promise<CampaignRecords> {
    const files = [...new Set([...folders.flatMap(journalsIn), ...moreFiles])].sort();
    const summaryFile = home && join(home, '.summary');
    const records = new CampaignRecords();
    if (await records.readAll(files, summaryFile, true)) return records;
    const afresh = new CampaignRecords();
    await afresh.readAll(files, summaryFile, false);
    return afresh;
  }

  /** Of runs that have been read already. */
  static async of(runs: readonly RunRecord[]): Promise<CampaignRecords> {
    const records = new CampaignRecords();
    const liveness = await livenessOfRuns(runs);
    for (const run of runs) records.add(run, liveness.of(run));
    records.runs.sort((a, b) => startOf(b) - startOf(a));
    records.lists = new Map(runs.map(({ id, steps }) => [id, steps]));
    return records;
  }

  run(id: string): RunSummary | undefined {
    return this.runsById.get(id);
  }

  /** The attempts that count at this place in a job array, or outside any. */
  seenFrom(position: ArrayPosition): Recorded {
    return this.recordedBy((run) => countsFor(position, run));
  }

  recordedBy(counts: (run: Pick<RunRecord, 'array'>) => boolean): Recorded {
    const groups = [...this.groups.values()].filter(counts);
    return {
      attempts: AttemptIndex.of(groups.map(({ attempts }) => attempts)),
      runOf: (id) => this.run(id),
    };
  }

  /** Frees the memory of the steps and their attempts. Only the runs can be asked for afterwards. */
  forgetSteps(): void {
    this.groups.clear();
    this.listed = undefined;
  }

  /** A run that has the whole of this list in its record. */
  runWithList(list?: string): RunSummary | undefined {
    return list ? this.runs.find((run) => run.list === list && !run.partial && !run.isDamaged) : undefined;
  }

  /** The steps in a run's own record. */
  stepsOf(run: RunSummary): StepRecord[] {
    const known = run.id === this.listed?.id ? this.listed.steps : this.lists?.get(run.id);
    return known ?? readRun(run, ALL_BUT_STEPS)?.steps ?? [];
  }

  /** Returns false where the summary proves to be out of date. */
  private async readAll(
    files: string[],
    summaryFile: string | undefined,
    usesSummary: boolean,
  ): Promise<boolean> {
    if (usesSummary && summaryFile) this.addSummary(summaryFile, files);
    const unfinished = this.readFinished(files);
    if (!unfinished) return false;
    const liveness = await livenessOfRuns(unfinished.flatMap(({ runs }) => runs));
    const isOver = ({ damage, runs }: ReadFile) =>
      !damage && runs.every((run) => liveness.of(run) === 'gone');
    for (const content of unfinished.filter(isOver)) this.cover(content);
    if (summaryFile && this.isWorthSummarizing)
      writeSummary(summaryFile, {
        files: [...this.covered.values()],
        runs: this.runs,
        groups: [...this.groups.values()],
      });
    for (const run of unfinished.flatMap((content) => (isOver(content) ? [] : content.runs)))
      this.add(run, liveness.of(run));
    this.fault = liveness.fault;
    this.runs.sort((a, b) => startOf(b) - startOf(a));
    return true;
  }

  /** Adds the journals whose runs have all finished, and returns the others. Nothing if the summary does not fit one. */
  private readFinished(files: string[]): ReadFile[] | undefined {
    const unfinished: ReadFile[] = [];
    for (const file of files) {
      const [from, stamp] = [this.covered.get(file)?.bytes ?? 0, stampOf(file)];
      if (from > 0 && from === stamp?.bytes) continue;
      const content = {
        ...readJournal(file, { skip: UNUSED_LINES, from }),
        file,
        changedAt: stamp?.changedAt,
      };
      const { damage, lostRunAt, runs } = content;
      if (damage && from > 0) return undefined;
      if (damage) this.damage.push({ message: damage, lostRunAt });
      if (damage || runs.some(({ finishedAt }) => finishedAt === undefined)) unfinished.push(content);
      else this.cover(content);
    }
    return unfinished;
  }

  private cover({ file, runs, end, changedAt }: ReadFile): void {
    for (const run of runs) this.add(run);
    this.covered.set(file, { file, bytes: end, changedAt });
  }

  private addSummary(summaryFile: string, files: string[]): void {
    const summary = readSummary(summaryFile, new Set(files));
    for (const run of summary?.runs ?? []) this.addHeading({ ...run, liveness: 'gone' });
    for (const group of summary?.groups ?? []) this.groups.set(groupNameOf(group), group);
    for (const file of summary?.files ?? []) this.covered.set(file.file, file);
  }

  private add(run: RunRecord, liveness: Liveness = 'gone'): void {
    // A record that was copied counts once.
    if (this.runsById.has(run.id)) return;
    const { steps, attempts, interrupted, amended, emptied, descriptions, ...heading } = run;
    const group = this.groups.get(groupNameOf(run)) ?? { array: run.array, attempts: new AttemptIndex() };
    this.groups.set(groupNameOf(run), group);
    addRun(group.attempts, run);
    const newestListed = this.listed && this.run(this.listed.id);
    if (!run.partial && (!newestListed || startOf(run) >= startOf(newestListed)))
      this.listed = { id: run.id, steps };
    this.addHeading({ ...heading, attempts: attempts.length, liveness });
    this.unsummarized.runs++;
    this.unsummarized.attempts += attempts.length;
  }

  private addHeading(run: RunSummary): void {
    this.runs.push(run);
    this.runsById.set(run.id, run);
  }

  /** How many steps have an attempt or an end. An array task with work of its own has its own. */
  get stepCount(): number {
    const [own, common] = [[] as AttemptIndex[], [] as AttemptIndex[]];
    for (const { array, attempts } of this.groups.values())
      (array?.scope === 'task' ? own : common).push(attempts);
    const inCommon =
      common.length === 1 ? common[0]?.steps : new Set(common.flatMap(({ steps }) => [...steps.keys()]));
    return (inCommon?.size ?? 0) + sum(own, ({ steps }) => steps.size);
  }

  private get isWorthSummarizing(): boolean {
    const { runs, attempts } = this.unsummarized;
    const most = Math.max(SUMMARY_WORTH.attempts, SUMMARY_WORTH.attemptsAStep * this.stepCount);
    return runs >= SUMMARY_WORTH.runs || attempts > most;
  }
}

/** The runs of one group count for the same runs. */
function groupNameOf({ array }: Pick<RunRecord, 'array'>): string {
  return array ? `${array.index} ${array.scope}` : '';
}

import { readdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { isFolder, readIfThere } from '../base/files.ts';
import { pathPart } from '../base/hash.ts';
import { unique } from '../base/lists.ts';
import { parseJournal, type RunRecord } from './read.ts';

export const JOURNAL = 'journal.jsonl';
const ROOT = '.costep';

/** `.costep/JOB/RUN`. A run's name starts with its time in UTC, so names sort by age. */
export function defaultRunFolder(jobId: string | undefined, runId: string, at: Date): string {
  return resolve(ROOT, pathPart(jobId ?? 'local'), `${at.toISOString().replace(/[-:Z]/g, '')}-${runId}`);
}

/** The run folders under `base`, of one job or of all, newest first. */
export function runFoldersIn(base: string, jobId?: string): string[] {
  const children = (folder: string) =>
    isFolder(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
  const jobs = jobId ? [resolve(base, ROOT, pathPart(jobId))] : children(resolve(base, ROOT));
  return jobs.flatMap(children).sort((a, b) => (basename(a) < basename(b) ? 1 : -1));
}

/** The runs recorded in a folder, oldest first. */
export function readRuns(folder: string): RunRecord[] {
  const file = join(folder, JOURNAL);
  return parseJournal(readIfThere(file) ?? '', file);
}

export function readAllRuns(folders: string[]): RunRecord[] {
  const byId = new Map(
    unique(folders)
      .flatMap(readRuns)
      .map((run) => [run.id, run]),
  );
  return [...byId.values()].sort((a, b) => a.startedAt - b.startedAt);
}

import { readdirSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { isFolder } from '../base/files.ts';
import { pathPart, smallHash } from '../base/hash.ts';
import { unique } from '../base/lists.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import type { Line } from './entries.ts';
import { linesOf, parseLines } from './lines.ts';
import { type RunRecord, replay } from './read.ts';

export const JOURNAL = 'journal.jsonl';
const ROOT = '.costep';

/** What a folder's journal holds. */
export interface Recorded {
  /** Oldest first. */
  runs: RunRecord[];
  /** In words that name the file. */
  damage?: string;
  /** A whole run cannot be read, and it went on until this time. Nothing says which steps it had. */
  lostRunAt?: number;
}

/** Where the runs started in `base` are kept: the first of these that can be written. The last is on this node only. */
export function recordRoots(base: string): [usual: string, spare: string, lastResort: string] {
  const { XDG_STATE_HOME, COSTEP_STATE_DIR } = process.env;
  const path = isFolder(base) ? realpathSync(base) : resolve(base);
  const name = `${pathPart(basename(path))}-${smallHash(path).toString(36)}`;
  return [
    resolve(base, ROOT),
    resolve(XDG_STATE_HOME || join(homeFolder(), '.local/state'), 'costep/records', name),
    resolve(COSTEP_STATE_DIR || `/tmp/costep-${process.getuid?.()}`, 'records', name),
  ];
}

/** A run's name starts with its time in UTC, so names sort by age. */
export function runFolderName(runId: string, at: Date): string {
  return `${at.toISOString().replace(/[-:Z]/g, '')}-${runId}`;
}

/** The run folders of `base`, of one job or of all, newest first. */
export function runFoldersIn(base: string, jobId?: string): string[] {
  const [usual, ...spares] = recordRoots(base);
  const roots = [usual, ...spares.filter(isOwn)];
  const jobs = jobId ? roots.map((root) => join(root, pathPart(jobId))) : roots.flatMap(foldersIn);
  return newestFirst(jobs.flatMap(foldersIn));
}

export function newestFirst(runFolders: string[]): string[] {
  const dated = runFolders.map((folder) => ({ folder, date: dateOf(folder) }));
  return dated.sort((a, b) => (a.date < b.date ? 1 : -1)).map(({ folder }) => folder);
}

/** A folder that several runs share has no time in its name, and counts from its last entry. */
function dateOf(folder: string): string {
  if (/^\d{8}T\d{6}/.test(basename(folder))) return basename(folder);
  try {
    return runFolderName('', statSync(join(folder, JOURNAL)).mtime);
  } catch {
    return '';
  }
}

/** None where it is no folder, or another user's private one. */
export function foldersIn(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    return entries.flatMap((entry) => (entry.isFile() ? [] : [join(folder, entry.name)]));
  } catch (error) {
    if (isNotOurs(error, folder)) return [];
    throw new Refusal(`cannot read the run records in ${folder}: ${reasonOf(error)}.`);
  }
}

export function readRecorded(folder: string, skip?: readonly Line['type'][]): Recorded {
  const file = join(folder, JOURNAL);
  const damaged: number[] = [];
  let lostRunAt: number | undefined;
  let runs: RunRecord[];
  try {
    const lines = parseLines(linesOf(file), file, { skip, onDamage: (number) => damaged.push(number) });
    runs = replay(lines, ({ at }) => {
      lostRunAt = at;
    });
  } catch (error) {
    if (!errorCode(error)) throw error;
    if (isNotOurs(error, file)) return { runs: [] };
    return { runs: [], damage: `${file} cannot be read: ${reasonOf(error)}`, lostRunAt: Infinity };
  }
  for (const run of runs) run.folder = folder;
  if (runs.length === 0 && damaged.length > 0) lostRunAt = Infinity;
  if (lostRunAt !== undefined)
    return { runs, lostRunAt, damage: `${file} is damaged: the line that starts a run is lost` };
  const more = damaged.length > 1 ? ` and ${count(damaged.length - 1, 'other')}` : '';
  return { runs, damage: damaged.length > 0 ? `${file} is damaged at line ${damaged[0]}${more}` : undefined };
}

/** The runs recorded in a folder, oldest first. Damage is named, and the rest is read. */
export function readRuns(folder: string, skip?: readonly Line['type'][]): RunRecord[] {
  const { runs, damage } = readRecorded(folder, skip);
  if (damage) sayOnce(`${damage}; going on without that part`);
  return runs;
}

export function readAllRuns(folders: string[]): RunRecord[] {
  const runs = unique(folders).flatMap((folder) => readRuns(folder));
  return [...new Map(runs.map((run) => [run.id, run])).values()].sort((a, b) => a.startedAt - b.startedAt);
}

const said = new Set<string>();

/** Some commands read a record again and again. */
function sayOnce(message: string): void {
  if (!said.has(message)) say(message);
  said.add(message);
}

function isNotOurs(error: unknown, path: string): boolean {
  const code = errorCode(error);
  return code === 'ENOENT' || code === 'ENOTDIR' || (code === 'EACCES' && !isOwn(path));
}

function isOwn(path: string): boolean {
  try {
    return statSync(path).uid === process.getuid?.();
  } catch {
    return false;
  }
}

/** In a container the user may have neither HOME nor an entry in /etc/passwd. */
function homeFolder(): string {
  try {
    return homedir();
  } catch {
    return '/';
  }
}

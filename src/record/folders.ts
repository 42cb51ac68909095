import { type Dirent, readdirSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { orUndefined, Refusal, reasonOf } from '../base/errors.ts';
import { isFolder } from '../base/files.ts';
import { existsNow } from '../base/fresh-files.ts';
import { pathPart, smallHash } from '../base/hash.ts';
import { maxOf, unique } from '../base/lists.ts';
import { say } from '../base/voice.ts';
import type { Line } from './entries.ts';
import { isNotOurs, isOwn, readJournal, stampOf } from './journal-file.ts';
import type { RunRecord } from './read.ts';

export const JOURNAL = 'journal.jsonl';
const JOURNAL_NAME = /^journal(-.+)?\.jsonl$/;
const ROOT = '.costep';

/** Where the runs started in `base` are kept: the first of these that can be written. The last is on this node only. */
export function recordRoots(base: string): [usual: string, spare: string, lastResort: string] {
  const { XDG_STATE_HOME, COSTEP_STATE_DIR } = process.env;
  // In a container the user may have neither HOME nor an entry in /etc/passwd.
  const home = orUndefined(homedir) ?? '/';
  const path = isFolder(base) ? realpathSync(base) : resolve(base);
  const name = `${pathPart(basename(path))}-${smallHash(path).toString(36)}`;
  return [
    resolve(base, ROOT),
    resolve(XDG_STATE_HOME || join(home, '.local/state'), 'costep/records', name),
    resolve(COSTEP_STATE_DIR || `/tmp/costep-${process.getuid?.()}`, 'records', name),
  ];
}

/** A run's name starts with its time in UTC, so names sort by age. */
export function runFolderName(runId: string, at: Date): string {
  return `${at.toISOString().replace(/[-:Z]/g, '')}-${runId}`;
}

/** The run folders of `base`, of one job or of all, newest first. */
export function runFoldersIn(base: string, jobId?: string): string[] {
  const jobs = rootsIn(base)
    .flatMap(foldersIn)
    .filter((job) => !jobId || basename(job) === pathPart(jobId));
  return newestFirst(jobs.flatMap(foldersIn));
}

/** Those of `recordRoots` that are there. */
export function rootsIn(base: string): string[] {
  const [usual, ...spares] = recordRoots(base);
  return [...(existsNow(usual) ? [usual] : []), ...spares.filter((root) => existsNow(root) && isOwn(root))];
}

export function newestFirst(runFolders: string[]): string[] {
  const dated = runFolders.map((folder) => ({ folder, date: dateOf(folder) }));
  return dated.sort((a, b) => (a.date < b.date ? 1 : -1)).map(({ folder }) => folder);
}

/** A folder that several runs share has no time in its name, and counts from its last entry. */
function dateOf(folder: string): string {
  if (/^\d{8}T\d{6}/.test(basename(folder))) return basename(folder);
  const changedAt = maxOf(journalsIn(folder), (file) => stampOf(file)?.changedAt ?? 0);
  return changedAt > 0 ? runFolderName('', new Date(changedAt * 1000)) : '';
}

/** Hidden ones are left out. */
export function foldersIn(folder: string): string[] {
  return entriesIn(folder).flatMap((entry) =>
    entry.isFile() || entry.name.startsWith('.') ? [] : [join(folder, entry.name)],
  );
}

/** One for each node that has written to the folder while another did. */
export function journalsIn(folder: string): string[] {
  return entriesIn(folder).flatMap(({ name }) => (JOURNAL_NAME.test(name) ? [join(folder, name)] : []));
}

/** None where it is no folder, or another user's private one. On NFS, asking for a name too early hides it for a minute. */
function entriesIn(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    if (isNotOurs(error, folder)) return [];
    throw new Refusal(`cannot read the run records in ${folder}: ${reasonOf(error)}.`);
  }
}

/** The runs recorded in a folder, oldest first. Damage is named, and the rest is read. */
export function readRuns(folder: string, skip?: readonly Line['type'][]): RunRecord[] {
  const runs = journalsIn(folder).flatMap((file) => {
    const { runs, damage } = readJournal(file, { skip });
    if (damage) sayDamage(damage);
    return runs;
  });
  return runs.sort((a, b) => a.startedAt - b.startedAt);
}

export function readAllRuns(folders: string[]): RunRecord[] {
  const runs = unique(folders).flatMap((folder) => readRuns(folder));
  return [...new Map(runs.map((run) => [run.id, run])).values()].sort((a, b) => a.startedAt - b.startedAt);
}

const said = new Set<string>();

/** Some commands read a record again and again. */
export function sayDamage(message: string): void {
  if (!said.has(message)) say(`${message}; going on without that part`);
  said.add(message);
}

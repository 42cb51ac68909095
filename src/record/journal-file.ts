import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { errorCode, orUndefined, reasonOf } from '../base/errors.ts';
import { forgetCachedSize } from '../base/fresh-size.ts';
import { count } from '../base/words.ts';
import type { Line } from './entries.ts';
import { readLines } from './lines.ts';
import type { RunRecord } from './read.ts';
import { Replays } from './replay.ts';

export interface JournalContent {
  /** Oldest first. */
  runs: RunRecord[];
  /** The byte after the last that was read. */
  end: number;
  /** In words that name the file. */
  damage?: string;
  /** A whole run cannot be read, and it went on until this time. Nothing says which steps it had. */
  lostRunAt?: number;
}

interface JournalPart {
  /** Types of line to pass over. */
  skip?: readonly Line['type'][];
  /** The byte to start at. A line of a run that began before it counts as damage. */
  from?: number;
  /** The ID of a run. Nothing is parsed of the others. */
  only?: string;
}

/** How every line ends, unless it is torn or damaged. */
const LINE_END = /"run":"[^"]*","at":[\d.]+\}$/;

export function readJournal(file: string, { skip, from = 0, only }: JournalPart = {}): JournalContent {
  const replays = new Replays(file, skip);
  const mark = only && `"run":${JSON.stringify(only)}`;
  let end: number;
  try {
    end = readLines(file, from, (text, near) => {
      if (!mark || text.includes(mark) || !LINE_END.test(text.slice(-80))) replays.add(text, near);
    });
  } catch (error) {
    if (!errorCode(error)) throw error;
    if (isNotOurs(error, file)) return { runs: [], end: 0 };
    return { runs: [], end: 0, damage: `${file} cannot be read: ${reasonOf(error)}`, lostRunAt: Infinity };
  }
  const runs = replays.records();
  for (const run of runs) locate(run, file);
  let { damaged, lostRunAt } = replays;
  if (runs.length === 0 && damaged.length > 0) lostRunAt ??= stampOf(file)?.changedAt ?? Infinity;
  if (lostRunAt !== undefined)
    return { runs, end, lostRunAt, damage: `${file} is damaged: the line that starts a run is lost` };
  return { runs, end, damage: damaged.length > 0 ? damageAt(file, damaged) : undefined };
}

/** One run of a journal, which may hold many. */
export function readRun(
  { id, file = '', offset }: Pick<RunRecord, 'id' | 'file' | 'offset'>,
  skip?: readonly Line['type'][],
): RunRecord | undefined {
  return readJournal(file, { skip, from: offset, only: id }).runs.find((run) => run.id === id);
}

/** Tells a run where its record lies. If it was moved with the run's folder, so were the output files. */
function locate(run: RunRecord, file: string): void {
  const { cwd, recordedIn } = run;
  [run.file, run.folder] = [file, dirname(file)];
  if (!cwd || !recordedIn || !run.folder.endsWith(`/${recordedIn}`)) return;
  const present = run.folder.slice(0, -recordedIn.length - 1);
  if (present === cwd) return;
  const moved = (path?: string) => (path?.startsWith(`${cwd}/`) ? present + path.slice(cwd.length) : path);
  for (const attempt of [...run.attempts, ...run.interrupted])
    [attempt.output, attempt.outputPattern] = [moved(attempt.output), moved(attempt.outputPattern)];
  [run.firstCwd, run.cwd] = [run.firstCwd ?? cwd, present];
}

function damageAt(file: string, [first, ...others]: number[]): string {
  return `${file} is damaged at line ${first}${others.length > 0 ? ` and ${count(others.length, 'other')}` : ''}`;
}

/** NFS answers `stat` from its cache, and asks the server when a file is opened. */
export function stampOf(file: string): { bytes: number; changedAt: number } | undefined {
  return orUndefined(() => {
    forgetCachedSize(file);
    const descriptor = openSync(file, 'r');
    const { size, mtimeMs } = fstatSync(descriptor);
    closeSync(descriptor);
    return { bytes: size, changedAt: mtimeMs / 1000 };
  });
}

export function isNotOurs(error: unknown, path: string): boolean {
  const code = errorCode(error);
  return code === 'ENOENT' || code === 'ENOTDIR' || (code === 'EACCES' && !isOwn(path));
}

export function isOwn(path: string): boolean {
  return ownerOf(path) === process.getuid?.();
}

export function ownerOf(path = ''): number | undefined {
  return orUndefined(() => statSync(path).uid);
}

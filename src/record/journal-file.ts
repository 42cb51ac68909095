import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { errorCode, reasonOf } from '../base/errors.ts';
import { forgetCachedSize } from '../base/fresh-size.ts';
import { count } from '../base/words.ts';
import type { Line } from './entries.ts';
import { FileLines, parseLines } from './lines.ts';
import { locate, Replays, type RunRecord } from './read.ts';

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

export interface JournalPart {
  /** Types of line to pass over. */
  skip?: readonly Line['type'][];
  /** The byte to start at. A line of a run that began before it counts as damage. */
  from?: number;
}

export function readJournal(file: string, { skip, from }: JournalPart = {}): JournalContent {
  const [texts, replays] = [new FileLines(file, from), new Replays()];
  const damaged: number[] = [];
  let lostRunAt: number | undefined;
  const onDamage = (lineNumber: number) => {
    damaged.push(lineNumber);
    replays.noteDamage();
  };
  try {
    for (const line of parseLines(texts, file, {
      skip,
      onDamage,
      onLostSteps: () => replays.noteLostSteps(),
    }))
      if (!replays.add(line, texts.lineNear) && line.type !== 'usage') lostRunAt = line.at;
  } catch (error) {
    if (!errorCode(error)) throw error;
    if (isNotOurs(error, file)) return { runs: [], end: 0 };
    return { runs: [], end: 0, damage: `${file} cannot be read: ${reasonOf(error)}`, lostRunAt: Infinity };
  }
  const [runs, { end }] = [replays.records(), texts];
  for (const run of runs) locate(run, file);
  if (runs.length === 0 && damaged.length > 0) lostRunAt ??= stampOf(file)?.changedAt ?? Infinity;
  if (lostRunAt !== undefined)
    return { runs, end, lostRunAt, damage: `${file} is damaged: the line that starts a run is lost` };
  return { runs, end, damage: damaged.length > 0 ? damageAt(file, damaged) : undefined };
}

function damageAt(file: string, [first, ...others]: number[]): string {
  return `${file} is damaged at line ${first}${others.length > 0 ? ` and ${count(others.length, 'other')}` : ''}`;
}

/** One run of a journal, which may hold many. Nothing is parsed of the others. */
export function readRun(
  { id, file = '', offset }: Pick<RunRecord, 'id' | 'file' | 'offset'>,
  skip?: readonly Line['type'][],
): RunRecord | undefined {
  const replays = new Replays();
  const mark = `"run":${JSON.stringify(id)}`;
  function* ownTexts(): Generator<string> {
    for (const text of new FileLines(file, offset)) {
      // A line that was torn or damaged may have lost its mark.
      if (text.includes(mark) || !/"run":"[^"]*","at":[\d.]+\}$/.test(text.slice(-80))) yield text;
    }
  }
  try {
    for (const line of parseLines(ownTexts(), file, { skip, onLostSteps: () => replays.noteLostSteps() }))
      if (line.run === id) replays.add(line, offset);
  } catch (error) {
    if (!errorCode(error)) throw error;
  }
  const [run] = replays.records();
  return run && locate(run, file);
}

/** NFS answers `stat` from its cache, and asks the server when a file is opened. */
export function stampOf(file: string): { bytes: number; changedAt: number } | undefined {
  try {
    forgetCachedSize(file);
    const descriptor = openSync(file, 'r');
    const { size, mtimeMs } = fstatSync(descriptor);
    closeSync(descriptor);
    return { bytes: size, changedAt: mtimeMs / 1000 };
  } catch {
    return undefined;
  }
}

export function isNotOurs(error: unknown, path: string): boolean {
  const code = errorCode(error);
  return code === 'ENOENT' || code === 'ENOTDIR' || (code === 'EACCES' && !isOwn(path));
}

export function isOwn(path: string): boolean {
  return ownerOf(path) === process.getuid?.();
}

export function ownerOf(path = ''): number | undefined {
  try {
    return statSync(path).uid;
  } catch {
    return undefined;
  }
}

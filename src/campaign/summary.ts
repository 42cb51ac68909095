// What many runs have recorded, worked out once. It is only a cache: it counts while its journals are as they were.
import { randomUUID } from 'node:crypto';
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { errorCode } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import { VERSION } from '../base/version.ts';
import { isOwn, stampOf } from '../record/journal-file.ts';
import type { RunRecord } from '../record/read.ts';
import { AttemptIndex, type Occupant, type StepAttempts } from './attempts.ts';

/** A run without its steps. */
export interface RunHeading
  extends Omit<RunRecord, 'steps' | 'attempts' | 'interrupted' | 'amended' | 'emptied' | 'descriptions'> {
  attempts: number;
}

/** A journal, as far as the summary has it. */
export interface CoveredFile {
  file: string;
  bytes: number;
  changedAt?: number;
}

export interface AttemptGroup extends Pick<RunRecord, 'array'> {
  attempts: AttemptIndex;
}

export interface Summary {
  files: CoveredFile[];
  runs: RunHeading[];
  groups: AttemptGroup[];
}

interface Head extends Omit<Summary, 'groups'> {
  version: string;
  arrays: (RunRecord['array'] | null)[];
}

type Piece = [
  group: number,
  steps: [string, StepAttempts][],
  places: [string, Occupant][],
  written: [string, number][],
];

/** Raise the number when what is kept of an attempt changes. */
const SUMMARY_VERSION = `${VERSION} 2`;
const ENTRIES_A_LINE = 1000;

/** Nothing unless every journal that it covers is among `files`, and has at most been added to. */
export function readSummary(path: string, files: ReadonlySet<string>): Summary | undefined {
  if (!existsNow(path) || !isOwn(path)) return undefined;
  try {
    const lines = linesIn(process.getBuiltinModule('node:zlib').gunzipSync(readFileSync(path)));
    const head: Head = JSON.parse(lines.next().value);
    if (head.version !== SUMMARY_VERSION || !head.files.every((one) => files.has(one.file) && isIntact(one)))
      return undefined;
    const groups = head.arrays.map((array) => ({ array: array ?? undefined, attempts: new AttemptIndex() }));
    for (const line of lines) {
      const [group, steps, places, written]: Piece = JSON.parse(line);
      for (const [key, attempts] of steps) groups[group]?.attempts.steps.set(key, attempts);
      for (const [place, occupant] of places) groups[group]?.attempts.places.set(place, occupant);
      for (const [place, at] of written) groups[group]?.attempts.written.set(place, at);
    }
    return { files: head.files, runs: head.runs, groups };
  } catch {
    return undefined;
  }
}

export function writeSummary(path: string, { files, runs, groups }: Summary): void {
  const { gzipSync } = process.getBuiltinModule('node:zlib');
  const packed = (value: Head | Piece) => gzipSync(`${JSON.stringify(value)}\n`, { level: 1 });
  const pieces = [
    packed({ version: SUMMARY_VERSION, files, runs, arrays: groups.map(({ array }) => array ?? null) }),
  ];
  for (const [group, { attempts }] of groups.entries()) {
    const [steps, places, written] = [[...attempts.steps], [...attempts.places], [...attempts.written]];
    const some = <T>(entries: T[]) => entries.splice(-ENTRIES_A_LINE);
    while (steps.length + places.length + written.length > 0)
      pieces.push(packed([group, some(steps), some(places), some(written)]));
  }
  const draft = `${path}-${randomUUID()}`;
  try {
    writeFileSync(draft, Buffer.concat(pieces), { mode: 0o600 });
    renameSync(draft, path);
  } catch (error) {
    if (!errorCode(error)) throw error;
    if (existsNow(draft)) rmSync(draft);
  }
}

function isIntact({ file, bytes, changedAt }: CoveredFile): boolean {
  const now = stampOf(file);
  return now !== undefined && (now.bytes > bytes || (now.bytes === bytes && now.changedAt === changedAt));
}

function* linesIn(bytes: Buffer): Generator<string, string> {
  let from = 0;
  for (let end = bytes.indexOf('\n'); end >= 0; end = bytes.indexOf('\n', from)) {
    yield bytes.toString('utf8', from, end);
    from = end + 1;
  }
  return '';
}

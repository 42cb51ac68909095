// What many runs have recorded, worked out once. Its file is only a cache: it counts while its journals are as they were.
import { randomUUID } from 'node:crypto';
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { orUndefined } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import { chunksOf } from '../base/lists.ts';
import { VERSION } from '../base/version.ts';
import { isOwn, stampOf } from '../record/journal-file.ts';
import { AttemptIndex, type RunSummary } from './attempts.ts';

/** A journal, as far as the summary has it. */
export interface CoveredFile {
  file: string;
  end: number;
  changedAt?: number;
}

/** Raise the number when what is kept of an attempt changes. */
const SUMMARY_VERSION = `${VERSION} 3`;
const ENTRIES_A_LINE = 1000;

export class Summary {
  readonly files = new Map<string, CoveredFile>();
  readonly runs = new Map<string, RunSummary>();
  /** The runs of one group count for the same runs. */
  readonly groups = new Map<string, { array?: RunSummary['array']; attempts: AttemptIndex }>();

  attemptsOf(array: RunSummary['array']): AttemptIndex {
    const name = array ? `${array.index} ${array.scope}` : '';
    const group = this.groups.get(name) ?? { array, attempts: new AttemptIndex(this.runs) };
    this.groups.set(name, group);
    return group.attempts;
  }
}

/** The first line of the file. */
interface Head {
  version: string;
  files: CoveredFile[];
  runs: RunSummary[];
}

/** Each further line has some entries of one of a group's maps. */
interface Piece extends Pick<RunSummary, 'array'> {
  map: 'steps' | 'places' | 'written';
  entries: [string, unknown][];
}

/** Nothing unless every journal that it covers is among `files`, and has at most been added to. */
export function readSummary(path: string, files: ReadonlySet<string>): Summary | undefined {
  if (!existsNow(path) || !isOwn(path)) return undefined;
  try {
    const lines = linesIn(process.getBuiltinModule('node:zlib').gunzipSync(readFileSync(path)));
    const head: Head = JSON.parse(lines.next().value);
    if (head.version !== SUMMARY_VERSION || !head.files.every((one) => files.has(one.file) && isIntact(one)))
      return undefined;
    const summary = new Summary();
    for (const file of head.files) summary.files.set(file.file, file);
    for (const run of head.runs) summary.runs.set(run.id, run);
    for (const line of lines) {
      const { array, map, entries }: Piece = JSON.parse(line);
      const target: Map<string, unknown> = summary.attemptsOf(array)[map];
      for (const [key, value] of entries) target.set(key, value);
    }
    return summary;
  } catch {
    return undefined;
  }
}

export function writeSummary(path: string, { files, runs, groups }: Summary): void {
  const { gzipSync } = process.getBuiltinModule('node:zlib');
  const packed = (value: Head | Piece) => gzipSync(`${JSON.stringify(value)}\n`, { level: 1 });
  const lines = [packed({ version: SUMMARY_VERSION, files: [...files.values()], runs: [...runs.values()] })];
  for (const { array, attempts } of groups.values())
    for (const map of ['steps', 'places', 'written'] as const)
      for (const entries of chunksOf([...attempts[map]], ENTRIES_A_LINE))
        lines.push(packed({ array, map, entries }));
  const draft = `${path}-${randomUUID()}`;
  orUndefined(() => {
    writeFileSync(draft, Buffer.concat(lines), { mode: 0o600 });
    renameSync(draft, path);
  });
  orUndefined(() => rmSync(draft));
}

function isIntact({ file, end, changedAt }: CoveredFile): boolean {
  const now = stampOf(file);
  return now !== undefined && (now.bytes > end || (now.bytes === end && now.changedAt === changedAt));
}

function* linesIn(bytes: Buffer): Generator<string, string> {
  let from = 0;
  for (let end = bytes.indexOf('\n'); end >= 0; end = bytes.indexOf('\n', from)) {
    yield bytes.toString('utf8', from, end);
    from = end + 1;
  }
  return '';
}

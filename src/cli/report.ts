import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { EXIT, errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { isFolder } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import { signalCode } from '../base/signals.ts';
import { type Joined, joinRuns, recordedVerdicts } from '../campaign/join.ts';
import { isDone, type StepResult } from '../campaign/results.ts';
import { checkWritable } from '../launchers/preflight.ts';
import { foldersIn, JOURNAL, newestFirst, readRuns, runFoldersIn } from '../record/folders.ts';
import type { RunRecord } from '../record/read.ts';
import { writePage } from '../report/html-file.ts';
import { screenOf } from '../report/layout.ts';
import { columnsOf, summaryOf } from '../report/results.ts';
import { resultsCsv, resultsJson } from '../report/results-data.ts';
import { resultsTable } from '../report/results-table.ts';
import { REPORT_OPTIONS } from '../request/options.ts';
import { addUsage } from '../run/usage.ts';
import { optionsOf } from './options.ts';
import type { Invocation } from './parser.ts';

const LINES_A_PIECE = 1000;
/** A timeline of more is a solid block, and takes longer to judge than all the rest of the page. */
const MOST_DRAWN_ATTEMPTS = 30_000;

export async function reportCommand(invocation: Invocation): Promise<number> {
  const { argument: dir = '.' } = invocation;
  const options = await optionsOf(REPORT_OPTIONS, invocation);
  if (options.csv && options.json) throw new Refusal('--csv and --json exclude each other. Keep one.');
  if (options.html) checkWritable(options.html);
  const joined = await readCampaign(dir, Boolean(options.all), Boolean(options.html));
  const { results: all } = joined;
  const results = options.failed ? all.filter(hasFallenShort) : all;
  await addUsage(results);
  if (options.html) {
    const drawn = withWitnesses(fewEnough(joined.runs));
    const [jobs, undrawnRuns] = [await recordedVerdicts(drawn), joined.runs.length - drawn.length];
    await writePage(options.html, { results, summary: summaryOf(all), jobs, undrawnRuns });
  }
  if (options.csv) return printPieces(resultsCsv(results, columnsOf(all)));
  if (options.json) return printPieces(resultsJson(results, columnsOf(all)));
  return options.html ? 0 : printPieces(tablePieces(results, joined));
}

function hasFallenShort(result: StepResult): boolean {
  return !isDone(result) && result.state !== 'running' && result.state !== 'waiting';
}

async function readCampaign(dir: string, isAll: boolean, keepsRuns: boolean): Promise<Joined> {
  if (!isFolder(dir))
    throw new Refusal(`${dir} is not a folder. Give the one that costep ran in, or a run's record.`);
  const own = runFoldersUnder(dir);
  const isOwn = new Set<string | undefined>(own);
  let isEmpty = true;
  function* runs(): Generator<RunRecord> {
    for (const folder of withOlder(own, dir))
      for (const run of readRuns(folder, ['waiting', 'witnessed']).reverse()) {
        isEmpty &&= !isOwn.has(folder);
        if (!isEmpty) yield run;
      }
  }
  const joined = await joinRuns(runs(), {
    lists: isAll ? ({ folder }) => isOwn.has(folder) : undefined,
    keepsRuns,
  });
  if (!isEmpty) return joined;
  throw new Refusal(
    `no run is recorded under ${resolve(dir)}. Give the folder that costep ran in, or the run's --run-dir.`,
  );
}

/** The newest runs that a page has room to draw. */
function fewEnough(runs: RunRecord[]): RunRecord[] {
  let room = MOST_DRAWN_ATTEMPTS;
  return runs.filter(({ attempts }) => {
    if (attempts.length > room) return false;
    room -= attempts.length;
    return true;
  });
}

/** Only a timeline needs what the ranks reported, which is a large part of a record. */
function withWitnesses(runs: RunRecord[]): RunRecord[] {
  const folders = unique(runs.flatMap(({ folder }) => folder ?? []));
  const whole = new Map(
    folders.flatMap((folder) => readRuns(folder, ['waiting'])).map((run) => [run.id, run]),
  );
  return runs.map((run) => whole.get(run.id) ?? run);
}

/** `dir` may be a folder that costep ran in, a run's own, or one or two levels above that. */
function runFoldersUnder(dir: string): string[] {
  const hasJournal = (folder: string) => existsSync(join(folder, JOURNAL));
  let level = [resolve(dir)];
  if (level.some(hasJournal)) return level;
  const usual = runFoldersIn(dir);
  if (usual.length > 0) return usual;
  for (let depth = 0; depth < 2 && !level.some(hasJournal); depth++) level = level.flatMap(foldersIn);
  return newestFirst(level.filter(hasJournal));
}

/** A run's earlier attempts may lie beside it, in other jobs' folders. */
function withOlder(own: string[], dir: string): string[] {
  const base = /^(.*)\/\.costep\/./.exec(resolve(dir))?.[1];
  const all = base === undefined ? [] : runFoldersIn(base || '/');
  const at = all.indexOf(own[0] ?? '');
  return at < 0 ? own : all.slice(at);
}

function* tablePieces(results: StepResult[], { results: all, hasOthers }: Joined): Generator<string> {
  const screen = screenOf(process.stdout);
  let lines: string[] = [];
  for (const line of results.length > 0
    ? resultsTable(results, process.cwd(), screen, process.stdout.isTTY)
    : []) {
    if (lines.push(line) < LINES_A_PIECE) continue;
    yield `${lines.join('\n')}\n`;
    lines = [];
  }
  const others = hasOthers ? ' Other runs had other steps; --all shows those too.' : '';
  yield `${[...lines, screen.paint.bold(summaryOf(all)) + others].join('\n')}\n`;
}

/** Returns the exit code. A slow reader slows the writing, so that the text is never in memory whole. */
async function printPieces(pieces: Iterable<string>): Promise<number> {
  try {
    await pipeline(pieces, process.stdout, { end: false });
    return 0;
  } catch (error) {
    if (errorCode(error) === 'EPIPE') return signalCode('SIGPIPE');
    if (!errorCode(error)) throw error;
    throw new Refusal(`cannot write standard output: ${reasonOf(error)}.`, EXIT.cannotWrite);
  }
}

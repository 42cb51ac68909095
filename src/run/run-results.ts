import { resolve } from 'node:path';
import { printJson, writeResult } from '../base/output.ts';
import { joinRuns, recordedVerdicts } from '../campaign/join.ts';
import { readRuns, runFoldersIn } from '../record/folders.ts';
import type { RunRecord } from '../record/read.ts';
import { writePage } from '../report/html-file.ts';
import { verdictJson } from '../report/verdict.ts';
import type { RunOptions } from '../request/options.ts';
import type { RunVerdict } from '../verify/verdict.ts';

/** Writes what `--json`, `--report` and `--html` ask for. That of a resumed run covers its earlier runs too. */
export async function writeRunResults(
  record: RunRecord,
  verdict: RunVerdict,
  options: RunOptions,
  isResumed: boolean,
): Promise<void> {
  function* runs(): Generator<RunRecord> {
    yield record;
    if (!isResumed) return;
    for (const folder of options['run-dir'] ? [resolve(options['run-dir'])] : runFoldersIn('.'))
      yield* readRuns(folder, ['waiting'])
        .filter(({ startedAt }) => startedAt < record.startedAt)
        .reverse();
  }
  const joined = await joinRuns(runs(), { keepsRuns: true });
  const earlier = await recordedVerdicts(joined.runs.filter((run) => run !== record));
  const json = () => verdictJson(verdict, isResumed ? earlier.toReversed() : undefined);
  if (options.json) printJson(json());
  if (options.report) writeResult(options.report, `${JSON.stringify(json(), null, 2)}\n`);
  if (!options.html) return;
  const jobs = [...verdict.jobs.filter(({ steps }) => steps.length > 0), ...earlier];
  await writePage(options.html, { results: joined.results, jobs });
}

import { printJson, writeResult } from '../base/output.ts';
import { CampaignRecords, recordPlaceOf } from '../campaign/records.ts';
import { addResultsFromFiles } from '../campaign/results-from-files.ts';
import { recordedVerdicts } from '../campaign/verdicts.ts';
import { type CampaignView, viewOfRecords, viewOfRun } from '../campaign/view.ts';
import type { RunRecord } from '../record/read.ts';
import { writePage } from '../report/html/file.ts';
import { verdictJson } from '../report/verdict.ts';
import type { RunOptions } from '../request/options/table.ts';
import type { RunVerdict } from '../verify/verdict.ts';
import { noteDrivers } from './usage.ts';

/** Writes what `--json`, `--report` and `--html` ask for. That of a resumed run covers its earlier runs too. */
export async function writeRunResults(
  record: RunRecord,
  verdict: RunVerdict,
  options: RunOptions,
  isResumed: boolean,
): Promise<void> {
  const view = isResumed ? await viewOfResumedRun(record, options) : await viewOfRecords([record]);
  const others = isResumed ? view.wholeRuns(Infinity).runs.filter(({ id }) => id !== record.id) : [];
  const earlier = await recordedVerdicts(others);
  const json = () => verdictJson(verdict, isResumed ? earlier.toReversed() : undefined);
  if (options.json) printJson(json());
  if (options.report) writeResult(options.report, `${JSON.stringify(json(), null, 2)}\n`);
  if (!options.html) return;
  const jobs = [...verdict.jobs.filter(({ steps }) => steps.length > 0), ...earlier];
  noteDrivers(view.results, view.runs);
  await addResultsFromFiles(view.results);
  await writePage(options.html, { results: view.results, jobs });
}

/** On a full disk the run's own record may be only in memory. */
async function viewOfResumedRun(record: RunRecord, options: RunOptions): Promise<CampaignView> {
  const records = await CampaignRecords.read(recordPlaceOf(options['run-dir']));
  const run = records.run(record.id);
  return run ? viewOfRun(records, run) : viewOfRecords([record]);
}

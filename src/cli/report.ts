import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { printPieces } from '../base/output.ts';
import { say, sayIfSlow } from '../base/voice.ts';
import type { StepResult } from '../campaign/results.ts';
import { addResultsFromFiles } from '../campaign/results-from-files.ts';
import { recordedVerdicts } from '../campaign/verdicts.ts';
import { viewCampaign } from '../campaign/view.ts';
import { checkWritable } from '../launchers/writable.ts';
import { warnIfUnknown } from '../record/liveness.ts';
import { writePage } from '../report/html/file.ts';
import { screenOf } from '../report/layout.ts';
import { refuseTakenNames } from '../report/results/choice.ts';
import { resultsCsv, resultsJson } from '../report/results/data.ts';
import { describeUnread } from '../report/results/patterns.ts';
import { gapNotes, MORE_STEPS, reportOf } from '../report/results/report.ts';
import { resultsText } from '../report/results/text.ts';
import type { ResultPattern } from '../request/options/values.ts';
import { addUsage, noteDrivers } from '../run/usage.ts';
import type { Invocation } from './invocation.ts';

/** A timeline of more is a solid block, and takes longer to judge than all the rest of the page. */
const MOST_DRAWN_ATTEMPTS = 30_000;

export async function reportCommand({ argument: dir = '.', options }: Invocation<'report'>): Promise<number> {
  if (options.csv && options.json) throw new Refusal('--csv and --json exclude each other. Keep one.');
  if (options.html) checkWritable(options.html);
  const campaign = await viewCampaign({ dir, all: options.all, joinsLoneRuns: true });
  if (!campaign)
    throw new Refusal(
      `no run is recorded under ${resolve(dir)}. Give the folder that costep ran in, or the run's --run-dir.`,
    );
  const { results, fault } = campaign;
  warnIfUnknown(fault);
  const unsearched = await searchOutputs(results, options.result ?? []);
  await sayIfSlow('waiting for sacct to say what the steps used', addUsage(results));
  noteDrivers(results, campaign.runs);
  const report = reportOf({ results, hasOthers: campaign.otherSteps > 0, unsearched }, options);

  const isTable = !(options.csv || options.json || options.html);
  for (const line of [...report.unmatched, ...gapNotes(report)]) say(line);
  if (report.hasOthers && !isTable) say(`${report.summary} ${MORE_STEPS}`);
  if (options.html) {
    const { runs, undrawn } = campaign.wholeRuns(MOST_DRAWN_ATTEMPTS);
    await writePage(options.html, { report, jobs: await recordedVerdicts(runs), undrawnRuns: undrawn });
  }
  const { rows, columns, jobs, advice, gaps } = report;
  if (options.csv) await printPieces(resultsCsv(rows, columns));
  if (options.json) await printPieces(resultsJson(rows, columns, { jobs, advice, empty_columns: gaps }));
  const { stdout } = process;
  if (isTable) await printPieces(resultsText(report, process.cwd(), screenOf(stdout), stdout.isTTY));
  return 0;
}

/** Returns the names of the steps whose output could not be searched. */
async function searchOutputs(results: StepResult[], patterns: ResultPattern[]): Promise<Set<string>> {
  if (patterns.length > 0) refuseTakenNames(patterns, results);
  const unread = await sayIfSlow("reading the steps' -o files", addResultsFromFiles(results, patterns));
  for (const line of describeUnread(unread)) say(line);
  return new Set(unread.map(({ step }) => step));
}

import { resolve } from 'node:path';
import type { RecordedStep } from '../record/entries.ts';
import { readRuns, runFoldersIn } from '../record/folders.ts';
import type { RunRecord } from '../record/read.ts';
import { finishedSteps, identifySteps } from '../record/resume.ts';
import type { Request } from '../request/request.ts';

/** Each step's identity in the record, and those that `--resume` need not run again. */
export function stepsDone(request: Request): { recorded: RecordedStep[]; done: Set<number> } {
  const identified = identifySteps(request, process.cwd());
  const done = request.options.resume
    ? finishedSteps(request, identified, earlierRuns(request.options['run-dir']))
    : new Set<number>();
  return {
    done,
    recorded: identified.map((step, index) => (done.has(index) ? { ...step, kept: true } : step)),
  };
}

/** Newest first. Folders are read only for as long as the caller goes on asking. */
function* earlierRuns(runDir?: string): Generator<RunRecord> {
  for (const folder of runDir ? [resolve(runDir)] : runFoldersIn('.')) yield* readRuns(folder).reverse();
}

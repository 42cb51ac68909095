import { EXIT } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import { summarize } from '../campaign/records.ts';
import { closingLines } from '../report/closing.ts';
import { screenOf } from '../report/layout.ts';
import { resumeNotes } from '../report/resuming.ts';
import type { RunOptions } from '../request/options/table.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { judge } from '../verify/verdict.ts';
import type { Executed } from './execute.ts';
import { resumeCommandOf } from './limits.ts';
import type { Prepared } from './prepare.ts';
import type { PreparedRun } from './prepare-run.ts';
import { recordUsage } from './usage.ts';

const LEAST_SUMMARIZED_STEPS = 500;

/** Judges the run, says what came of it and writes its results. Returns the exit code. */
export async function conclude(executed: Executed, { prepared, decisions }: PreparedRun): Promise<number> {
  const { options, lone, stream } = prepared.request;
  const { tally, journal, code, leftIdle } = executed;
  const resumeCommand = resumeCommandOf(options, prepared.env);
  if (stream) for (const note of resumeNotes(decisions)) say(note);
  const closing = { tally, ...decisions.passedOver, resumeCommand, leftIdle };
  const isResumed = decisions.skipsDone || options.only !== undefined;
  decisions.release();
  const { record, verdict } = (await judged(executed, prepared)) ?? {};
  const isUnconfirmed =
    code === 0 && options.verify === 'strict' && tally.succeeded > 0 && verdict?.planHeld !== true;
  const job = options.verify === 'off' ? undefined : verdict?.jobs[0];
  const isBrief = Boolean((lone && !options.verbose) || options.quiet);
  const manner = { job, isUnconfirmed, isBrief, isVerbose: options.verbose, lone, folder: journal.folder };
  const lines = closingLines(closing, manner, screenOf(process.stderr));
  if (lines.length > 0) say(lines.join('\n'));
  if (record && verdict && wantsResults(options))
    await (await import('./run-results.ts')).writeRunResults(record, verdict, options, isResumed);
  // Reading the records brings their summary up to date, which spares the next command the work.
  if (tally.succeeded + tally.shortfalls.size >= LEAST_SUMMARIZED_STEPS && !executed.stoppedBy)
    await summarize(options['run-dir'], journal.isFirstInFile);
  return isUnconfirmed ? EXIT.unconfirmed : code;
}

function wantsResults({ report, html, json }: RunOptions): boolean {
  return Boolean(report || html || json);
}

/** Nothing where no verdict is wanted. What sacct says that the steps used is recorded on the way. */
async function judged(executed: Executed, { request: { options, lone }, allocation: { job } }: Prepared) {
  const { stoppedBy, tally } = executed;
  if ((options.verify === 'off' || tally.submitted === 0) && !wantsResults(options)) return undefined;
  const record = executed.journal.read();
  const notAsked = [
    options.verify === 'off' && '--verify is off, so sacct was not asked',
    job?.accounting === false && 'this cluster keeps no accounting',
    lone && options.verify !== 'strict' && 'a lone step waits for sacct only with --verify=strict',
  ].find((reason) => reason !== false);
  const signal = stoppedBy?.kind === 'signal' ? stoppedBy.signal : undefined;
  const skipBecause = notAsked ?? (signal && 'a run that is stopped does not wait for sacct');
  const verdict = judge(await evidenceOnRuns([record], options['sacct-wait'], skipBecause));
  if (job && !notAsked && signal !== 'SIGINT') await recordUsage(record, signal ? undefined : verdict);
  return { record, verdict };
}

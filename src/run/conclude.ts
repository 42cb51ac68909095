import { EXIT } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import type { Decisions } from '../campaign/decisions.ts';
import { summarize } from '../campaign/records.ts';
import { closingLines } from '../report/closing.ts';
import type { LiveReport } from '../report/live.ts';
import { resumeNotes } from '../report/resuming.ts';
import type { RunOptions } from '../request/options/table.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { judge, type RunVerdict } from '../verify/verdict.ts';
import type { Executed } from './execute.ts';
import type { Prepared } from './prepare.ts';
import { recordUsage } from './usage.ts';

const LEAST_SUMMARIZED_STEPS = 500;

/** Judges the run, says what came of it and writes its results. Returns the exit code. */
export async function conclude(
  executed: Executed,
  prepared: Prepared,
  decisions: Decisions,
  { screen }: LiveReport,
  resumeCommand: string,
): Promise<number> {
  const { options, lone, stream } = prepared.request;
  const { tally, folder, code } = executed;
  if (stream) for (const note of resumeNotes(decisions)) say(note);
  const closing = { tally, ...decisions.passedOver, resumeCommand, leftIdle: executed.leftIdle };
  const isResumed = decisions.skipsDone || options.only !== undefined;
  decisions.release();
  const verdict = await verdictOn(executed, prepared);
  const isUnconfirmed =
    code === 0 && options.verify === 'strict' && tally.succeeded > 0 && verdict?.planHeld !== true;
  const job = options.verify === 'off' ? undefined : verdict?.jobs[0];
  const isBrief = Boolean((lone && !options.verbose) || options.quiet);
  const lines = closingLines(
    closing,
    { job, isUnconfirmed, isBrief, isVerbose: options.verbose, lone, folder },
    screen,
  );
  if (lines.length > 0) say(lines.join('\n'));
  if (verdict && wantsResults(options)) {
    const { writeRunResults } = await import('./run-results.ts');
    await writeRunResults(executed.record, verdict, options, isResumed);
  }
  // Reading the records brings their summary up to date, which spares the next command the work.
  if (tally.succeeded + tally.shortfalls.size >= LEAST_SUMMARIZED_STEPS && !executed.stoppedBy)
    await summarize(options['run-dir'], executed.isFirstInFile);
  return isUnconfirmed ? EXIT.unconfirmed : code;
}

function wantsResults({ report, html, json }: RunOptions): boolean {
  return Boolean(report || html || json);
}

/** What sacct says that the steps used is recorded on the way. */
async function verdictOn(
  executed: Executed,
  { request, allocation }: Prepared,
): Promise<RunVerdict | undefined> {
  const { options, lone } = request;
  const { stoppedBy } = executed;
  if ((options.verify === 'off' || executed.tally.submitted === 0) && !wantsResults(options))
    return undefined;
  const notAsked = [
    options.verify === 'off' && '--verify is off, so sacct was not asked',
    allocation.job?.accounting === false && 'this cluster keeps no accounting',
    lone && options.verify !== 'strict' && 'a lone step waits for sacct only with --verify=strict',
  ].find((reason) => reason !== false);
  const signal = stoppedBy?.kind === 'signal' ? stoppedBy.signal : undefined;
  const skipBecause = notAsked ?? (signal && 'a run that is stopped does not wait for sacct');
  const verdict = judge(await evidenceOnRuns([executed.record], options['sacct-wait'], skipBecause));
  if (allocation.job && !notAsked && signal !== 'SIGINT')
    await recordUsage(executed.record, signal ? undefined : verdict);
  return verdict;
}

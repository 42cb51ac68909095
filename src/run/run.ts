import { EXIT } from '../base/errors.ts';
import { commandLine } from '../base/shell.ts';
import { signalCode } from '../base/signals.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import { summarize } from '../campaign/records.ts';
import { checkWritable, withPrograms } from '../launchers/preflight.ts';
import { closingLines } from '../report/closing.ts';
import { screenOf, stepColour } from '../report/layout.ts';
import { LiveReport } from '../report/live.ts';
import { describeAllocation } from '../report/resources.ts';
import type { RunOptions } from '../request/options.ts';
import type { ParsedArguments } from '../request/request.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { judge, type RunVerdict } from '../verify/verdict.ts';
import { type Attachment, type Executed, execute, type Reporter } from './execute.ts';
import type { Prepared } from './prepare.ts';
import { prepareResumed } from './prepare-resumed.ts';
import type { Resume } from './resume.ts';
import { recordedStepsOf, StepEnds } from './resumed-record.ts';
import { recordUsage } from './usage.ts';

const LEAST_SUMMARIZED_STEPS = 500;

export async function runRequest(parsed: ParsedArguments, words: string[]): Promise<number> {
  const env = { ...process.env };
  const { options, lone, stream } = parsed.request;
  const handOverStop = leaveOn(options['stop-on']);
  for (const path of [options.report, options.html]) if (path) checkWritable(path);
  const { prepared: fitted, resume } = await prepareResumed(parsed, env);
  const requeuer = options.requeue
    ? await (await import('./requeue.ts')).Requeuer.open(fitted, env)
    : undefined;
  const prepared = adaptedTo(resume, fitted, env);
  await resume.awaitOrphans(resume.decisions, options.grace);

  const resumeCommand = resumeCommandOf(words, options);
  const live = new LiveReport({ lone, options, resumeCommand });
  const ends = new StepEnds(resume.decisions);
  const attachments: Attachment[] = [handOverStop, ({ subscribe }) => void subscribe(ends.hear)];
  if (requeuer) attachments.push(requeuer.stopInTime);
  if (stream) attachments.push((await import('./stream.ts')).feedStream(stream, resume, env));
  const reporter = reporterOf(prepared, resume, live, resumeCommand);
  const executed = await execute(prepared, recordedStepsOf(resume, ends, parsed.request), env, reporter, {
    attachments,
    statesBefore: ends.statesBefore,
  }).finally(() => live.close());
  if (executed.stoppedBy?.kind === 'closed-pipe') return executed.code;
  // The verdict reads the record. With the steps still in memory, a long run would peak there.
  for (const steps of [parsed.request.steps, fitted.steps, prepared.steps]) steps.length = 0;
  try {
    return await conclude(executed, prepared, resume, live, resumeCommand);
  } finally {
    await requeuer?.requeueIfDue(executed);
  }
}

/** `--stop-on` holds from the start, while files are hashed or orphans awaited. The attachment hands it to the run. */
function leaveOn(signal?: NodeJS.Signals): Attachment {
  const leave = (got: NodeJS.Signals) => {
    say(`got ${got}; starting nothing`);
    process.exit(signalCode(got));
  };
  if (signal) process.on(signal, leave);
  return () => void (signal && process.off(signal, leave));
}

/** Judges the run, says what came of it and writes its results. Returns the exit code. */
async function conclude(
  executed: Executed,
  prepared: Prepared,
  resume: Resume,
  { screen }: LiveReport,
  resumeCommand: string,
): Promise<number> {
  const { options, lone, stream } = prepared.request;
  const { tally, folder, code } = executed;
  if (stream) for (const note of resume.notes) say(note);
  const closing = { tally, ...resume.passedOver, resumeCommand };
  const isResumed = resume.skipsDone || options.only !== undefined;
  resume.release();
  const verdict = await verdictOn(executed, prepared);
  const isUnconfirmed =
    code === 0 && options.verify === 'strict' && tally.submitted > 0 && verdict?.planHeld !== true;
  const job = options.verify === 'off' ? undefined : verdict?.jobs[0];
  const isBrief = Boolean((lone && !options.verbose) || options.quiet);
  const lines = closingLines(closing, { job, isUnconfirmed, isBrief, lone, folder }, screen);
  if (lines.length > 0) say(lines.join('\n'));
  if (verdict && wantsResults(options)) {
    const { writeRunResults } = await import('./run-results.ts');
    await writeRunResults(executed.record, verdict, options, isResumed);
  }
  // Reading the records brings their summary up to date, which spares the next command the work.
  if (tally.submitted >= LEAST_SUMMARIZED_STEPS && !executed.stoppedBy)
    await summarize(options['run-dir'], executed.isFirstInFile);
  return isUnconfirmed ? EXIT.unconfirmed : code;
}

function adaptedTo(resume: Resume, fitted: Prepared, env: Environment): Prepared {
  const { request } = fitted;
  const steps = fitted.steps.map((step) => resume.adapted(step));
  return {
    ...fitted,
    request: { ...request, options: { ...request.options, 'resume-scope': resume.earlier.scope } },
    steps: withPrograms(steps, env, resume.done),
  };
}

/** `--rerun` is dropped, since in another job it would take the same steps as not done once more. */
function resumeCommandOf(words: string[], { resume, requeue, rerun = [] }: RunOptions): string {
  const rest = [...words];
  for (const glob of rerun) {
    const at = rest.findIndex(
      (word, i) => word === `--rerun=${glob}` || (word === '--rerun' && rest[i + 1] === glob),
    );
    if (at >= 0) rest.splice(at, rest[at] === '--rerun' ? 2 : 1);
  }
  return commandLine(['costep', 'run', ...(resume || requeue ? [] : ['--resume']), ...rest]);
}

function reporterOf(prepared: Prepared, resume: Resume, live: LiveReport, resumeCommand: string): Reporter {
  const { steps, allocation, request } = prepared;
  const outputScreen = screenOf(process.stdout);
  return {
    tell: (event) => live.tell(event),
    prefixOf: (step) => `${stepColour(outputScreen, step.index)(`[${step.name}]`)} `,
    say: (text) => live.say(text),
    resumeCommand,
    starting(tally) {
      for (const note of [...prepared.notes, ...(request.stream ? [] : resume.notes)]) say(note);
      const toRun = steps.length - resume.done.size;
      if (!request.lone && !request.options.quiet && toRun > 0)
        say(`running ${count(toRun, 'step')} on ${describeAllocation(allocation)}`);
      live.start(tally);
    },
  };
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
    await recordUsage(executed.record, executed.folder, signal ? undefined : verdict);
  return verdict;
}

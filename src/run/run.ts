import { EXIT } from '../base/errors.ts';
import { commandLine } from '../base/shell.ts';
import { signalCode } from '../base/signals.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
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
import { type Prepared, prepare } from './prepare.ts';
import { History } from './resume.ts';
import { recordUsage } from './usage.ts';

export async function runRequest(parsed: ParsedArguments, words: string[]): Promise<number> {
  const env = { ...process.env };
  const { options, lone, stream } = parsed.request;
  const handOverStop = leaveOn(options['stop-on']);
  for (const path of [options.report, options.html]) if (path) checkWritable(path);
  const fitted = await prepare(parsed, env);
  const requeuer = options.requeue
    ? await (await import('./requeue.ts')).Requeuer.open(fitted, env)
    : undefined;
  const history = await History.read(parsed.request, env, fitted.allocation.job);
  const prepared = withHistory(fitted, history, env);
  await history.awaitOrphans(history.decisions, options.grace);

  const resumeCommand = resumeCommandOf(words, options);
  const live = new LiveReport({ lone, options, resumeCommand });
  const attachments = [handOverStop, history.recordReads];
  if (requeuer) attachments.push(requeuer.stopInTime);
  if (stream) attachments.push((await import('./stream.ts')).feedStream(stream, history, env));
  const reporter = reporterOf(prepared, history, live, resumeCommand);
  const executed = await execute(prepared, history, env, reporter, { attachments }).finally(() =>
    live.close(),
  );
  if (executed.stoppedBy?.kind === 'closed-pipe') return executed.code;
  // The verdict reads the record. With the steps still in memory, a long run would peak there.
  for (const steps of [parsed.request.steps, fitted.steps, prepared.steps]) steps.length = 0;
  try {
    return await conclude(executed, prepared, history, live, resumeCommand);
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
  history: History,
  { screen }: LiveReport,
  resumeCommand: string,
): Promise<number> {
  const { options, lone, stream } = prepared.request;
  const { tally, folder, code } = executed;
  if (stream) for (const note of history.notes) say(note);
  const closing = { tally, ...history.passedOver, resumeCommand };
  history.release();
  const verdict = await verdictOn(executed, prepared);
  const isUnconfirmed =
    code === 0 && options.verify === 'strict' && tally.submitted > 0 && verdict?.planHeld !== true;
  const job = options.verify === 'off' ? undefined : verdict?.jobs[0];
  const isBrief = Boolean((lone && !options.verbose) || options.quiet);
  const lines = closingLines(closing, { job, isUnconfirmed, isBrief, lone, folder }, screen);
  if (lines.length > 0) say(lines.join('\n'));
  if (verdict && wantsResults(options)) {
    const { writeRunResults } = await import('./run-results.ts');
    await writeRunResults(executed.record, verdict, options, history.isResuming);
  }
  return isUnconfirmed ? EXIT.unconfirmed : code;
}

function withHistory(fitted: Prepared, history: History, env: Environment): Prepared {
  const { request } = fitted;
  const steps = fitted.steps.map((step) => history.adapted(step));
  return {
    ...fitted,
    request: { ...request, options: { ...request.options, 'resume-scope': history.scope } },
    steps: withPrograms(steps, env, history.done),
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

function reporterOf(prepared: Prepared, history: History, live: LiveReport, resumeCommand: string): Reporter {
  const { steps, allocation, request } = prepared;
  const outputScreen = screenOf(process.stdout);
  return {
    tell: (event) => live.tell(event),
    prefixOf: (step) => `${stepColour(outputScreen, step.index)(`[${step.name}]`)} `,
    say: (text) => live.say(text),
    resumeCommand,
    starting(tally) {
      for (const note of [...prepared.notes, ...(request.stream ? [] : history.notes)]) say(note);
      const toRun = steps.length - history.done.size;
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

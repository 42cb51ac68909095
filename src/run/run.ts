import { setTimeout } from 'node:timers/promises';
import { EXIT } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import { checkWritable, withPrograms } from '../launchers/preflight.ts';
import { screenOf, stepColour } from '../report/layout.ts';
import { LiveReport } from '../report/live.ts';
import { describeAllocation } from '../report/resources.ts';
import { UnmatchedPatterns } from '../report/results/patterns.ts';
import type { RunOptions } from '../request/options/table.ts';
import type { ParsedArguments } from '../request/request.ts';
import { conclude } from './conclude.ts';
import { mayShare } from './earlier-runs.ts';
import { type Attachment, type Executed, execute, type Reporter } from './execute.ts';
import { discoverJob, type Prepared } from './prepare.ts';
import { prepareRun } from './prepare-run.ts';
import type { Resume } from './resume.ts';
import { recordedStepsOf, StepEnds } from './resumed-record.ts';
import type { Sharing } from './sharing.ts';

/** One run from start to end. Returns the exit code. */
export async function runRequest(parsed: ParsedArguments): Promise<number> {
  const env = { ...process.env };
  const { request } = parsed;
  const { options, lone } = request;
  const handOverStop = leaveOn(options['stop-on']);
  for (const path of [options.report, options.html]) if (path) checkWritable(path);
  const offer = mayShare(request) ? new (await import('./sharing.ts')).Sharing(request) : undefined;
  const { prepared: fitted, resume } = await prepareRun(
    request,
    await discoverJob(parsed, env),
    env,
    offer?.readLog,
  );
  const requeuer = options.requeue
    ? (await import('./requeue/requeuer.ts')).Requeuer.open(fitted, env)
    : undefined;
  const located = { ...fitted, steps: withPrograms(fitted.steps, env, resume.done) };
  const sharing = offer?.begin(resume) ? offer : undefined;
  const prepared = adaptedTo(resume, located);
  await resume.awaitOrphans(resume.decisions, options.grace, (run) => Boolean(sharing?.sharesWith(run)));

  const resumeCommand = env.COSTEP_SUBMITTED_JOB ? 'the same costep submit again' : resumeCommandOf(options);
  const live = new LiveReport({ lone, options, resumeCommand });
  const reporter = reporterOf(prepared, resume, live, resumeCommand);
  const attachments = [handOverStop, ...(requeuer ? [requeuer.stopInTime] : [])];
  const executed = await runSteps({ prepared, resume, sharing, env, reporter }, attachments).finally(() =>
    live.close(),
  );
  if (executed.stoppedBy?.kind === 'closed-pipe') return executed.code;
  // The verdict reads the record. With the steps still in memory, a long run would peak there.
  for (const { steps } of [request, fitted, located, prepared]) steps.length = 0;
  // Closed pipes and watchers still lead to the engine until the event loop has turned.
  await setTimeout();
  try {
    const code = await conclude(executed, prepared, resume, live, resumeCommand);
    if (!env.COSTEP_SUBMITTED_JOB) return code;
    return await (await import('./requeue/submitted-job.ts')).leaveSubmittedJob(
      executed,
      prepared,
      env,
      code,
    );
  } finally {
    await requeuer?.requeueIfDue(executed);
  }
}

interface Run {
  prepared: Prepared;
  resume: Resume;
  sharing?: Sharing;
  env: Environment;
  reporter: Reporter;
}

async function runSteps(
  { prepared, resume, sharing, env, reporter }: Run,
  first: Attachment[],
): Promise<Executed> {
  const { request } = prepared;
  const [ends, unmatched] = [new StepEnds(resume), new UnmatchedPatterns()];
  const listen: Attachment = ({ subscribe }) => {
    subscribe(ends.hear);
    subscribe((event) => unmatched.hear(event));
    return undefined;
  };
  const attachments = [...first, listen];
  if (sharing) attachments.push(sharing.attachment(resume, ends, env));
  if (request.stream) attachments.push((await import('./stream.ts')).feedStream(request.stream, resume, env));
  let leftIdle = false;
  const executed = await execute(prepared, recordedStepsOf(resume, ends, request, sharing), env, reporter, {
    attachments,
    statesBefore: ends.statesBefore,
  }).finally(async () => {
    leftIdle = Boolean(await sharing?.leave());
  });
  for (const line of unmatched.lines()) reporter.say?.(line);
  return leftIdle && !executed.stoppedBy
    ? Object.assign(executed, { leftIdle, code: EXIT.leftToOthers })
    : executed;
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

function adaptedTo(resume: Resume, fitted: Prepared): Prepared {
  const { request } = fitted;
  const steps = fitted.steps.map((step) => resume.adapted(step));
  return {
    ...fitted,
    request: { ...request, options: { ...request.options, 'resume-scope': resume.earlier.scope } },
    steps,
  };
}

/** It never repeats the command line, which may hold a secret. In another job `--rerun` would act once more. */
function resumeCommandOf({ resume, requeue, rerun }: RunOptions): string {
  const changes = [!resume && !requeue && 'with --resume', rerun && 'without --rerun'].filter(Boolean);
  return `the same command ${changes.join(' and ') || 'again'}`;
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

import { setTimeout } from 'node:timers/promises';
import { signalCode } from '../base/signals.ts';
import { isSupport } from '../base/support.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import type { Decisions } from '../campaign/decisions.ts';
import { checkWritable, withPrograms } from '../launchers/preflight.ts';
import { screenOf, stepColour } from '../report/layout.ts';
import { LiveReport } from '../report/live.ts';
import { describeAllocation, names } from '../report/resources.ts';
import { resumeNotes } from '../report/resuming.ts';
import type { RunOptions } from '../request/options/table.ts';
import type { ParsedArguments, Request } from '../request/request.ts';
import { conclude } from './conclude.ts';
import type { Attachment, Reporter } from './execute.ts';
import { type Discovered, discoverJob, type Prepared } from './prepare.ts';
import { type PreparedRun, prepareRun } from './prepare-run.ts';
import type { Requeuer } from './requeue/requeuer.ts';
import { runSteps } from './run-steps.ts';
import type { Sharing } from './sharing.ts';

/** One run from start to end. Returns the exit code. */
export async function runRequest(parsed: ParsedArguments): Promise<number> {
  const env = { ...process.env };
  const { request } = parsed;
  const { options, lone } = request;
  const handOverStop = leaveOn(options['stop-on']);
  for (const path of [options.report, options.html]) if (path) checkWritable(path);
  const job = await discoverJob(parsed, env);
  const { run, sharing, requeuer } = await prepareInTurn(request, job, env);
  const { prepared, decisions } = run;

  const resumeCommand = env.COSTEP_SUBMITTED_JOB ? 'the same costep submit again' : resumeCommandOf(options);
  const live = new LiveReport({ lone, options, resumeCommand });
  const reporter = reporterOf(prepared, decisions, live, resumeCommand);
  const attachments = [handOverStop, ...(requeuer ? [requeuer.stopInTime] : [])];
  const executed = await runSteps(run, sharing, env, reporter, attachments).finally(() => live.close());
  if (executed.stoppedBy?.kind === 'closed-pipe') return executed.code;
  // The verdict reads the record. With the steps still in memory, a long run would peak there.
  for (const { steps } of [request, prepared]) steps.length = 0;
  // Closed pipes and watchers still lead to the engine until the event loop has turned.
  await setTimeout();
  try {
    const code = await conclude(executed, prepared, decisions, live, resumeCommand);
    if (!env.COSTEP_SUBMITTED_JOB) return code;
    return await (await import('./requeue/leave.ts')).leaveSubmittedJob(executed, prepared, env, code);
  } finally {
    await requeuer?.requeueIfDue(executed);
  }
}

/** Prepares the run again after each wait for an older one, whose results it must then judge. */
async function prepareInTurn(
  request: Request,
  job: Discovered,
  env: Environment,
): Promise<{ run: PreparedRun; sharing?: Sharing; requeuer?: Requeuer }> {
  for (;;) {
    const run = await prepareRun(request, job, env);
    const requeuer = request.options.requeue
      ? (await import('./requeue/requeuer.ts')).Requeuer.open(run.prepared, env)
      : undefined;
    run.prepared.steps = withPrograms(run.prepared.steps, env, run.decisions.done);
    const sharing = run.earlier.shareLog && (await import('./sharing.ts')).openSharing(run, env);
    const hasWaited =
      run.earlier.records &&
      (await (
        await import('./older-runs.ts')
      ).awaitOlderRuns(run, run.decisions.all, env, sharing?.sharesWith));
    if (!hasWaited) return { run, sharing, requeuer };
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

/** It never repeats the command line, which may hold a secret. In another job `--rerun` would act once more. */
function resumeCommandOf({ resume, requeue, rerun, keep }: RunOptions): string {
  const changes = [!resume && !requeue && !keep && 'with --resume', rerun && 'without --rerun'].filter(
    Boolean,
  );
  return `the same command ${changes.join(' and ') || 'again'}`;
}

function reporterOf(
  prepared: Prepared,
  decisions: Decisions,
  live: LiveReport,
  resumeCommand: string,
): Reporter {
  const { allocation, request, steps } = prepared;
  const outputScreen = screenOf(process.stdout);
  return {
    tell: (event) => live.tell(event),
    prefixOf: (step) => `${stepColour(outputScreen, step.index)(`[${step.name}]`)} `,
    say: (text) => live.say(text),
    resumeCommand,
    starting(tally) {
      for (const note of [...prepared.notes, ...(request.stream ? [] : resumeNotes(decisions))]) say(note);
      const toRun = decisions.left;
      const support = steps.filter(isSupport);
      const helped = support.length > 0 ? `, with ${names(support)},` : '';
      if (!request.lone && !request.options.quiet && toRun > 0)
        say(`running ${count(toRun, 'step')}${helped} on ${describeAllocation(allocation)}`);
      live.start(tally);
    },
  };
}

import { setTimeout } from 'node:timers/promises';
import { signalCode } from '../base/signals.ts';
import { isSupport } from '../base/support.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import { withPrograms } from '../launchers/preflight.ts';
import { checkWritable } from '../launchers/writable.ts';
import { screenOf, stepColour } from '../report/layout.ts';
import { LiveReport } from '../report/live.ts';
import { describeAllocation, names } from '../report/resources.ts';
import { resumeNotes } from '../report/resuming.ts';
import type { Request } from '../request/request.ts';
import { conclude } from './conclude.ts';
import type { Reporter } from './execute.ts';
import { resumeCommandOf, warnOfStepLimit, warnOfTimeLimit } from './limits.ts';
import type { Attachment } from './live-run.ts';
import { awaitOlderRuns } from './older-runs.ts';
import { type Discovered, discoverJob } from './prepare.ts';
import { type PreparedRun, prepareRun } from './prepare-run.ts';
import { leaveSubmittedJob } from './requeue/leave.ts';
import { Requeuer } from './requeue/requeuer.ts';
import { runSteps } from './run-steps.ts';
import { openSharing } from './sharing.ts';

/** One run from start to end. Returns the exit code. */
export async function runRequest(request: Request): Promise<number> {
  const env = { ...process.env };
  const { options, lone } = request;
  const handOverStop = leaveOn(options['stop-on']);
  for (const path of [options.report, options.html]) if (path) checkWritable(path);
  const { run, sharing, requeuer } = await prepareInTurn(request, await discoverJob(request, env));

  const live = new LiveReport({ lone, options, resumeCommand: resumeCommandOf(options, env) });
  const attachments = [warnOfStepLimit, warnOfTimeLimit, handOverStop];
  if (requeuer) attachments.push(requeuer.stopInTime);
  const executed = await runSteps(run, sharing, reporterOf(run, live), attachments).finally(() =>
    live.close(),
  );
  if (executed.stoppedBy?.kind === 'closed-pipe') return executed.code;
  // The verdict reads the record. With the steps still in memory, a long run would peak there.
  for (const { steps } of [request, run.prepared]) steps.length = 0;
  // Closed pipes and watchers still lead to the engine until the event loop has turned.
  await setTimeout();
  try {
    return await leaveSubmittedJob(executed, run.prepared, await conclude(executed, run));
  } finally {
    await requeuer?.requeueIfDue(executed);
  }
}

/** Prepares the run again after each wait for an older one, whose results it must then judge. */
async function prepareInTurn(request: Request, job: Discovered) {
  for (;;) {
    const run = await prepareRun(request, job);
    const { prepared, decisions } = run;
    const requeuer = request.options.requeue ? Requeuer.open(prepared) : undefined;
    prepared.steps = withPrograms(prepared.steps, job.env, decisions.done);
    const sharing = openSharing(run);
    if (!(await awaitOlderRuns(run, decisions.all, sharing?.sharesWith))) return { run, sharing, requeuer };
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

function reporterOf({ prepared, decisions }: PreparedRun, live: LiveReport): Required<Reporter> {
  const { allocation, request, steps } = prepared;
  const outputScreen = screenOf(process.stdout);
  return {
    tell: (event) => live.tell(event),
    prefixOf: (step) => `${stepColour(outputScreen, step.index)(`[${step.name}]`)} `,
    say: (text) => live.say(text),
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

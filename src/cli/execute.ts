import { errorCode, reasonOf } from '../base/errors.ts';
import { maxOf } from '../base/lists.ts';
import { after, now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { Ledger } from '../ledger/ledger.ts';
import { ledgerPath } from '../ledger/location.ts';
import type { Step } from '../placement/step.ts';
import { Sinks } from '../process/sinks.ts';
import { type RunRecord, replay } from '../record/read.ts';
import { names } from '../report/resources.ts';
import { describeWait } from '../report/waits.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { RunEvent } from '../supervise/events.ts';
import { Runner } from '../supervise/runner.ts';
import { openGpuMeter } from './gpus.ts';
import type { Prepared } from './prepare.ts';
import { openRecord } from './record.ts';
import type { stepsDone } from './resume.ts';

export interface Reporter {
  /** Called once nothing can be refused any more. */
  starting?: () => void;
  tell: (event: RunEvent) => void;
  prefixOf: (step: Step) => string;
}

export interface Executed {
  code: number;
  runner: Runner;
  record: RunRecord;
  folder: string;
}

const STOPPING = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
const PASSED_ON = ['SIGUSR1', 'SIGUSR2'] as const;
/** Slurm acts on a time limit up to half a minute late, and never early. */
const TIME_LIMIT_NOTICE_SECONDS = 60;

/** Connects the engine to the ledger, the record, the clock and this process's signals, and runs it. */
export async function execute(
  prepared: Prepared,
  { recorded, done }: ReturnType<typeof stepsDone>,
  env: Environment,
  reporter: Reporter,
): Promise<Executed> {
  const { allocation, request } = prepared;
  const ledger = new Ledger(ledgerPath(env, allocation));
  const gpus = await openGpuMeter(prepared, env);
  const journal = openRecord(prepared, recorded, done);
  ledger.noteRun(journal.folder);
  const emit = (event: RunEvent) => {
    if (event.type === 'waiting')
      journal.add({ type: 'waiting', step: event.step.index, reason: describeWait(event.step, event.wait) });
    reporter.tell(event);
  };
  const sinks = new Sinks((error) => {
    if (errorCode(error) !== 'EPIPE') say(`cannot write the steps' output: ${reasonOf(error)}`);
    runner.stop({ kind: 'closed-pipe' });
  });
  const runner: Runner = new Runner({
    ...prepared,
    ...{ options: request.options, lone: request.lone, runId: journal.run, prefixOf: reporter.prefixOf },
    ...{ ledger, gpus, env, journal, sinks, emit, done },
    describe: (step, wait) => `it waited ${describeWait(step, wait)}`,
  });

  const stop = (signal: NodeJS.Signals) => runner.stop({ kind: 'signal', signal });
  const passOn = (signal: NodeJS.Signals) => runner.passOn(signal);
  for (const signal of STOPPING) process.on(signal, stop);
  for (const signal of PASSED_ON) process.on(signal, passOn);
  reporter.starting?.();
  await warnOfStepLimit(prepared, runner);
  const cancelNotice = noticeTimeLimit(prepared, runner, emit);
  try {
    const code = await runner.run();
    journal.add({ type: 'finished', code });
    return { code, runner, record: replay(journal.lines)[0] as RunRecord, folder: journal.folder };
  } finally {
    cancelNotice();
    await gpus?.close();
    for (const signal of STOPPING) process.off(signal, stop);
    for (const signal of PASSED_ON) process.off(signal, passOn);
    const lost = journal
      .close()
      .flatMap((line) =>
        line.type === 'ended' && line.outcome.state === 'succeeded' ? (recorded[line.step] ?? []) : [],
      );
    if (lost.length > 0)
      say(`${names(lost, 50)} succeeded, but that could not be recorded, so --resume would run them again`);
  }
}

/** Before the start only running steps show how many the job has had. The first step's own number settles it. */
async function warnOfStepLimit({ allocation: { job }, steps }: Prepared, runner: Runner): Promise<void> {
  if (!job?.maxStepCount || steps.length < job.maxStepCount / 4) return;
  const running = (await readRunningSteps(job.id)) ?? [];
  runner.checkStepLimit(
    Math.max(
      0,
      maxOf(running, ({ id }) => Number(id.split('.')[1]) + 1),
    ),
  );
}

function noticeTimeLimit(
  { allocation: { job }, request }: Prepared,
  runner: Runner,
  emit: (event: RunEvent) => void,
): () => void {
  const endsAt = job?.endsAt;
  if (endsAt === undefined) return () => {};
  // In a very short job the notice comes half way, so that a run which ends in time does not get it.
  const left = endsAt - now();
  const delay = Math.max(left - TIME_LIMIT_NOTICE_SECONDS, request.lone ? left - 10 : left / 2, 1);
  return after(delay, () =>
    emit({ type: 'time-limit-near', seconds: Math.max(0, endsAt - now()), unfinished: runner.unfinished }),
  );
}

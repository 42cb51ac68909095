import { reasonOf } from '../base/errors.ts';
import { systemClock } from '../base/timers.ts';
import { say as sayPlainly } from '../base/voice.ts';
import { acceptCancels } from '../control/requests.ts';
import type { StopCause } from '../engine/causes.ts';
import { Engine } from '../engine/engine.ts';
import type { Emit } from '../engine/events.ts';
import type { Ports } from '../engine/ports.ts';
import type { EngineSettings } from '../engine/settings.ts';
import { JobLedger } from '../ledger/ledger.ts';
import { ledgerPath } from '../ledger/location.ts';
import { inQueueOrder } from '../placement/priority.ts';
import type { Step } from '../placement/step.ts';
import type { Journal } from '../record/journal.ts';
import { names } from '../report/resources.ts';
import { Tally } from '../report/tally.ts';
import { openGpus } from './gpus.ts';
import { openLaunching, type RunParts } from './launching.ts';
import type { Attachment, Detach, LiveRun } from './live-run.ts';
import type { Runnable } from './prepare.ts';
import { openRecord } from './record.ts';
import { type RecordedSteps, Recorder } from './recorder.ts';
import { handleSignals } from './signals.ts';
import { siteOf } from './site.ts';

export interface Reporter {
  /** Called once nothing can be refused any more. */
  starting?: (tally: Tally) => void;
  tell: Emit;
  /** For a warning that is none of the engine's events. */
  say?: (text: string) => void;
  prefixOf: (step: Step) => string;
}

interface Extras extends Pick<RunParts, 'standIn' | 'statesBefore' | 'files'> {
  attachments?: Attachment[];
  /** For a line inside a step, which claims through that step's run. */
  runsLedger?: Ports['ledger'];
  settings?: Partial<EngineSettings>;
  /** Awaited after the last step of a run that was not stopped, while the journal is still open. */
  finishing?: () => Promise<void>;
}

export interface Executed {
  code: number;
  stoppedBy?: StopCause;
  /** It has left work that other jobs have or must do. */
  leftIdle?: boolean;
  tally: Tally;
  /** It is closed. */
  journal: Journal;
}

/** Connects the engine to the ledger, the launchers, the record and this process's signals, and runs it. */
export async function execute(
  prepared: Runnable,
  steps: RecordedSteps,
  reporter: Reporter,
  extras: Extras = {},
): Promise<Executed> {
  const { allocation, nodeSet, env } = prepared;
  const { prefixOf, say = sayPlainly } = reporter;
  const ledger = new JobLedger(ledgerPath(env, allocation));
  // A line of the shim means what it does to srun or mpirun, and must start as fast.
  const gpus = extras.standIn ? undefined : await openGpus(prepared, say);
  const journal = await openRecord(prepared, steps);
  const recorder = new Recorder(journal, steps);
  if (!extras.runsLedger) ledger.noteRun(journal.folder);
  const tally = new Tally();
  const record: Emit = (event) => {
    recorder.hear(event);
    if (journal.fault) engine.halt(journal.file, reasonOf(journal.fault));
  };
  const listeners: Emit[] = [record, (event) => tally.hear(event), reporter.tell];
  const parts = { ...extras, journal, ledger, gpus, prefixOf, say };
  const launching = openLaunching(prepared, parts, (cause) => engine.stop(cause));
  const engine: Engine = new Engine(
    nodeSet,
    { ...settingsOf(prepared, journal.run), hasEarlierSuccess: steps.done.size > 0, ...extras.settings },
    {
      clock: systemClock,
      ledger: extras.runsLedger ?? ledger,
      site: siteOf(allocation, ledger),
      gpuMemory: gpus?.memory,
      launch: launching.launch,
      take: (steps) => run.member?.take(steps),
    },
    (event) => {
      for (const listener of listeners) listener(event);
    },
  );

  let holds = 0;
  const run: LiveRun = {
    ...prepared,
    ...{ engine, journal, recorder, tally, say },
    queue: inQueueOrder(
      prepared.steps.filter(({ index }) => !steps.done.has(index)),
      prepared.positions,
    ),
    subscribe: (listener) => listeners.push(listener),
    submit: (more) => launching.prepare(more).then(() => engine.submit(more)),
    keepOpen() {
      holds++;
      return () => --holds === 0 && engine.seal();
    },
  };
  const cancel = (indexes: number[]) => {
    if (run.member) void run.member.cancel(indexes);
    else for (const index of indexes) engine.cancel(index);
  };
  const detachers: Detach[] = [];
  try {
    const letGo = run.keepOpen();
    detachers.push(
      await handleSignals(run),
      acceptCancels(journal, (meant) => cancel(recorder.indexesOf(meant))),
    );
    reporter.starting?.(tally);
    for (const attach of extras.attachments ?? []) detachers.push(await attach(run));
    await run.submit([...run.queue]);
    letGo();
    const code = await engine.run();
    await Promise.all([launching.close(), engine.stoppedBy ? undefined : extras.finishing?.()]);
    journal.add({ type: 'finished', code });
    const { stoppedBy } = engine;
    return { code, stoppedBy, leftIdle: run.member?.leftIdle && !stoppedBy, tally, journal };
  } finally {
    await gpus?.close();
    for (const detach of detachers) detach?.();
    ledger.close();
    closeJournal(journal, recorder);
    await run.member?.leave();
  }
}

function settingsOf({ request: { options }, allocation }: Runnable, runId: string): EngineSettings {
  const { grace, together, stagger } = options;
  return {
    ...{ grace, together, stagger },
    claimPrefix: allocation.inside?.claim ? `${allocation.inside.claim}.${runId}` : runId,
    failFast: options['fail-fast'],
    maxParallel: options['max-parallel'],
    maxWait: options['max-wait'],
    launchTimeout: options['launch-timeout'],
    waitsForWorkers: allocation.kind !== 'local' && !allocation.release.sharesAll,
    jobEndsAt: allocation.job?.endsAt,
  };
}

function closeJournal(journal: Journal, recorder: Recorder): void {
  const lost = recorder.stepsAt(
    journal
      .close()
      .flatMap((line) => (line.type === 'ended' && line.outcome.state === 'succeeded' ? [line.step] : [])),
  );
  if (lost.length > 0)
    sayPlainly(
      `${names(lost, 50)} succeeded, but that could not be recorded, so --resume would run them again`,
    );
}

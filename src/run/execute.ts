import { reasonOf } from '../base/errors.ts';
import { systemClock } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { acceptCancels } from '../control/requests.ts';
import type { StopCause } from '../engine/causes.ts';
import { Engine } from '../engine/engine.ts';
import type { Emit } from '../engine/events.ts';
import type { Ports } from '../engine/ports.ts';
import type { EngineSettings } from '../engine/settings.ts';
import type { RunFiles } from '../files/run-files.ts';
import type { StateBefore } from '../launchers/after-file.ts';
import type { StartingLauncher } from '../launchers/launcher.ts';
import { Ledger } from '../ledger/ledger.ts';
import { ledgerPath } from '../ledger/location.ts';
import { inQueueOrder } from '../placement/priority.ts';
import type { Step } from '../placement/step.ts';
import type { Journal } from '../record/journal.ts';
import { type RunRecord, replay } from '../record/read.ts';
import { names } from '../report/resources.ts';
import { Tally } from '../report/tally.ts';
import type { ShareMember } from '../sharing/member.ts';
import { openGpus } from './gpus.ts';
import { openLaunching } from './launching.ts';
import { warnOfStepLimit, warnOfTimeLimit } from './limits.ts';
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
  /** Without one, nothing is said as the job's time limit nears. */
  resumeCommand?: string;
}

export interface Extras {
  attachments?: Attachment[];
  /** In place of the registry's. */
  standIn?: StartingLauncher;
  /** For a line inside a step, which claims through that step's run. */
  runsLedger?: Ports['ledger'];
  settings?: Partial<EngineSettings>;
  /** How the steps that a step comes after have ended, in whichever run. */
  statesBefore?: (step: Step) => StateBefore[];
  files?: RunFiles;
  /** For a run that shares its steps: the engine starts only those that its member has taken. */
  share?: (run: LiveRun) => ShareMember;
  /** Awaited after the last step of a run that was not stopped, while the journal is still open. */
  finishing?: () => Promise<void>;
}

/** Joins a run just before its steps are submitted. It may return the function that detaches it. */
export type Attachment = (run: LiveRun) => Detach | Promise<Detach>;
type Detach = (() => void) | undefined;

export interface LiveRun {
  engine: Engine;
  journal: Journal;
  recorder: Recorder;
  prepared: Runnable;
  reporter: Reporter;
  tally: Tally;
  /** The first steps, the most urgent first. */
  queue: readonly Step[];
  subscribe: (listener: Emit) => void;
  /** Submits further steps, which the journal must have been told of. */
  submit: (steps: Step[]) => Promise<void>;
  /** Of a run that shares its steps. It has joined the others by the time that attachments do. */
  member?: ShareMember;
  /** Keeps the run from ending with its last step, until the function that it returns is called. */
  keepOpen: () => () => void;
}

export interface Executed {
  code: number;
  stoppedBy?: StopCause;
  /** It has left work that other jobs have or must do. */
  leftIdle?: true;
  tally: Tally;
  /** Read from the journal when it is first asked for. */
  readonly record: RunRecord;
  folder: string;
  /** Its journal holds no earlier run. */
  isFirstInFile: boolean;
}

/** Connects the engine to the ledger, the launchers, the record and this process's signals, and runs it. */
export async function execute(
  prepared: Runnable,
  steps: RecordedSteps,
  env: Environment,
  reporter: Reporter,
  extras: Extras = {},
): Promise<Executed> {
  const { allocation, nodeSet } = prepared;
  const ledger = new Ledger(ledgerPath(env, allocation));
  // A line of the shim means what it does to srun or mpirun, and must start as fast.
  const gpus = extras.standIn ? undefined : await openGpus(prepared, env, reporter.say ?? say);
  const journal = await openRecord(prepared, steps);
  const recorder = new Recorder(journal, steps);
  if (!extras.runsLedger) ledger.noteRun(journal.folder);
  const tally = new Tally();
  const record: Emit = (event) => {
    recorder.hear(event);
    if (journal.fault) engine.halt(journal.file, reasonOf(journal.fault));
  };
  const listeners: Emit[] = [record, (event) => tally.hear(event), reporter.tell];
  const launching = openLaunching(prepared, { env, journal, ledger, reporter, gpus, ...extras }, (cause) =>
    engine.stop(cause),
  );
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
    ...{ engine, journal, recorder, prepared, reporter, tally },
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
  const member = extras.share?.(run);
  run.member = member;
  if (member) listeners.push((event) => member.hear(event));
  const cancel = (indexes: number[]) => {
    if (member) void member.cancel(indexes);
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
    await member?.join();
    for (const attach of [warnOfStepLimit, warnOfTimeLimit, ...(extras.attachments ?? [])])
      detachers.push(await attach(run));
    await run.submit([...run.queue]);
    letGo();
    const code = await engine.run();
    await Promise.all([launching.close(), engine.stoppedBy ? undefined : extras.finishing?.()]);
    journal.add({ type: 'finished', code });
    const { folder, isFirstInFile } = journal;
    const leftIdle = (member?.leftIdle && !engine.stoppedBy) || undefined;
    return executed({ code, stoppedBy: engine.stoppedBy, leftIdle, tally, folder, isFirstInFile }, journal);
  } finally {
    await gpus?.close();
    for (const detach of detachers) detach?.();
    ledger.close();
    closeJournal(journal, recorder);
    await member?.leave();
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

function executed(result: Omit<Executed, 'record'>, journal: Journal): Executed {
  let record: RunRecord | undefined;
  return {
    ...result,
    get record() {
      record ??= Object.assign(replay(journal.lines)[0] as RunRecord, { file: journal.file });
      return record;
    },
  };
}

function closeJournal(journal: Journal, recorder: Recorder): void {
  const lost = recorder.stepsAt(
    journal
      .close()
      .flatMap((line) => (line.type === 'ended' && line.outcome.state === 'succeeded' ? [line.step] : [])),
  );
  if (lost.length > 0)
    say(`${names(lost, 50)} succeeded, but that could not be recorded, so --resume would run them again`);
}

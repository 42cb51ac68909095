import { reasonOf } from '../base/errors.ts';
import { systemClock } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { acceptCancels } from '../control/accept.ts';
import type { StopCause } from '../engine/causes.ts';
import { Engine } from '../engine/engine.ts';
import type { Emit } from '../engine/events.ts';
import type { EngineSettings } from '../engine/settings.ts';
import type { Launcher } from '../launchers/launcher.ts';
import { Ledger } from '../ledger/ledger.ts';
import { ledgerPath } from '../ledger/location.ts';
import { inQueueOrder } from '../placement/priority.ts';
import type { Step } from '../placement/step.ts';
import type { RecordedStep } from '../record/entries.ts';
import type { Journal } from '../record/journal.ts';
import { type RunRecord, replay } from '../record/read.ts';
import { names } from '../report/resources.ts';
import { Tally } from '../report/tally.ts';
import { openGpuMeter } from './gpus.ts';
import { openLaunching } from './launching.ts';
import { suggestPacking, warnOfStepLimit, warnOfTimeLimit } from './limits.ts';
import type { Prepared } from './prepare.ts';
import { openRecord } from './record.ts';
import { entriesFor } from './recorder.ts';
import { handleSignals } from './signals.ts';
import { siteOf } from './site.ts';

export interface RecordedSteps {
  recorded: RecordedStep[];
  /** The steps that are not to run. */
  done: ReadonlySet<number>;
  series?: string;
}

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
  launchers?: Launcher[];
  settings?: Partial<EngineSettings>;
}

/** Joins a run just before its steps are submitted. It may return the function that detaches it. */
export type Attachment = (run: LiveRun) => Detach | Promise<Detach>;
type Detach = (() => void) | undefined;

export interface LiveRun {
  engine: Engine;
  journal: Journal;
  prepared: Prepared;
  reporter: Reporter;
  tally: Tally;
  /** The first steps, the most urgent first. */
  queue: readonly Step[];
  subscribe: (listener: Emit) => void;
  /** Submits further steps, which the journal must have been told of. */
  submit: (steps: Step[]) => Promise<void>;
  /** Keeps the run from ending with its last step, until the function that it returns is called. */
  keepOpen: () => () => void;
}

export interface Executed {
  code: number;
  stoppedBy?: StopCause;
  tally: Tally;
  /** Read from the journal when it is first asked for. */
  readonly record: RunRecord;
  folder: string;
}

/** Connects the engine to the ledger, the launchers, the record and this process's signals, and runs it. */
export async function execute(
  prepared: Prepared,
  { recorded, done, series }: RecordedSteps,
  env: Environment,
  reporter: Reporter,
  extras: Extras = {},
): Promise<Executed> {
  const { allocation, nodeSet } = prepared;
  const ledger = new Ledger(ledgerPath(env, allocation));
  const gpuMemory = await openGpuMeter(prepared, env);
  const journal = openRecord(prepared, recorded, done, series);
  ledger.noteRun(journal.folder);
  const tally = new Tally();
  const record: Emit = (event) => {
    for (const entry of entriesFor(event)) journal.add(entry, event.type === 'ended' ? event.at : undefined);
    if (journal.fault) engine.halt(journal.file, reasonOf(journal.fault));
  };
  const listeners: Emit[] = [record, (event) => tally.hear(event), reporter.tell];
  const launching = openLaunching(prepared, { env, journal, reporter, ...extras }, (cause) =>
    engine.stop(cause),
  );
  const engine: Engine = new Engine(
    nodeSet,
    { ...settingsOf(prepared, journal.run), ...extras.settings },
    { clock: systemClock, ledger, site: siteOf(allocation, ledger), gpuMemory, launch: launching.launch },
    (event) => {
      for (const listener of listeners) listener(event);
    },
  );

  let holds = 0;
  const run: LiveRun = {
    ...{ engine, journal, prepared, reporter, tally },
    queue: inQueueOrder(
      prepared.steps.filter(({ index }) => !done.has(index)),
      prepared.positions,
    ),
    subscribe: (listener) => listeners.push(listener),
    submit: (steps) => launching.prepare(steps).then(() => engine.submit(steps)),
    keepOpen() {
      holds++;
      return () => --holds === 0 && engine.seal();
    },
  };
  const detachers: Detach[] = [];
  try {
    const letGo = run.keepOpen();
    detachers.push(await handleSignals(run), acceptCancels(run));
    reporter.starting?.(tally);
    for (const attach of [warnOfStepLimit, warnOfTimeLimit, suggestPacking, ...(extras.attachments ?? [])])
      detachers.push(await attach(run));
    await run.submit([...run.queue]);
    letGo();
    const code = await engine.run();
    await launching.close();
    journal.add({ type: 'finished', code });
    return executed({ code, stoppedBy: engine.stoppedBy, tally, folder: journal.folder }, journal);
  } finally {
    await gpuMemory?.close();
    for (const detach of detachers) detach?.();
    ledger.close();
    closeJournal(journal, recorded);
  }
}

function settingsOf({ request: { options }, allocation }: Prepared, runId: string): EngineSettings {
  const { grace, together, stagger } = options;
  return {
    ...{ grace, together, stagger },
    claimPrefix: allocation.inside?.claim ? `${allocation.inside.claim}.${runId}` : runId,
    failFast: options['fail-fast'],
    maxParallel: options['max-parallel'],
    maxWait: options['max-wait'],
    jobEndsAt: allocation.job?.endsAt,
  };
}

function executed(result: Omit<Executed, 'record'>, journal: Journal): Executed {
  let record: RunRecord | undefined;
  return {
    ...result,
    get record() {
      record ??= replay(journal.lines)[0] as RunRecord;
      return record;
    },
  };
}

function closeJournal(journal: Journal, recorded: RecordedStep[]): void {
  const lost = journal
    .close()
    .flatMap((line) =>
      line.type === 'ended' && line.outcome.state === 'succeeded' ? (recorded[line.step] ?? []) : [],
    );
  if (lost.length > 0)
    say(`${names(lost, 50)} succeeded, but that could not be recorded, so --resume would run them again`);
}

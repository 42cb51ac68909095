import { join, resolve } from 'node:path';
import { errorCode, reasonOf } from '../base/errors.ts';
import { isCached } from '../base/fresh-files.ts';
import { pathPart } from '../base/hash.ts';
import { oncePerObject } from '../base/lists.ts';
import { Drivers } from '../drivers/drivers.ts';
import type { StopCause } from '../engine/causes.ts';
import type { Assignment, AttemptEvent } from '../engine/ports.ts';
import type { RunFiles } from '../files/run-files.ts';
import type { StateBefore } from '../launchers/after-file.ts';
import { AttemptStart } from '../launchers/attempt-start.ts';
import { Dispatcher } from '../launchers/dispatch.ts';
import type { RunContext, Starter, StartingLauncher, WatchedAttempt } from '../launchers/launcher.ts';
import { inputPaths } from '../launchers/step-paths.ts';
import type { JobLedger } from '../ledger/ledger.ts';
import { avoidingListeners } from '../placement/rendezvous.ts';
import type { Step } from '../placement/step.ts';
import { readListeners } from '../probe/listeners.ts';
import { Probe } from '../probe/probe.ts';
import { Headroom } from '../process/headroom.ts';
import { Reaper } from '../process/reaper.ts';
import { Sinks } from '../process/sinks.ts';
import type { Journal } from '../record/journal.ts';
import { withServices } from '../services/launch.ts';
import type { RunGpus } from './gpus.ts';
import { JobSignal } from './job-signal.ts';
import type { Runnable } from './prepare.ts';

export interface RunParts extends Pick<RunContext, 'prefixOf' | 'say'> {
  journal: Journal;
  ledger: JobLedger;
  gpus?: RunGpus;
  /** In place of the registry's launchers. */
  standIn?: StartingLauncher;
  /** How the steps that a step comes after have ended, in whichever run. */
  statesBefore?: (step: Step) => StateBefore[];
  files?: RunFiles;
}

/** Sets up what a run's launchers share. `stop` is called when costep's own output cannot be written, or the steps get `--stop-on`'s signal. */
export function openLaunching(
  { allocation, nodeSet, env, steps, request: { lone, options } }: Runnable,
  { journal, ledger, prefixOf, say, standIn, statesBefore, gpus, files }: RunParts,
  stop: (cause: StopCause) => void,
) {
  const sinks = new Sinks((error, path) =>
    stop(
      errorCode(error) === 'EPIPE'
        ? { kind: 'closed-pipe' }
        : { kind: 'output-lost', path, reason: reasonOf(error) },
    ),
  );
  const [probe, reaper] = [new Probe(allocation, env), new Reaper()];
  const running = new Set<(event: AttemptEvent) => void>();
  const stopOn = options['stop-on'];
  const jobSignal = new JobSignal(allocation, options, env, say, (signal) => {
    for (const emit of running) emit({ type: 'signalled', signal });
    if (signal === stopOn) stop({ kind: 'signal', signal });
  });
  const shared = { allocation, nodeSet, env, lone, probe, say, sinks, reaper, prefixOf };
  const dispatcher = new Dispatcher(
    {
      ...shared,
      runId: journal.run,
      headroom: new Headroom(),
      hearSignals: () => jobSignal.catchUp(),
    },
    standIn,
  );
  const drivers = new Drivers(dispatcher, { ...shared, ledger, options, steps, folder: journal.folder });
  const hostfiles = join(journal.folder, 'hostfiles');
  let listening: Set<number> | undefined;
  const hasCaches = allocation.kind === 'slurm' && isCached('.');
  const stepsAt = oncePerObject((after: number[]) => after.flatMap((index) => steps[index] ?? []));
  const watch = (assignment: Assignment): WatchedAttempt => {
    const { step, claim, interruptions, attempt } = assignment;
    const own = files?.open(assignment);
    return {
      ...{ claim, interruptions, attempt, stopOn },
      journal: journal.file,
      witness: options.witness,
      after: step.afterAny?.length
        ? { file: resolve(journal.folder, `after-${claim}.csv`), steps: statesBefore?.(step) ?? [] }
        : undefined,
      files: own,
      inputs: hasCaches ? inputPaths(step, stepsAt(step.after), own?.moved) : undefined,
    };
  };
  const startAttempt: Starter['start'] = (spec, emit) => new AttemptStart(drivers, spec, emit);
  const start = withServices(gpus?.around(startAttempt) ?? startAttempt);
  return {
    launch(assignment: Assignment, emit: (event: AttemptEvent) => void) {
      const { step, placement, serial } = assignment;
      const port = listening ? avoidingListeners(assignment.port, listening) : assignment.port;
      const hostfile = `${hostfiles}/${pathPart(step.name.slice(0, 40))}.${journal.run}-${serial}`;
      const watched = watch(assignment);
      const spec = { step, placement, port, serial, allocation, nodeSet, env, lone, hostfile, watched };
      running.add(emit);
      return start(spec, (event) => {
        if (event.type === 'begun') jobSignal.stepHasBegun();
        if (event.type === 'ended') running.delete(emit);
        emit(event);
      });
    },
    async prepare(more: readonly Step[]) {
      if (more.some(({ options }) => options.torch || options.service))
        listening ??= new Set(await readListeners(allocation, env));
      // An srun or mpirun line is never resumed, so a doubt about its end would change nothing.
      await Promise.all([
        dispatcher.prepare(more),
        ...(standIn ? [] : [jobSignal.start(more, lone), drivers.open()]),
      ]);
    },
    async close() {
      await Promise.all([dispatcher.close(), probe.close(), jobSignal.close(), drivers.close()]);
      await reaper.close();
    },
  };
}

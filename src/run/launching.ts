import { join } from 'node:path';
import { errorCode, reasonOf } from '../base/errors.ts';
import { pathPart } from '../base/hash.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import type { StopCause } from '../engine/causes.ts';
import type { Ports } from '../engine/ports.ts';
import { Dispatcher } from '../launchers/dispatch.ts';
import { avoidingListeners } from '../placement/rendezvous.ts';
import type { Step } from '../placement/step.ts';
import { readListeners } from '../probe/listeners.ts';
import { Probe } from '../probe/probe.ts';
import { Headroom } from '../process/headroom.ts';
import { Reaper } from '../process/reaper.ts';
import { Sinks } from '../process/sinks.ts';
import type { Journal } from '../record/journal.ts';
import type { Extras, Reporter } from './execute.ts';
import type { Prepared } from './prepare.ts';

export interface Launching {
  launch: Ports['launch'];
  prepare: (steps: readonly Step[]) => Promise<void>;
  close: () => Promise<void>;
}

/** Sets up what a run's launchers share. `stop` is called when costep's own output cannot be written. */
export function openLaunching(
  { allocation, nodeSet, steps, samples, hasDebianSrun, request: { lone, options } }: Prepared,
  { env, journal, reporter, launchers }: { env: Environment; journal: Journal; reporter: Reporter } & Extras,
  stop: (cause: StopCause) => void,
): Launching {
  const sinks = new Sinks((error, path) =>
    stop(
      errorCode(error) === 'EPIPE'
        ? { kind: 'closed-pipe' }
        : { kind: 'output-lost', path, reason: reasonOf(error) },
    ),
  );
  const [probe, reaper] = [new Probe(allocation, env), new Reaper()];
  const dispatcher = new Dispatcher(
    {
      ...{ runId: journal.run, steps: samples ?? steps, allocation, nodeSet, env, lone },
      ...{
        sinks,
        probe,
        reaper,
        headroom: new Headroom(),
        prefixOf: reporter.prefixOf,
        say: reporter.say ?? say,
      },
    },
    launchers,
  );
  const hostfiles = join(journal.folder, 'hostfiles');
  let listening: Set<number> | undefined;
  return {
    launch({ step, placement, port: claimed, serial, claim, isRetry, interruptions }, emit) {
      const port = listening ? avoidingListeners(claimed, listening) : claimed;
      const hostfile = `${hostfiles}/${pathPart(step.name.slice(0, 40))}.${journal.run}-${serial}`;
      const watched = { claim, isRetry, interruptions, journal: journal.file, witness: options.witness };
      return dispatcher.start(
        { step, placement, port, serial, allocation, nodeSet, env, lone, hasDebianSrun, hostfile, watched },
        emit,
      );
    },
    async prepare(more) {
      if (more.some((step) => step.options.torch))
        listening ??= new Set(await readListeners(allocation, env));
      await dispatcher.prepare(more);
    },
    async close() {
      await Promise.all([dispatcher.close(), probe.close()]);
      await reaper.close();
    },
  };
}

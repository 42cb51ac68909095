import { isatty } from 'node:tty';
import { signalIfThere, statOf } from '../../base/processes.ts';
import type { AttemptEvent, AttemptHandle, Signal } from '../../engine/ports.ts';
import { blame } from '../../launchers/blame.ts';
import type { Launch, Launcher, RunContext, RunSpec } from '../../launchers/launcher.ts';
import { killMpirun, ranksOfMpirun } from '../../launchers/mpirun/ranks.ts';
import { reservationOf } from '../../launchers/mpirun/reservation.ts';
import { NO_FILES } from '../../launchers/outputs.ts';
import type { Ranks, Wiring } from '../../launchers/ranks.ts';
import { ReportFiles } from '../../launchers/report-files.ts';
import { SILENT_START_SECONDS } from '../../launchers/srun/signals.ts';
import { amendMpirunLine, type MpirunStart } from './command.ts';
import type { MpirunResources } from './rules.ts';
import { openScratch, type Scratch } from './scratch.ts';

type Line = Pick<MpirunStart, 'mpirun' | 'request' | 'hasDebianSrun'> & MpirunResources;

/** Starts one line of `costep mpirun`. mpirun keeps the line's input, its output and its exit code to itself. */
export function mpirunStandIn(line: Line, state: { exitCode?: number }): Launcher {
  const { flavour } = line.request;
  return {
    names: [flavour],
    choose: () => ({ launcher: flavour }),
    describe() {
      throw new Error('a line of costep mpirun has no plan');
    },
    async open(context) {
      const scratch = openScratch(context.reaper);
      return {
        start: (spec, emit) => start(line, scratch, spec, context, emit, state),
        close: async () => scratch.remove(),
      };
    },
  };
}

function start(
  line: Line,
  scratch: Scratch,
  spec: RunSpec,
  context: RunContext,
  emit: (event: AttemptEvent) => void,
  state: { exitCode?: number },
): AttemptHandle {
  const folder = line.request.reshapesOutput ? `${spec.hostfile}.reports` : undefined;
  const files = folder ? new ReportFiles(folder) : undefined;
  const isWitness = spec.watched.witness && line.isExact;
  const reservation = reservationOf(spec, folder, spec.nodeSet.gpus > 0);
  const { words, env, files: written } = amendMpirunLine({ ...line, reservation, scratch });
  const launch: Launch = {
    commands: [[line.mpirun.program, ...words]],
    env: { ...Object.fromEntries(Object.keys(spec.env).map((name) => [name, undefined])), ...env },
    files: written,
    outputs: NO_FILES,
    // Reports by file may never come, so the record does not promise them.
    reports: isWitness && !files ? 'witness' : 'start',
  };
  // Open MPI reads a terminal only from its foreground.
  const needsTerminal = isatty(0);
  const wiring: Wiring = {
    stdio: ['inherit', 'fifo'],
    cost: { files: 3, processes: 12 },
    needsTerminal,
  };
  const ranks = ranksOfMpirun(spec, launch, context, emit, isWitness);
  ranks.start(wiring);
  ranks.listen(ranks.children[0]?.streams[2], 'err');
  files?.feed(ranks);
  // A parameter in one of mpirun's own files may have sent the reports elsewhere.
  ranks.later(SILENT_START_SECONDS, () => ranks.begin(SILENT_START_SECONDS));
  const lastReports = ranks.children[0]?.drained.then(() => files?.close());
  void ranks.finish(([exit]) => {
    state.exitCode = exit?.code ?? 1;
    return {
      ...blame({ ranks: spec.step.shape.ranks, code: state.exitCode, failures: [] }),
      suspectsNode: false,
    };
  }, lastReports);
  const handle = ranks.handle(wiring, {
    signal: signalling(ranks, needsTerminal),
    kill: () => killMpirun(ranks),
  });
  const canInspect = () => ranks.started.length > 0;
  const unheard = { ok: false, reason: 'its ranks did not report' } as const;
  return { ...handle, inspect: async () => (canInspect() ? handle.inspect() : unheard) };
}

/**
 * mpirun alone gets a signal, as it would from the script, and not the srun in its process group. A terminal has
 * sent it Ctrl-C already, and at a second signal it would leave without clearing its ranks away.
 */
function signalling(ranks: Ranks, sharesTerminal: boolean): (signal: Signal) => void {
  let wasInterrupted = false;
  if (sharesTerminal)
    process.prependOnceListener('SIGINT', () => {
      wasInterrupted = isInForeground();
    });
  return (signal) => {
    const pid = ranks.children[0]?.pid;
    if (pid && !wasInterrupted) signalIfThere(pid, signal);
  };
}

function isInForeground(): boolean {
  const self = statOf(process.pid);
  return self?.terminalGroup === self?.group;
}

import { isatty } from 'node:tty';
import { signalIfThere } from '../../base/processes.ts';
import type { Environment } from '../../base/tool.ts';
import type { AttemptHandle, Signal } from '../../engine/ports.ts';
import { blame } from '../../launchers/blame.ts';
import { Mpiruns } from '../../launchers/mpirun/mpiruns.ts';
import type { Ranks, Wiring } from '../../launchers/ranks.ts';
import { ReportFiles } from '../../launchers/report-files.ts';
import { SILENT_START_SECONDS } from '../../launchers/srun/signals.ts';
import { isInForeground } from '../../process/terminal.ts';
import { lineRankCommand } from '../line/rank.ts';
import type { RealTool } from '../line/real-tool.ts';
import type { LineAttempt } from '../line/run.ts';
import type { MpirunResources } from './rules.ts';

/** One launch of a line. mpirun keeps its input, its output and its exit code to itself. */
export function startMpirunLine(
  mpirun: RealTool,
  { request, hosts, binding, keepsGpus, isExact }: MpirunResources,
  { spec, context, emit, onExit }: LineAttempt,
): AttemptHandle {
  const reportsTo = request.reshapesOutput ? `${spec.hostfile}.reports` : undefined;
  const files = reportsTo ? new ReportFiles(reportsTo) : undefined;
  const path = spec.allocation.inside?.claim ? { PATH: mpirun.givenPath } : {};
  const rankCommand = (restored: Environment) => lineRankCommand(spec, { ...restored, ...path }, reportsTo);
  const call = { program: mpirun.program, request, hosts, binding, line: { keepsGpus, rankCommand } };
  // Open MPI reads a terminal only from its foreground.
  const needsTerminal = isatty(0);
  const wiring: Wiring = { stdio: ['inherit', 'fifo'], cost: { files: 3, processes: 12 }, needsTerminal };
  const isOnRecord = spec.watched.witness && isExact;
  const { ranks, kill, finish } = new Mpiruns(context).start(spec, call, wiring, (event) => {
    if (isOnRecord || event.type !== 'witnessed') emit(event);
  });
  files?.feed(ranks);
  // A parameter in one of mpirun's own files may have sent the reports elsewhere.
  ranks.later(SILENT_START_SECONDS, () => ranks.begin(SILENT_START_SECONDS));
  const lastReports = ranks.children[0]?.drained.then(() => files?.close());
  finish((code) => {
    onExit(code);
    return { ...blame({ ranks: spec.step.shape.ranks, code, failures: [] }), suspectsNode: false };
  }, lastReports);
  const handle = ranks.handle(wiring, { signal: signalling(ranks, needsTerminal), kill });
  const unheard = { ok: false, reason: 'its ranks did not report' } as const;
  return {
    ...handle,
    // Reports by file may never come, so the record does not promise them.
    isWitnessed: isOnRecord && !files,
    inspect: async () => (ranks.started.length > 0 ? handle.inspect() : unheard),
  };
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

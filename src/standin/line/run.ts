import { isSystemError, Refusal } from '../../base/errors.ts';
import { findProgram } from '../../base/files.ts';
import { signalCode } from '../../base/signals.ts';
import { identifySteps } from '../../campaign/fingerprint.ts';
import type { EngineEvent } from '../../engine/events.ts';
import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import type { RunContext, RunSpec, StartingLauncher } from '../../launchers/launcher.ts';
import { usesGpus } from '../../placement/shape.ts';
import type { Step } from '../../placement/step.ts';
import type { Description } from '../../record/descriptions.ts';
import { describeCause } from '../../report/causes.ts';
import { settle } from '../../request/options/raw.ts';
import { RUN_OPTIONS, STEP_OPTIONS } from '../../request/options/table.ts';
import { type Executed, execute } from '../../run/execute.ts';
import { asFaultOfFiles, type LineJob } from './job.ts';
import { releaseMemorySoon } from './memory-use.ts';
import { type LineFacts, LineReport } from './report.ts';

/** The line fails, since the plain tool would wait for ever too. */
export class Deadlock extends Refusal {}

/** One line of srun or mpirun as a step. */
export interface PlacedLine extends LineFacts, Pick<Step, 'command' | 'launcher' | 'named'> {
  options?: Partial<Step['options']>;
  /** It lies in the room that its step holds. */
  isInRoom?: boolean;
  start: (attempt: LineAttempt) => AttemptHandle;
}

export interface LineAttempt {
  spec: RunSpec;
  context: RunContext;
  emit: (event: AttemptEvent) => void;
  /** Is told the real tool's own exit code, once Slurm has let it try. */
  onExit: (code: number) => void;
}

/** Runs the line, and returns the real tool's exit code. It refuses only when no rank has started. */
export async function runLine(placed: PlacedLine, job: LineJob): Promise<number> {
  const { caller, env } = job;
  const { sharesAll, version } = job.allocation.release;
  const line = caller ? { ...placed, name: `${env.COSTEP_STEP}/${placed.name}` } : placed;
  if (caller?.welcome.holdsGpus && !sharesAll && usesGpus(line.shape))
    throw new Deadlock(
      `under Slurm ${version}, this ${line.tool} would wait for ever for the GPUs that its step holds. Give costep run --gres=none.`,
    );
  const report = new LineReport(line, job);
  let toolsCode: number | undefined;
  const onExit = (code: number) => {
    toolsCode = code;
  };
  caller?.join(line.shape, Boolean(line.isInRoom));
  const { code, stoppedBy } = await executeLine(line, job, report, onExit)
    .catch((error) => {
      if (!report.wasLaunched) throw asFaultOfFiles(error, line.tool);
      // It must not go to the real tool as well.
      throw error instanceof Refusal || isSystemError(error)
        ? new Error(error.message, { cause: error })
        : error;
    })
    .finally(() => caller?.leave());
  const { cause } = report;
  // A run may succeed without a cancelled step, but the script must not take this line for done.
  if (cause?.kind === 'cancelled') return code || signalCode('SIGTERM');
  if (stoppedBy?.kind === 'signal' || report.wasEndedByCostep) return code;
  if (toolsCode !== undefined || report.hasBegun) return toolsCode ?? code;
  throw new Refusal(`costep could not launch it${cause ? ` (${describeCause(cause)})` : ''}`);
}

function executeLine(
  line: PlacedLine,
  { allocation, nodeSet, env, settings, caller }: LineJob,
  report: LineReport,
  onExit: LineAttempt['onExit'],
): Promise<Executed> {
  const { name, shape, command, launcher, named } = line;
  const options = { ...settle(STEP_OPTIONS, []), ...settings, ...line.options };
  const defaulted = { gpus: false, cpus: false };
  const steps = [{ index: 0, name, shape, command, launcher, named, options, after: [], defaulted }];
  const request = { options: { ...settle(RUN_OPTIONS, []), ...settings }, lone: true };
  const recorded = {
    recorded: identifySteps({ steps, lone: true }, '.'),
    done: new Set<number>(),
    series: 'srun',
    header: { cwd: process.cwd(), modules: env.LOADEDMODULES?.split(':').filter(Boolean) },
    describe: (): Description => [command, null, findProgram(command[0] ?? '')],
  };
  const standIn: StartingLauncher = {
    open: async (context) => ({
      start: (spec, emit) => line.start({ spec: { ...spec, env }, context, emit, onExit }),
    }),
  };
  const tell = (event: EngineEvent) => {
    report.hear(event);
    if (event.type === 'waiting' || event.type === 'begun') releaseMemorySoon();
  };
  const runnable = { request, env: { ...process.env }, allocation, nodeSet, steps, positions: [0] };
  const reporter = { tell, prefixOf: () => '' };
  const maxWait = settings['max-wait'] ?? Infinity;
  return execute(runnable, recorded, reporter, {
    standIn,
    runsLedger: caller,
    settings: { maxWait, repeatsWaits: true, trustsLedger: true, trustsExits: true },
  });
}

import type { Allocation } from '../../allocation/allocation.ts';
import { isSystemError, Refusal } from '../../base/errors.ts';
import { findProgram } from '../../base/files.ts';
import { signalCode } from '../../base/signals.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { identifySteps } from '../../campaign/fingerprint.ts';
import type { Caller } from '../../drivers/caller.ts';
import { LINE_SETTINGS, type LineSettings, lineSettingsOf } from '../../drivers/protocol.ts';
import type { RunContext, Starter, StartingLauncher } from '../../launchers/launcher.ts';
import { NodeSet } from '../../placement/node-set.ts';
import { usesGpus } from '../../placement/shape.ts';
import type { Step } from '../../placement/step.ts';
import type { Description } from '../../record/descriptions.ts';
import { describeCause } from '../../report/causes.ts';
import { settle } from '../../request/options/raw.ts';
import { loadSettings } from '../../request/options/settings.ts';
import { RUN_OPTIONS, STEP_OPTIONS } from '../../request/options/table.ts';
import { execute } from '../../run/execute.ts';
import type { Attachment } from '../../run/live-run.ts';
import type { Runnable } from '../../run/prepare.ts';
import { JobRefusal } from '../../shim/job-refusal.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { readJob } from '../../slurm/queries.ts';
import { JobNotes } from './job-notes.ts';
import { releaseMemorySoon } from './memory-use.ts';
import type { RealTool } from './real-tool.ts';
import { type LineFacts, LineReport } from './report.ts';

/** The job that a line of srun or mpirun runs in. */
export interface LineJob {
  notes: JobNotes;
  allocation: Allocation;
  nodeSet: NodeSet;
  /** The run of the step that the line is in. */
  caller?: Caller;
}

/** The line fails, since the plain tool would wait for ever too. */
export class Deadlock extends Refusal {}

/** What the attempts at one line have come to. */
export interface LineState {
  refusals: number;
  /** The real tool's own, once Slurm has let it try. */
  exitCode?: number;
}

/** One line of srun or mpirun as a step. */
export interface PlacedLine {
  facts: LineFacts;
  step: Pick<Step, 'command' | 'launcher' | 'named'>;
  options?: Partial<Step['options']>;
  /** It lies in the room that its step holds. */
  isInRoom?: boolean;
  /** Returns the function that starts an attempt. */
  open: (context: RunContext, state: LineState) => Starter['start'];
}

/** A valid line is never refused, not even for a fault in costep's settings. A step's own line has the step's. */
export async function readLineSettings(env: Environment, caller?: Caller): Promise<LineSettings> {
  if (caller) return caller.welcome.settings;
  const raw = await loadSettings(env).catch((error) => {
    if (!(error instanceof Refusal)) throw error;
    say(`${error.message}\nThis line runs without costep's settings.`);
    return [];
  });
  const own = raw.filter(({ name }) => LINE_SETTINGS.some((one) => one === name));
  return lineSettingsOf({ ...settle(STEP_OPTIONS, own), ...settle(RUN_OPTIONS, own) });
}

export function openNotes({ name, env }: RealTool): Promise<JobNotes> {
  return orPlainTool(name, async () => new JobNotes(jobIdIn(env) ?? '', env));
}

/** Refuses a job in which no line can be placed. */
export async function readLineJob(notes: JobNotes, env: Environment, caller?: Caller): Promise<LineJob> {
  const allocation = caller
    ? { ...caller.welcome.allocation, inside: { claim: env.COSTEP_CLAIM } }
    : await notes.allocation(() => readJob(jobIdIn(env) ?? '', env)).catch(asJobRefusal);
  if (allocation.components) throw new JobRefusal('the job is heterogeneous');
  if (allocation.isGuessed) throw new JobRefusal('scontrol does not describe the job');
  return { notes, allocation, nodeSet: new NodeSet(allocation.nodes), caller };
}

function asJobRefusal(error: unknown): never {
  throw error instanceof Refusal
    ? new JobRefusal(`scontrol does not describe the job (${error.message})`)
    : error;
}

/** Says `text` unless another line of the job has. With nowhere to note that, every line says it. */
export function sayOnceAJob(env: Environment, text: string, topic = text, speak = say): void {
  try {
    if (!new JobNotes(jobIdIn(env) ?? '', env).isFirstToSay(topic)) return;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  speak(text);
}

/** Runs the line, and returns the real tool's exit code. It refuses only when no rank has started. */
export async function runLine(line: PlacedLine, job: LineJob, settings: LineSettings): Promise<number> {
  const {
    caller,
    allocation: { release },
  } = job;
  if (caller?.welcome.holdsGpus && !release.sharesAll && usesGpus(line.facts.shape))
    throw new Deadlock(
      `under Slurm ${release.version}, this ${line.facts.tool} would wait for ever for the GPUs that its step holds. Give costep run --gres=none.`,
    );
  const facts = caller
    ? { ...line.facts, name: `${process.env.COSTEP_STEP}/${line.facts.name}` }
    : line.facts;
  const runnable = runnableOf({ ...line, facts }, job, settings);
  const report = new LineReport(facts, job.notes, Boolean(settings.quiet), caller !== undefined);
  const steps = {
    recorded: identifySteps({ steps: runnable.steps, lone: true }, '.'),
    done: new Set<number>(),
    series: 'srun',
    header: { cwd: process.cwd(), modules: process.env.LOADEDMODULES?.split(':').filter(Boolean) },
    describe: (): Description => [line.step.command, null, findProgram(line.step.command[0] ?? '')],
  };
  const state: LineState = { refusals: 0 };
  const standIn: StartingLauncher = {
    open: async (context) => ({ start: line.open(context, state), async close() {} }),
  };
  const run = () =>
    execute(runnable, steps, report, {
      attachments: [releaseMemory],
      standIn,
      runsLedger: caller,
      settings: {
        maxWait: settings['max-wait'] ?? Infinity,
        repeatsWaits: true,
        trustsLedger: true,
        trustsExits: true,
      },
    });
  caller?.join(facts.shape, Boolean(line.isInRoom));
  const { code, stoppedBy } = await orPlainTool(facts.tool, run, () => report.wasLaunched).finally(() =>
    caller?.leave(),
  );
  const { cause } = report;
  // A run may succeed without a cancelled step, but the script must not take this line for done.
  if (cause?.kind === 'cancelled') return code || signalCode('SIGTERM');
  if (stoppedBy?.kind === 'signal' || report.wasEndedByCostep) return code;
  if (state.exitCode !== undefined) return state.exitCode;
  if (report.hasBegun) return code;
  throw new Refusal(`costep could not launch it${cause ? ` (${describeCause(cause)})` : ''}`);
}

const releaseMemory: Attachment = ({ subscribe }) => {
  subscribe(({ type }) => (type === 'waiting' || type === 'begun') && releaseMemorySoon());
  return undefined;
};

function runnableOf(line: PlacedLine, { allocation, nodeSet }: LineJob, settings: LineSettings): Runnable {
  const step: Step = {
    ...line.step,
    index: 0,
    name: line.facts.name,
    options: { ...settle(STEP_OPTIONS, []), ...settings, ...line.options },
    after: [],
    shape: line.facts.shape,
    defaulted: { gpus: false, cpus: false },
  };
  const request = { options: { ...settle(RUN_OPTIONS, []), ...settings }, lone: true };
  return { request, env: { ...process.env }, allocation, nodeSet, steps: [step], positions: [0] };
}

/** A fault in costep's own files must not fail a line that the real tool would run. */
async function orPlainTool<T>(tool: string, action: () => Promise<T>, isTooLate = () => false): Promise<T> {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof Refusal) && !isSystemError(error)) throw error;
    if (isTooLate()) throw new Error(error.message, { cause: error });
    say(`${error.message}\nThis line goes to plain ${tool}.`);
    throw new Refusal('costep cannot write its files');
  }
}

import type { Allocation } from '../../allocation/allocation.ts';
import { isSystemError, Refusal } from '../../base/errors.ts';
import { signalCode } from '../../base/signals.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { identifySteps } from '../../campaign/fingerprint.ts';
import type { Launcher } from '../../launchers/launcher.ts';
import { NodeSet } from '../../placement/node-set.ts';
import type { Step } from '../../placement/step.ts';
import { describeCause } from '../../report/causes.ts';
import { type RawOption, settle } from '../../request/options/raw.ts';
import { loadSettings } from '../../request/options/settings.ts';
import { RUN_OPTIONS, STEP_OPTIONS } from '../../request/options/table.ts';
import { type Attachment, execute } from '../../run/execute.ts';
import type { Prepared } from '../../run/prepare.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { readJob } from '../../slurm/queries.ts';
import { JobNotes } from './job-notes.ts';
import { JobRefusal } from './job-refusal.ts';
import { releaseMemorySoon } from './memory-use.ts';
import type { RealTool } from './real-tool.ts';
import { type LineFacts, LineReport } from './report.ts';

/** The settings that leave the work as it is. */
const SETTINGS = ['stall', 'stall-output', 'on-stall', 'max-wait', 'grace', 'witness', 'run-dir', 'quiet'];

/** The job that a line of srun or mpirun runs in. */
export interface LineJob {
  notes: JobNotes;
  allocation: Allocation;
  nodeSet: NodeSet;
}

/** One line of srun or mpirun as a step. */
export interface PlacedLine {
  facts: LineFacts;
  step: Pick<Step, 'command' | 'launcher' | 'named'> & { options?: Partial<Step['options']> };
  launcher: Launcher;
  /** The launcher notes here how the real tool ended. */
  state: { exitCode?: number };
}

/** A valid line is never refused, not even for a fault in costep's settings. */
export async function readLineSettings(env: Environment): Promise<RawOption[]> {
  try {
    return (await loadSettings(env)).filter(({ name }) => SETTINGS.includes(name));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    say(`${error.message}\nThis line runs without costep's settings.`);
    return [];
  }
}

export function openNotes({ name, env }: RealTool): Promise<JobNotes> {
  return orPlainTool(name, async () => new JobNotes(jobIdIn(env) ?? '', env));
}

/** Refuses a job in which no line can be placed. */
export async function readLineJob(notes: JobNotes, env: Environment): Promise<LineJob> {
  const allocation = await notes
    .allocation(() => readJob(jobIdIn(env) ?? '', env))
    .catch((error) => {
      throw error instanceof Refusal ? new JobRefusal(error.message.replace(/\. .*/s, '')) : error;
    });
  if (allocation.components) throw new JobRefusal('the job is heterogeneous');
  if (allocation.isGuessed)
    throw new JobRefusal(
      `scontrol does not describe the job (${allocation.assumptions[0]?.replace(/; assuming.*/s, '')})`,
    );
  return { notes, allocation, nodeSet: new NodeSet(allocation.nodes) };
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
export async function runLine(line: PlacedLine, job: LineJob, settings: RawOption[]): Promise<number> {
  const prepared = preparedFor(line, job, settings);
  const { options } = prepared.request;
  const report = new LineReport(line.facts, job.notes, Boolean(options.quiet));
  const steps = { recorded: identifySteps(prepared.request, '.'), done: new Set<number>(), series: 'srun' };
  const run = () =>
    execute(prepared, steps, { ...process.env }, report, {
      attachments: [releaseMemory],
      launchers: [line.launcher],
      settings: { maxWait: options['max-wait'] ?? Infinity, repeatsWaits: true, trustsLedger: true },
    });
  const { code, stoppedBy } = await orPlainTool(line.facts.tool, run, () => report.wasLaunched);
  const { cause } = report;
  // A run may succeed without a cancelled step, but the script must not take this line for done.
  if (cause?.kind === 'cancelled') return code || signalCode('SIGTERM');
  if (stoppedBy?.kind === 'signal' || report.wasEndedByCostep) return code;
  if (line.state.exitCode !== undefined) return line.state.exitCode;
  if (report.hasBegun) return code;
  throw new Refusal(`costep could not launch it${cause ? ` (${describeCause(cause)})` : ''}`);
}

const releaseMemory: Attachment = ({ subscribe }) => {
  subscribe(({ type }) => (type === 'waiting' || type === 'begun') && releaseMemorySoon());
  return undefined;
};

function preparedFor(line: PlacedLine, { allocation, nodeSet }: LineJob, settings: RawOption[]): Prepared {
  const step: Step = {
    ...line.step,
    index: 0,
    name: line.facts.name,
    options: { ...settle(STEP_OPTIONS, settings), ...line.step.options },
    after: [],
    shape: line.facts.shape,
    defaulted: { gpus: false, cpus: false },
  };
  const request = { options: settle(RUN_OPTIONS, settings), steps: [step], lone: true, ordered: true };
  return { request, allocation, nodeSet, steps: [step], positions: [0], hasDebianSrun: false, notes: [] };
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

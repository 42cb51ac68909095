import { statSync } from 'node:fs';
import type { Allocation } from '../allocation/allocation.ts';
import { isSystemError, Refusal } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { say } from '../base/voice.ts';
import { identifySteps } from '../campaign/fingerprint.ts';
import { NodeSet } from '../placement/node-set.ts';
import type { Step } from '../placement/step.ts';
import { describeCause } from '../report/causes.ts';
import { LineReport } from '../report/line-report.ts';
import { RUN_OPTIONS, STEP_OPTIONS } from '../request/options.ts';
import { type RawOption, settle } from '../request/raw-options.ts';
import { readHostfile } from '../slurm/hostfile.ts';
import { jobIdIn } from '../slurm/job.ts';
import { readJob } from '../slurm/queries.ts';
import type { LineState } from '../standin/attempt.ts';
import { JobNotes } from '../standin/job-notes.ts';
import { standInLauncher } from '../standin/launcher.ts';
import { releaseMemorySoon } from '../standin/memory-use.ts';
import type { PlainSrun } from '../standin/real-srun.ts';
import { type LineResources, resourcesOfLine } from '../standin/rules.ts';
import type { SrunOptions } from '../standin/srun-options.ts';
import { type Attachment, execute } from './execute.ts';
import type { Prepared } from './prepare.ts';

/** Runs one srun line as a step of costep's. It refuses only when no rank has started. */
export async function placeLine(
  srunOptions: SrunOptions,
  srun: PlainSrun,
  settings: RawOption[],
): Promise<number> {
  const { env } = srun;
  const jobId = jobIdIn(env) ?? '';
  const notes = await orPlainSrun(async () => new JobNotes(jobId, env));
  const allocation = await notes.allocation(() => readJob(jobId, env));
  if (allocation.components) throw new Refusal('the job is heterogeneous');
  if (allocation.assumptions.length > 0) throw new Refusal('scontrol does not describe the job');
  const nodeSet = new NodeSet(allocation.nodes);
  const resources = resourcesOfLine(srunOptions, allocation, nodeSet, await ownHosts(srunOptions));
  const prepared = preparedFor(resources, allocation, nodeSet, settings);
  const { options } = prepared.request;
  const state: LineState = { refusals: 0 };
  const report = new LineReport(resources, notes, Boolean(options.quiet));
  const history = { recorded: identifySteps(prepared.request, '.'), done: new Set<number>(), series: 'srun' };
  const run = () =>
    execute(prepared, history, { ...process.env }, report, {
      attachments: [releaseMemory],
      launchers: [standInLauncher(resources, srun, state)],
      settings: { maxWait: options['max-wait'] ?? Infinity, repeatsWaits: true, trustsLedger: true },
    });
  const { code, stoppedBy } = await orPlainSrun(run, () => report.wasLaunched);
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

function preparedFor(
  resources: LineResources,
  allocation: Allocation,
  nodeSet: NodeSet,
  settings: RawOption[],
): Prepared {
  const { srunOptions, shape } = resources;
  const step: Step = {
    index: 0,
    name: srunOptions.name,
    named: srunOptions.isOnLine('job-name'),
    command: srunOptions.line.command,
    options: settle(STEP_OPTIONS, settings),
    after: [],
    shape,
    launcher: 'srun',
    defaulted: { gpus: false, cpus: false },
  };
  const request = { options: settle(RUN_OPTIONS, settings), steps: [step], lone: true, ordered: true };
  return { request, allocation, nodeSet, steps: [step], positions: [0], hasDebianSrun: false, notes: [] };
}

/** srun reads the file unless the line names its nodes. */
async function ownHosts(srunOptions: SrunOptions): Promise<string[] | undefined> {
  const file = srunOptions.env.SLURM_HOSTFILE;
  if (file === undefined || srunOptions.isOnLine('nodelist')) return undefined;
  // A pipe can be read only once, and that is for srun to do.
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new Refusal('its hostfile is no plain file');
  return readHostfile(file);
}

/** A fault in costep's own files must not fail a line that srun would run. */
async function orPlainSrun<T>(action: () => Promise<T>, isTooLate = () => false): Promise<T> {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof Refusal) && !isSystemError(error)) throw error;
    if (isTooLate()) throw new Error(error.message, { cause: error });
    say(`${error.message}\nThis line goes to plain srun.`);
    throw new Refusal('costep cannot write its files');
  }
}

import type { Allocation } from '../../allocation/allocation.ts';
import { isSystemError, JobRefusal, Refusal } from '../../base/errors.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import type { Caller } from '../../drivers/caller.ts';
import { LINE_SETTINGS, type LineSettings, lineSettingsOf } from '../../drivers/protocol.ts';
import { NodeSet } from '../../placement/node-set.ts';
import { settle } from '../../request/options/raw.ts';
import { loadSettings } from '../../request/options/settings.ts';
import { RUN_OPTIONS, STEP_OPTIONS } from '../../request/options/table.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { readJob } from '../../slurm/queries.ts';
import { JobNotes } from './job-notes.ts';
import type { RealTool } from './real-tool.ts';

/** The job that a line of srun or mpirun runs in. */
export interface LineJob {
  allocation: Allocation;
  nodeSet: NodeSet;
  /** What the real tool gets. */
  env: Environment;
  settings: LineSettings;
  notes: JobNotes;
  /** The run of the step that the line is in. */
  caller?: Caller;
}

/** What the reading of a job depends on, beside the job. The first two change when it is resized. */
const READ_WITH = ['SLURM_JOB_NODELIST', 'SLURM_JOB_CPUS_PER_NODE', 'SLURM_THREADS_PER_CORE', 'SLURM_HINT'];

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

export function openNotes({ name, env }: RealTool): JobNotes {
  try {
    return new JobNotes(env);
  } catch (error) {
    throw asFaultOfFiles(error, name);
  }
}

/** Refuses a job in which no line can be placed. */
export async function readLineJob(
  notes: JobNotes,
  env: Environment,
  caller?: Caller,
): Promise<Omit<LineJob, 'settings'>> {
  const allocation = caller
    ? { ...caller.welcome.allocation, inside: { claim: env.COSTEP_CLAIM } }
    : await readAllocation(notes, env);
  if (allocation.components) throw new JobRefusal('the job is heterogeneous');
  if (allocation.isGuessed) throw new JobRefusal('scontrol does not describe the job');
  return { allocation, nodeSet: new NodeSet(allocation.nodes), env, notes, caller };
}

async function readAllocation(notes: JobNotes, env: Environment): Promise<Allocation> {
  // A cluster that has lost its state counts its jobs from 1 again.
  const key = [...READ_WITH, 'SLURM_JOB_START_TIME'].map((name) => env[name]).join();
  const read = () => readJob(jobIdIn(env) ?? '', env);
  try {
    return await notes.onceAJob('scontrol', key, read, ({ isGuessed }) => !isGuessed);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new JobRefusal(`scontrol does not describe the job (${error.message})`);
  }
}

/** A fault in costep's own files must not fail a line that the real tool would run. A bug stays as it is. */
export function asFaultOfFiles(error: unknown, tool: string): unknown {
  if (!(error instanceof Refusal) && !isSystemError(error)) return error;
  say(`${error.message}\nThis line goes to plain ${tool}.`);
  return new Refusal('costep cannot write its files');
}

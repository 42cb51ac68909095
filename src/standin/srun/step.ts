import { appendFileSync, readlinkSync, statSync } from 'node:fs';
import { isSystemError, Refusal } from '../../base/errors.ts';
import { say } from '../../base/voice.ts';
import { type RawOption, settle } from '../../request/options/raw.ts';
import { RUN_OPTIONS } from '../../request/options/table.ts';
import { hideShim, shimsThatWereOn } from '../../shim/path.ts';
import { readHostfile } from '../../slurm/hostfile.ts';
import { readEnclosingStep } from '../../slurm/inherited.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { handOver, refuseSpoiltBytes } from '../line/hand-over.ts';
import { JobRefusal } from '../line/job-refusal.ts';
import { type RealTool, realSrun } from '../line/real-tool.ts';
import { openNotes, readLineJob, readLineSettings, runLine, sayOnceAJob } from '../line/run.ts';
import { describeBypass, describeGivingUp, srunLineFacts } from '../line/words.ts';
import type { LineState } from './attempt.ts';
import { standInLauncher } from './launcher.ts';
import { parseLine } from './line.ts';
import { SrunOptions } from './options.ts';
import { resourcesOfLine } from './rules.ts';
import { isStartedByMpirun, refuseUnplaceable } from './unplaceable.ts';

/** Places an srun line if it can, and otherwise hands it to the real srun. */
export async function runSrunLine(words: string[]): Promise<number> {
  const srun = realSrun(process.env);
  hideShim(process.env);
  const { env } = srun;
  if (!jobIdIn(env) && !words.some((word) => word.startsWith('--jobid'))) return handOver(srun, words);
  const settings = await readLineSettings(env);
  const maxWait = settle(RUN_OPTIONS, settings)['max-wait'];
  const stepId = await readEnclosingStep(env);
  const enclosing = stepId && `${jobIdIn(env)}.${stepId}`;
  if (isStartedByMpirun(words)) return handOverDaemons(srun, words, { maxWait, enclosing });
  let srunOptions: SrunOptions | undefined;
  try {
    srunOptions = new SrunOptions(parseLine(words), env);
    refuseSpoiltBytes(srun, words);
    refuseUnplaceable(srunOptions, enclosing);
    return await placeLine(srunOptions, srun, settings);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const reason = error.message;
    if (error instanceof JobRefusal) sayOnceAJob(env, describeGivingUp('srun', reason));
    const jobId = srunOptions?.onLine('jobid') ?? jobIdIn(env) ?? '';
    return handOver(srun, words, { jobId, name: srunOptions?.name || 'srun', reason, enclosing, maxWait });
  }
}

async function placeLine(srunOptions: SrunOptions, srun: RealTool, settings: RawOption[]): Promise<number> {
  const job = await readLineJob(await openNotes(srun), srun.env);
  const resources = resourcesOfLine(srunOptions, job.allocation, job.nodeSet, await ownHosts(srunOptions));
  const state: LineState = { refusals: 0 };
  const step = {
    command: srunOptions.line.command,
    launcher: 'srun',
    named: srunOptions.isOnLine('job-name'),
  };
  const launcher = standInLauncher(resources, srun, state);
  return runLine({ facts: srunLineFacts(resources), step, launcher, state }, job, settings);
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

/** The srun of an mpirun that did not come through costep. */
function handOverDaemons(
  srun: RealTool,
  words: string[],
  watch: { maxWait?: number; enclosing?: string },
): Promise<number> {
  const { env } = srun;
  // Open MPI 5 asks for srun's release first.
  if (words.includes('--version')) return handOver(srun, words);
  if (shimsThatWereOn().includes('mpirun')) sayOnceAJob(env, describeBypass(), 'bypass', sayThroughMpirun);
  const jobId = jobIdIn(env) ?? '';
  return handOver(srun, words, { ...watch, jobId, name: 'mpirun', speak: sayThroughMpirun });
}

/** Open MPI sends its srun's standard error to /dev/null. */
function sayThroughMpirun(text: string): void {
  try {
    if (readlinkSync('/proc/self/fd/2') !== '/dev/null') say(text);
    else appendFileSync(`/proc/${process.ppid}/fd/2`, `costep: ${text.replaceAll('\n', '\n  ')}\n`);
  } catch (error) {
    if (!isSystemError(error)) throw error;
  }
}

import { appendFileSync, readlinkSync, statSync } from 'node:fs';
import { isSystemError, Refusal } from '../../base/errors.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { type Caller, isInStep } from '../../drivers/caller.ts';
import type { LineSettings } from '../../drivers/protocol.ts';
import { parseLine } from '../../placement/plain-srun/line.ts';
import { SrunOptions } from '../../placement/plain-srun/options.ts';
import { JobRefusal } from '../../shim/job-refusal.ts';
import { shimsThatWereOn } from '../../shim/path.ts';
import { readHostfile } from '../../slurm/hostfile.ts';
import { readEnclosingStep } from '../../slurm/inherited.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { handOver, refuseSpoiltBytes } from '../line/hand-over.ts';
import { besideStep, callFromStep } from '../line/in-step.ts';
import { type RealTool, realSrun } from '../line/real-tool.ts';
import { Deadlock, openNotes, readLineJob, readLineSettings, runLine, sayOnceAJob } from '../line/run.ts';
import { describeBypass, describeGivingUp, describeUnplaced, srunLineFacts } from '../line/words.ts';
import { takesWrapper } from './command.ts';
import { srunStandIn } from './launcher.ts';
import { resourcesOfLine } from './rules.ts';
import { asShared } from './shared.ts';
import { isStartedByMpirun, refuseUnplaceable } from './unplaceable.ts';

/** Places an srun line if it can, and otherwise hands it to the real srun. */
export async function runSrunLine(words: string[]): Promise<number> {
  const srun = realSrun();
  const { env } = srun;
  const isOutsideJob = !jobIdIn(env) && !words.some((word) => word.startsWith('--jobid'));
  if (srun.isUnasked || isOutsideJob || (isInStep(env) && sharesStep(words, env)))
    return handOver(srun, words);
  const isForDaemons = isStartedByMpirun(words);
  const caller = await callFromStep(srun, isForDaemons ? 'mpirun' : 'srun', words);
  if (!caller && isInStep(env)) return handOver(besideStep(srun), words);
  return placeOrHandOver(srun, words, isForDaemons, caller);
}

async function placeOrHandOver(
  srun: RealTool,
  words: string[],
  isForDaemons: boolean,
  caller?: Caller,
): Promise<number> {
  const { env } = srun;
  const settings = await readLineSettings(env, caller);
  const stepId = await readEnclosingStep(env);
  const enclosing = stepId && `${jobIdIn(env)}.${stepId}`;
  const watch = { maxWait: settings['max-wait'], enclosing };
  if (isForDaemons) return handOverDaemons(besideStep(srun), words, watch);
  let srunOptions: SrunOptions | undefined;
  try {
    srunOptions = new SrunOptions(parseLine(words), env);
    refuseSpoiltBytes(srun, words);
    refuseUnplaceable(srunOptions, enclosing);
    return await placeLine(srunOptions, srun, settings, caller);
  } catch (error) {
    if (!(error instanceof Refusal) || error instanceof Deadlock) throw error;
    const reason = error.message;
    if (error instanceof JobRefusal) sayOnceAJob(env, describeGivingUp('srun', reason));
    else if (caller && srunOptions?.line.command.length) sayOnceAJob(env, describeUnplaced('srun', reason));
    const jobId = srunOptions?.onLine('jobid') ?? jobIdIn(env) ?? '';
    return handOver(besideStep(srun), words, { ...watch, jobId, name: srunOptions?.name || 'srun', reason });
  }
}

/** The line means to run within what the step has, as one that looks at it does. */
function sharesStep(words: string[], env: Environment): boolean {
  return env.SLURM_OVERLAP !== undefined || words.includes('--overlap');
}

async function placeLine(
  srunOptions: SrunOptions,
  srun: RealTool,
  settings: LineSettings,
  caller?: Caller,
): Promise<number> {
  const job = await readLineJob(await openNotes(srun), srun.env, caller);
  const { allocation, nodeSet } = job;
  const alone = resourcesOfLine(srunOptions, allocation, nodeSet, await ownHosts(srunOptions));
  if (caller && !takesWrapper(srunOptions)) throw new Refusal('no shell can stand in front of its ranks');
  const resources = caller ? asShared(alone, allocation) : alone;
  const step = {
    command: srunOptions.line.command,
    launcher: 'srun',
    named: srunOptions.isOnLine('job-name'),
  };
  return runLine(
    { facts: srunLineFacts(resources), step, open: srunStandIn(resources, srun) },
    job,
    settings,
  );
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

import { appendFileSync, readlinkSync, statSync } from 'node:fs';
import { JobRefusal, orUndefined, Refusal } from '../../base/errors.ts';
import { asSaid, say } from '../../base/voice.ts';
import { listed } from '../../base/words.ts';
import { type Caller, isInStep } from '../../drivers/caller.ts';
import { parseSrunLine } from '../../placement/plain-srun/line.ts';
import { SrunOptions } from '../../placement/plain-srun/options.ts';
import { usesGpus } from '../../placement/shape.ts';
import { shimsThatWereOn } from '../../shim/path.ts';
import { readHostfile } from '../../slurm/hostfile.ts';
import { readEnclosingStep } from '../../slurm/inherited.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { handOver, refuseSpoiltBytes, sayUnplaced } from '../line/hand-over.ts';
import { besideStep, callFromStep } from '../line/in-step.ts';
import { type LineJob, openNotes, readLineJob, readLineSettings } from '../line/job.ts';
import { isNewsInJob } from '../line/job-notes.ts';
import { type RealTool, realTool } from '../line/real-tool.ts';
import { Deadlock, type PlacedLine, runLine } from '../line/run.ts';
import { SHIM_CURE, type Watch } from '../line/waiting.ts';
import { StandInAttempt } from './attempt.ts';
import { allowsWrapper } from './grant.ts';
import { type LineResources, resourcesOfLine } from './rules.ts';
import { asShared } from './shared.ts';
import { isStartedByMpirun, refuseUnplaceable } from './unplaceable.ts';

const BYPASS = `an mpirun has passed the shim by, so it may wait for other steps, or share their cores and GPUs. Call it by name, after ${SHIM_CURE}, and repeat that line whenever PATH has changed.`;

/** Places an srun line if it can, and otherwise hands it to the real srun. */
export async function runSrunLine(words: string[]): Promise<number> {
  const srun = realTool('srun', 'Load the module of Slurm, or use costep run.');
  const { env } = srun;
  const isOutsideJob = !jobIdIn(env) && !words.some((word) => word.startsWith('--jobid'));
  // Such a line means to run within what the step has, as one that looks at it does.
  const sharesStep = isInStep(env) && (env.SLURM_OVERLAP !== undefined || words.includes('--overlap'));
  if (srun.isUnasked || isOutsideJob || sharesStep) return handOver(srun, words);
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
  const watch = { jobId: jobIdIn(env) ?? '', name: 'srun', maxWait: settings['max-wait'], enclosing };
  if (isForDaemons) return handOverDaemons(besideStep(srun), words, watch);
  let hasProgram = false;
  try {
    const srunOptions = new SrunOptions(parseSrunLine(words), env);
    hasProgram = srunOptions.line.command.length > 0;
    watch.jobId = srunOptions.onLine('jobid') ?? watch.jobId;
    watch.name = srunOptions.name || watch.name;
    refuseSpoiltBytes(srun, words);
    refuseUnplaceable(srunOptions, enclosing);
    const job = { ...(await readLineJob(openNotes(srun), env, caller)), settings };
    return await runLine(await placeLine(srun, srunOptions, job), job);
  } catch (error) {
    if (!(error instanceof Refusal) || error instanceof Deadlock) throw error;
    if (error instanceof JobRefusal || (caller && hasProgram)) sayUnplaced(srun, error);
    return handOver(besideStep(srun), words, { ...watch, reason: error.message });
  }
}

async function placeLine(srun: RealTool, srunOptions: SrunOptions, job: LineJob): Promise<PlacedLine> {
  const alone = resourcesOfLine(srunOptions, job.allocation, job.nodeSet, await ownHosts(srunOptions));
  if (job.caller && !allowsWrapper(srunOptions))
    throw new Refusal('no shell can stand in front of its ranks');
  const resources = job.caller ? asShared(alone) : alone;
  const { shape } = resources;
  const toState = usesGpus(shape) ? '-n, -c and --gpus-per-task (or --gres=none)' : '-n and -c';
  return {
    tool: 'srun',
    launcher: 'srun',
    name: srunOptions.name,
    named: srunOptions.isOnLine('job-name'),
    command: srunOptions.line.command,
    shape,
    less: lessThanSrun(resources),
    howToShare: `Lines share a node when they state ${toState}.`,
    start: (attempt) => new StandInAttempt(srun.path, resources, attempt).handle,
  };
}

function lessThanSrun({ cpus, gpus, gres }: LineResources): PlacedLine['less'] {
  const lesses = [cpus, gpus, gres].flatMap(({ less }) => less ?? []);
  if (lesses.length === 0) return undefined;
  // --gres names the GPUs as well.
  const flags = [cpus.less, gres.less ?? gpus.less].flatMap((less) => less?.flag ?? []);
  return {
    gets: listed(lesses.map(({ gets }) => gets)),
    instead: listed(lesses.map(({ instead }) => instead)),
    repair: `add ${flags.join(' ')}`,
  };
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
function handOverDaemons(srun: RealTool, words: string[], watch: Watch): Promise<number> {
  // Open MPI 5 asks for srun's release first.
  if (words.includes('--version')) return handOver(srun, words);
  if (shimsThatWereOn().includes('mpirun') && isNewsInJob(srun.env, BYPASS)) sayThroughMpirun(BYPASS);
  return handOver(srun, words, { ...watch, name: 'mpirun', speak: sayThroughMpirun });
}

/** Open MPI sends its srun's standard error to /dev/null. */
function sayThroughMpirun(text: string): void {
  if (orUndefined(() => readlinkSync('/proc/self/fd/2')) !== '/dev/null') say(text);
  else orUndefined(() => appendFileSync(`/proc/${process.ppid}/fd/2`, asSaid(text)));
}

import { constants, realpathSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { JobRefusal, Refusal } from '../../base/errors.ts';
import { findProgram, isAllowed, isProgram } from '../../base/files.ts';
import { pathPart } from '../../base/hash.ts';
import { maxOf, minOf } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import { count, listed, shown } from '../../base/words.ts';
import { type Caller, isInStep } from '../../drivers/caller.ts';
import {
  type Identified,
  identifyMpirun,
  isOpenMpi,
  type MpiFlavour,
} from '../../launchers/mpirun/flavours.ts';
import { parseMpirunLine, startsNothing } from '../../launchers/mpirun/options.ts';
import { type MpirunRequest, requestOf } from '../../launchers/mpirun/request.ts';
import { unbinding } from '../../launchers/mpirun/room.ts';
import { recordRoots } from '../../record/folders.ts';
import { CALLED_AS } from '../../shim/path.ts';
import { readEnclosingStep } from '../../slurm/inherited.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { handOver, refuseSpoiltBytes, sayUnplaced } from '../line/hand-over.ts';
import { besideStep, callFromStep, withWholeNode } from '../line/in-step.ts';
import { type LineJob, openNotes, readLineJob, readLineSettings } from '../line/job.ts';
import type { JobNotes } from '../line/job-notes.ts';
import { type RealTool, realTool } from '../line/real-tool.ts';
import { Deadlock, type PlacedLine, runLine } from '../line/run.ts';
import { readHosts } from './hosts.ts';
import { startMpirunLine } from './launcher.ts';
import { type MpirunResources, resourcesInRoom, resourcesOfMpirunLine } from './rules.ts';

/** mpirun says so itself. */
class MissingProgram extends Refusal {}

/** Places an mpirun line if it can, and otherwise hands it to the real mpirun. */
export async function runMpirunLine(name: string, given: string[]): Promise<number> {
  const mpirun = realTool(process.env[CALLED_AS] ?? name, 'Load an MPI module.');
  const { env } = mpirun;
  // The pipe of a <(command) stays with this process.
  const words = given.map((word) =>
    word.replace(/(^|=)\/dev\/fd\/([3-9]|\d\d+)$/, `$1/proc/${process.pid}/fd/$2`),
  );
  if (mpirun.isUnasked || startsNothing(words)) return handOver(mpirun, words);
  const caller = await callFromStep(mpirun, 'mpirun', words);
  if (caller?.welcome.allocation.kind === 'local')
    return handOver({ ...mpirun, env: { ...env, ...unbinding(env) } }, words);
  if (!jobIdIn(env) || (!caller && isInStep(env))) return handOver(besideStep(mpirun), words);
  try {
    return await placeAndRun(mpirun, words, caller);
  } catch (error) {
    if (!(error instanceof Refusal) || error instanceof Deadlock) throw error;
    if (!(error instanceof MissingProgram)) sayUnplaced(mpirun, error);
    return caller ? handOver(withWholeNode(mpirun, words, caller.welcome), []) : handOver(mpirun, words);
  }
}

async function placeAndRun(mpirun: RealTool, words: string[], caller?: Caller): Promise<number> {
  const { env } = mpirun;
  refuseSpoiltBytes(mpirun, words);
  const stepId = await readEnclosingStep(env);
  if (stepId) throw new JobRefusal(`it runs inside step ${jobIdIn(env)}.${stepId}`);
  if (env.OMPI_COMM_WORLD_RANK) throw new JobRefusal('it runs inside a rank of another mpirun');
  const notes = openNotes(mpirun);
  const [found, flavour, settings] = await Promise.all([
    readLineJob(notes, env, caller),
    flavourOnceAJob(mpirun, notes),
    readLineSettings(env, caller),
  ]);
  const job = { ...found, settings: { ...settings, 'run-dir': settings['run-dir'] ?? inSubmitFolder(env) } };
  const asked = requestOf(parseMpirunLine(words, flavour), flavour, env);
  return runLine(placeLine(mpirun, { ...asked, command: locateCommand(asked, env.PATH) }, job), job);
}

function placeLine(mpirun: RealTool, request: MpirunRequest, job: LineJob): PlacedLine {
  const room = job.caller?.welcome.room;
  const inRoom = room && resourcesInRoom(request, room);
  const resources = inRoom ?? resourcesOfMpirunLine(request, readHosts(request), job);
  const { shape, slots, cannotShareOn } = resources;
  return {
    tool: 'mpirun',
    launcher: request.flavour,
    name: basename(request.command[0] ?? ''),
    named: false,
    command: request.command,
    shape,
    options: { launcher: 'mpirun', 'calls-mpirun': true, 'gpu-visibility': 'step' },
    isInRoom: inRoom !== undefined,
    less: lessThanMpirun(resources),
    howToShare: cannotShareOn
      ? 'Start the ranks with srun --mpi=pmi2 or pmix to share them.'
      : `Lines share nodes when they state -np, and it is less than the job's ${slots} tasks.`,
    warning:
      cannotShareOn &&
      `Slurm ${cannotShareOn} cannot share a node's GPUs between mpiruns (22.05 can), so each line takes whole nodes, and they may run in turn. To overlap them, start the ranks with srun --mpi=pmi2 or pmix.`,
    start: (attempt) => startMpirunLine(mpirun, resources, attempt),
  };
}

function lessThanMpirun({ shape, alone, binding }: MpirunResources): PlacedLine['less'] {
  if (shape.allCpus || alone.length === 0) return undefined;
  const { cpusPerRank, gpusPerRank, gpusPerNode } = shape;
  const fewest = minOf(alone, ({ ranks }) => ranks);
  const cpus = maxOf(alone, ({ node }) => node.cpus);
  const gpus = maxOf(alone, ({ node }) => node.gpus.length);
  const ownGpus = gpusPerNode || fewest * gpusPerRank;
  const [gets, onNode]: [string[], string[]] = [[], []];
  if (fewest * cpusPerRank < cpus && binding !== 'core') {
    gets.push(`${count(cpusPerRank, 'CPU')} a rank`);
    onNode.push(count(cpus, 'CPU'));
  }
  if (ownGpus > 0 && ownGpus < gpus) {
    gets.push(gpusPerNode ? `${count(gpusPerNode, 'GPU')} a node` : `${count(gpusPerRank, 'GPU')} a rank`);
    onNode.push(count(gpus, 'GPU'));
  }
  const instead = `the job's ${listed(onNode)} on a node`;
  return gets.length > 0
    ? { gets: listed(gets), instead, repair: 'set COSTEP_WHOLE=1 for the line' }
    : undefined;
}

async function flavourOnceAJob({ name, path, env }: RealTool, notes: JobNotes): Promise<MpiFlavour> {
  // A site's wrapper may choose among MPIs by the modules that are loaded.
  const key = `${realpathSync(path)} ${env.LOADEDMODULES}`;
  const isLasting = (answer: Identified) => 'flavour' in answer || Boolean(answer.isLasting);
  const found = await notes.onceAJob(name, key, () => identifyMpirun(path), isLasting);
  if ('fault' in found) throw new JobRefusal(found.fault);
  return found.flavour;
}

/**
 * The command as a shell must be given it: Open MPI also looks in the ranks' folder. A program that this node
 * lacks is for mpirun to find, or to complain of.
 */
function locateCommand(
  { command, folder = '.', flavour, variables }: MpirunRequest,
  path?: string,
): string[] {
  const [program = ''] = command;
  if (findProgram(program, variables.PATH ?? path, folder)) return command;
  if (isOpenMpi(flavour) && isProgram(resolve(folder, program))) return command.with(0, `./${program}`);
  throw new MissingProgram(`there is no program ${shown(program)} here`);
}

/** Lines such as `(cd case1 && mpirun ...)` share one record in the job's own folder, and leave none in each case's. */
function inSubmitFolder(env: Environment): string | undefined {
  const { SLURM_SUBMIT_DIR: folder } = env;
  const isBelow = folder && /^[^.]|^\.[^.]/.test(relative(folder, '.'));
  if (!isBelow || !isAllowed(folder, constants.W_OK)) return undefined;
  return join(recordRoots(folder)[0], pathPart(jobIdIn(env) ?? ''), 'srun');
}

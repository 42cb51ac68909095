import { constants, realpathSync } from 'node:fs';
import { basename, join, relative, resolve } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { findProgram, isAllowed, isProgram } from '../../base/files.ts';
import { pathPart } from '../../base/hash.ts';
import type { Environment } from '../../base/tool.ts';
import { shown } from '../../base/words.ts';
import { type Caller, isInStep } from '../../drivers/caller.ts';
import { identifyMpirun, isOpenMpi, type MpiFlavour } from '../../launchers/mpirun/flavours.ts';
import { parseMpirunLine, startsNothing } from '../../launchers/mpirun/options.ts';
import { type MpirunRequest, requestOf } from '../../launchers/mpirun/request.ts';
import { unbinding } from '../../launchers/mpirun/room.ts';
import { recordRoots } from '../../record/folders.ts';
import { JobRefusal } from '../../shim/job-refusal.ts';
import { readEnclosingStep } from '../../slurm/inherited.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { handOver, refuseSpoiltBytes } from '../line/hand-over.ts';
import { besideStep, callFromStep, withWholeNode } from '../line/in-step.ts';
import type { JobNotes } from '../line/job-notes.ts';
import { type RealTool, realMpirun } from '../line/real-tool.ts';
import { Deadlock, openNotes, readLineJob, readLineSettings, runLine, sayOnceAJob } from '../line/run.ts';
import { describeGivingUp, describeUnplaced, mpirunLineFacts } from '../line/words.ts';
import { readHosts } from './hosts.ts';
import { mpirunStandIn } from './launcher.ts';
import { resourcesInRoom, resourcesOfMpirunLine } from './rules.ts';

/** mpirun says so itself. */
class MissingProgram extends Refusal {}

/** Places an mpirun line if it can, and otherwise hands it to the real mpirun. */
export async function runMpirunLine(name: string, given: string[]): Promise<number> {
  const mpirun = realMpirun(name);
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
  return placeOrHandOver(mpirun, words, caller);
}

async function placeOrHandOver(mpirun: RealTool, words: string[], caller?: Caller): Promise<number> {
  try {
    refuseSpoiltBytes(mpirun, words);
    return await placeLine(mpirun, words, caller);
  } catch (error) {
    if (!(error instanceof Refusal) || error instanceof Deadlock) throw error;
    const describe = error instanceof JobRefusal ? describeGivingUp : describeUnplaced;
    if (!(error instanceof MissingProgram)) sayOnceAJob(mpirun.env, describe(mpirun.name, error.message));
    return caller ? handOver(withWholeNode(mpirun, words, caller.welcome), []) : handOver(mpirun, words);
  }
}

async function placeLine(mpirun: RealTool, words: string[], caller?: Caller): Promise<number> {
  const { env } = mpirun;
  const stepId = await readEnclosingStep(env);
  if (stepId) throw new JobRefusal(`it runs inside step ${jobIdIn(env)}.${stepId}`);
  if (env.OMPI_COMM_WORLD_RANK) throw new JobRefusal('it runs inside a rank of another mpirun');
  const notes = await openNotes(mpirun);
  const [job, flavour, settings] = await Promise.all([
    readLineJob(notes, env, caller),
    flavourOnceAJob(mpirun, notes),
    readLineSettings(env, caller),
  ]);
  const asked = requestOf(parseMpirunLine(words, flavour), flavour, env);
  const request = { ...asked, command: locateCommand(asked, env.PATH) };
  const room = caller?.welcome.room;
  const inRoom = room && resourcesInRoom(request, room);
  const resources = inRoom ?? resourcesOfMpirunLine(request, readHosts(request), { ...job, env });
  const line = {
    facts: mpirunLineFacts(basename(request.command[0] ?? ''), resources),
    step: { command: request.command, launcher: flavour, named: false },
    options: { launcher: 'mpirun', 'calls-mpirun': true, 'gpu-visibility': 'step' } as const,
    isInRoom: inRoom !== undefined,
    open: mpirunStandIn(resources, mpirun),
  };
  return runLine(line, job, { ...settings, 'run-dir': settings['run-dir'] ?? inSubmitFolder(env) });
}

async function flavourOnceAJob({ name, path, env }: RealTool, notes: JobNotes): Promise<MpiFlavour> {
  // A site's wrapper may choose among MPIs by the modules that are loaded.
  const key = `${realpathSync(path)} ${env.LOADEDMODULES}`;
  const found = await notes.onceAJob(
    name,
    key,
    () => identifyMpirun(path),
    (answer) => 'flavour' in answer || Boolean(answer.isLasting),
  );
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

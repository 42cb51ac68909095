import { constants } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { isAllowed } from '../../base/files.ts';
import { pathPart } from '../../base/hash.ts';
import { sum } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { OWN_MPIRUN } from '../../launchers/mpirun/line.ts';
import { parseMpirunLine, startsNothing } from '../../launchers/mpirun/options.ts';
import type { Reservation } from '../../launchers/mpirun/reservation.ts';
import { recordRoots } from '../../record/folders.ts';
import type { RawOption } from '../../request/options/raw.ts';
import { hideShim } from '../../shim/path.ts';
import { readEnclosingStep } from '../../slurm/inherited.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { handOver, refuseSpoiltBytes } from '../line/hand-over.ts';
import type { JobNotes } from '../line/job-notes.ts';
import { JobRefusal } from '../line/job-refusal.ts';
import { type MpirunName, type RealTool, realMpirun } from '../line/real-tool.ts';
import { openNotes, readLineJob, readLineSettings, runLine, sayOnceAJob } from '../line/run.ts';
import {
  describeCrowding,
  describeGivingUp,
  describeUnplacedMpirun,
  mpirunLineFacts,
} from '../line/words.ts';
import { readHosts } from './hosts.ts';
import { mpirunStandIn } from './launcher.ts';
import { identifyMpi, locateCommand, MissingProgram } from './real-mpi.ts';
import { requestOf } from './request.ts';
import { inReservation, readReservation } from './reserved.ts';
import { runReserved } from './reserved-run.ts';
import { resourcesOfMpirunLine } from './rules.ts';

/** Places an mpirun line if it can, and otherwise hands it to the real mpirun. */
export async function runMpirunLine(name: MpirunName, given: string[]): Promise<number> {
  const mpirun = realMpirun(name, process.env);
  hideShim(process.env);
  const { env } = mpirun;
  // The pipe of a <(command) stays with this process.
  const words = given.map((word) =>
    word.replace(/(^|=)\/dev\/fd\/([3-9]|\d\d+)$/, `$1/proc/${process.pid}/fd/$2`),
  );
  if (!jobIdIn(env) || startsNothing(words)) return handOver(mpirun, words);
  try {
    const reservation = readReservation(env);
    refuseSpoiltBytes(mpirun, words);
    return await (reservation ? runInReservation(mpirun, words, reservation) : placeLine(mpirun, words));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const describe = error instanceof JobRefusal ? describeGivingUp : describeUnplacedMpirun;
    if (!(error instanceof MissingProgram)) sayOnceAJob(env, describe(name, error.message));
    return handOver(mpirun, words);
  }
}

async function placeLine(mpirun: RealTool, words: string[]): Promise<number> {
  const { env } = mpirun;
  const stepId = await readEnclosingStep(env);
  if (stepId) throw new JobRefusal(`it runs inside step ${jobIdIn(env)}.${stepId}`);
  if (env.OMPI_COMM_WORLD_RANK) throw new JobRefusal('it runs inside a rank of another mpirun');
  const notes = await openNotes(mpirun);
  const [job, { request, hasDebianSrun }, settings] = await Promise.all([
    readLineJob(notes, env),
    readRequest(mpirun, words, notes),
    readLineSettings(env),
  ]);
  const resources = resourcesOfMpirunLine(request, readHosts(request), { ...job, env });
  const { command, flavour } = request;
  const state = {};
  const line = {
    facts: mpirunLineFacts(basename(command[0] ?? ''), resources),
    step: {
      command,
      launcher: flavour,
      named: false,
      options: { launcher: 'mpirun' as const, mpirun: OWN_MPIRUN },
    },
    launcher: mpirunStandIn({ ...resources, mpirun, request, hasDebianSrun }, state),
    state,
  };
  return runLine(line, job, [...inSubmitFolder(env), ...settings]);
}

async function runInReservation(
  mpirun: RealTool,
  words: string[],
  reservation: Reservation,
): Promise<number> {
  const { request, hasDebianSrun } = await readRequest(mpirun, words, await openNotes(mpirun));
  const start = inReservation(request, reservation, mpirun.env);
  const reserved = sum(reservation.nodes, ({ ranks }) => ranks);
  if (request.ranks && request.ranks > reserved)
    say(describeCrowding(reservation.name, request.ranks, reserved));
  return runReserved({ ...start, mpirun, hasDebianSrun });
}

async function readRequest(mpirun: RealTool, words: string[], notes: JobNotes) {
  const { flavour, hasDebianSrun } = await identifyMpi(mpirun, notes);
  const request = requestOf(parseMpirunLine(words, flavour), flavour, mpirun.env);
  return { request: { ...request, command: locateCommand(request, mpirun.env.PATH) }, hasDebianSrun };
}

/** Lines such as `(cd case1 && mpirun ...)` share one record in the job's own folder, and leave none in each case's. */
function inSubmitFolder(env: Environment): RawOption[] {
  const { SLURM_SUBMIT_DIR: folder } = env;
  const isBelow = folder && /^[^.]|^\.[^.]/.test(relative(folder, '.'));
  if (!isBelow || !isAllowed(folder, constants.W_OK)) return [];
  const text = join(recordRoots(folder)[0], pathPart(jobIdIn(env) ?? ''), 'srun');
  return [{ name: 'run-dir', text, place: 'SLURM_SUBMIT_DIR' }];
}

import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import { findProgram, isProgram } from '../../base/files.ts';
import { ask } from '../../base/tool.ts';
import { shown } from '../../base/words.ts';
import { flavourOf, type MpiFlavour } from '../../launchers/mpirun/command.ts';
import type { JobNotes } from '../line/job-notes.ts';
import { JobRefusal } from '../line/job-refusal.ts';
import type { RealTool } from '../line/real-tool.ts';
import type { MpirunRequest } from './request.ts';

export interface Mpi {
  flavour: MpiFlavour;
  /** Debian's srun gives its release in words that this MPI misreads. */
  hasDebianSrun: boolean;
}

/** Which MPI the real mpirun belongs to. Each one is asked once a job. */
export async function identifyMpi({ name, path, env }: RealTool, notes: JobNotes): Promise<Mpi> {
  const read = async (): Promise<Mpi | { fault: string; isLasting: boolean }> => {
    const answer = await ask(path, ['--version'], { timeoutMs: 10_000 });
    if (!answer.ok) return { fault: answer.reason, isLasting: false };
    const flavour = flavourOf(answer.text);
    if (!flavour)
      return { fault: `${path} is none of Open MPI 4 or 5, MPICH and Intel MPI`, isLasting: true };
    const srun = flavour === 'openmpi5' ? await ask('srun', ['--version']) : undefined;
    return { flavour, hasDebianSrun: Boolean(srun?.ok && srun.text.startsWith('slurm-wlm')) };
  };
  // A site's wrapper may choose among MPIs by the modules that are loaded.
  const key = `${realpathSync(path)} ${env.LOADEDMODULES}`;
  const mpi = await notes.onceAJob(name, key, read, (answer) => !('fault' in answer) || answer.isLasting);
  if ('fault' in mpi) throw new JobRefusal(mpi.fault);
  return mpi;
}

/**
 * The command as a shell must be given it: Open MPI also looks in the ranks' folder. A program that this node
 * lacks is for mpirun to find, or to complain of.
 */
export function locateCommand(
  { command, folder = '.', flavour, variables }: MpirunRequest,
  path?: string,
): string[] {
  const [program = ''] = command;
  if (findProgram(program, variables.PATH ?? path, folder)) return command;
  if (flavour.startsWith('openmpi') && isProgram(resolve(folder, program)))
    return command.with(0, `./${program}`);
  throw new MissingProgram(`there is no program ${shown(program)} here`);
}

/** mpirun says so itself. */
export class MissingProgram extends Refusal {}

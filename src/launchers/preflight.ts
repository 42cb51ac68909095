import { constants } from 'node:fs';
import { resolve } from 'node:path';
import type { Allocation } from '../allocation/allocation.ts';
import { at, EXIT, Refusal } from '../base/errors.ts';
import { type findProgram, isAllowed, isFolder, isProgram, programFinder } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { shown } from '../base/words.ts';
import type { Step } from '../placement/step.ts';
import { handsOn } from '../request/options/srun.ts';
import type { StepRequest } from '../request/step-request.ts';
import { comesFromTemplate } from '../request/templates/copy.ts';
import { exportsOf } from './environment.ts';
import { identifyMpirun, type MpiFlavour } from './mpirun/flavours.ts';
import { launcherOf } from './registry.ts';
import { takesWrapper } from './srun/command.ts';
import { containerOf } from './srun/container.ts';
import { WritablePlaces } from './writable.ts';

/** The flavour of each mpirun that the steps name. */
export async function detectFlavours(steps: readonly StepRequest[]): Promise<Map<string, MpiFlavour>> {
  const programs = unique(
    steps.flatMap(({ options }) => (options.launcher === 'mpirun' ? [options.mpirun] : [])),
  );
  const detect = async (program: string): Promise<[string, MpiFlavour]> => {
    const found = await identifyMpirun(program);
    if ('flavour' in found) return [program, found.flavour];
    throw new Refusal(
      `--launcher mpirun: ${found.fault}. Load an MPI module, name the program with --mpirun, or use --launcher srun.`,
      found.isMissing ? EXIT.notFound : EXIT.refused,
    );
  };
  return new Map(await Promise.all(programs.map(detect)));
}

/** Refuses combinations that the step's launcher cannot serve. */
export function checkOptions(step: Step, allocation: Allocation): void {
  at(step.name, () => {
    launcherOf(step).check?.(step, allocation);
    if (step.options.torch && !takesWrapper(step))
      throw new Refusal(
        '--torch needs a shell in front of each rank, which --multi-prog and --bcast rule out. Drop one.',
      );
  });
}

/**
 * Finds each step's program, as srun would, and refuses one that is missing. A step with `after` is
 * taken on trust, since the steps before it may make its program or its folder.
 */
export function withPrograms(steps: readonly Step[], env: Environment, done?: ReadonlySet<number>): Step[] {
  const found = new Map<string, string>();
  const [places, find] = [new WritablePlaces(), programFinder()];
  return steps.map((step) =>
    at(step.name, () => {
      const { options, command } = step;
      const [program = ''] = command;
      if (step.after.length > 0 || done?.has(step.index) || isFoundElsewhere(step, env)) return step;
      const { only, assigned } = exportsOf(options);
      const path =
        [...assigned, ...(options.env ?? [])].findLast(([name]) => name === 'PATH')?.[1] ?? env.PATH;
      const { chdir, mkdir, template, output, error } = options;
      const key = JSON.stringify([program, path, chdir, mkdir, template, output, error, Boolean(only)]);
      if (!found.has(key)) {
        places.checkStep(step);
        found.set(key, locate(step, path, Boolean(only), find));
      }
      const located = found.get(key) ?? program;
      return located === program ? step : { ...step, command: command.with(0, located) };
    }),
  );
}

/** The program is in a container, or is named by a file. */
function isFoundElsewhere(step: Step, env: Environment): boolean {
  return containerOf(step, env) !== undefined || handsOn(step.options['launcher-arg'] ?? [], 'multi-prog');
}

function locate(
  step: Step,
  path: string | undefined,
  needsFullPath: boolean,
  find: typeof findProgram,
): string {
  const [program = ''] = step.command;
  const folder = step.options.chdir ?? '.';
  const onPath = find(program, path, folder);
  if (onPath) return needsFullPath ? onPath : program;
  // It is not in the step's folder before the step starts.
  if (comesFromTemplate(step, program)) return program.includes('/') ? program : `./${program}`;
  const here = resolve(folder, program);
  if (isProgram(here)) return `./${program}`;
  if (isFolder(here)) throw new Refusal(`${shown(program)} is a folder, not a program.`, EXIT.notExecutable);
  if (isAllowed(here, constants.F_OK))
    throw new Refusal(`${shown(program)} is not executable. Run chmod +x on it.`, EXIT.notExecutable);
  const where = program.includes('/') ? `there is no ${here}` : 'it is neither on PATH nor in the folder';
  const repair = /\s/.test(program)
    ? "For a line of shell, write: bash -c '...'"
    : 'Check the name, or load its module.';
  throw new Refusal(`no such program: ${shown(program)}; ${where}. ${repair}`, EXIT.notFound);
}

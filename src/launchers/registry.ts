import type { Allocation } from '../allocation/allocation.ts';
import type { LauncherChoice, LauncherQuestion, Step } from '../placement/step.ts';
import type { Launcher } from './launcher.ts';
import { local } from './local/launcher.ts';
import { mpirun } from './mpirun/launcher.ts';
import { mpirunRoom } from './mpirun/room.ts';
import { packed } from './packed/launcher.ts';
import { srun } from './srun/launcher.ts';

/** A step goes to the first of these that takes it. */
const LAUNCHERS: readonly Launcher[] = [
  mpirunRoom,
  mpirun,
  packed,
  local,
  srun, // takes every step
];

export function chooseLauncher(question: LauncherQuestion): LauncherChoice {
  for (const launcher of LAUNCHERS) {
    const choice = launcher.choose(question);
    if (choice) return choice;
  }
  throw new Error('no launcher takes the step');
}

export function launcherOf({ launcher: name }: Pick<Step, 'launcher'>): Launcher {
  const launcher = LAUNCHERS.find(({ names }) => names.includes(name));
  if (!launcher) throw new Error(`there is no launcher ${name}`);
  return launcher;
}

/** Refuses steps that some launcher cannot serve together. */
export function checkAllSteps(steps: readonly Step[]): void {
  for (const launcher of LAUNCHERS) launcher.checkAll?.(steps);
}

/** What the launchers have to say before a run. */
export function launcherNotes(steps: readonly Step[], allocation: Allocation, lone: boolean): string[] {
  return LAUNCHERS.flatMap((launcher) => launcher.notes?.(steps, allocation, lone) ?? []);
}

import { groupBy, maxOf } from '../base/lists.ts';
import { count, shown } from '../base/words.ts';
import { MPIRUN_LINE, mpirunCallsOf } from '../launchers/mpirun/line.ts';
import { bindsItself } from '../launchers/mpirun/own-layout.ts';
import { mpirunScriptFinder } from '../launchers/mpirun/scripts.ts';
import type { Step } from '../placement/step.ts';
import { names } from './resources.ts';

/** Each step may have a script of its own, and a shared file system is slow to open many. */
const MOST_SEARCHED = 200;

/** What the steps' own commands do that their user may not expect. `jobTasks` is absent without Slurm. */
export function commandNotes(steps: readonly Step[], jobTasks: number | undefined): string[] {
  const byNote = groupBy(steps, (step) => mpirunNote(step, jobTasks));
  return [
    ...[...byNote].flatMap(([note, alike]) => (note ? [`${names(alike)}: ${note}`] : [])),
    ...(jobTasks ? scriptNotes(steps) : []),
    ...ownBindingNote(steps),
  ];
}

function mpirunNote(step: Step, jobTasks: number | undefined): string | undefined {
  const { launcher, shape } = step;
  const calls = mpirunCallsOf(step);
  if (calls.length === 0 || !jobTasks) return undefined;
  if (launcher !== MPIRUN_LINE)
    return 'each rank runs the whole command, with an mpirun whose ranks costep does not place. Drop mpirun, and let srun start the ranks.';
  const obstacle = calls.find((call) => call.obstacle)?.obstacle;
  if (obstacle)
    return `mpirun ${obstacle}, so its ranks are not placed, and may wait for other steps or share their cores. Write mpirun -np N PROGRAM, with its folder on PATH.`;
  return shape.ranks >= jobTasks && jobTasks > 1 && calls.some(({ ranks }) => !ranks)
    ? `mpirun's -np is not written out, so the step holds all ${count(shape.ranks, 'task')} of the job. To run several at once, give their count with -n.`
    : undefined;
}

function scriptNotes(steps: readonly Step[]): string[] {
  const scriptOf = mpirunScriptFinder();
  const searched = steps.slice(0, MOST_SEARCHED).filter(({ launcher }) => launcher !== MPIRUN_LINE);
  const callers = searched.flatMap((step) => {
    const script = scriptOf(step);
    return script ? [{ step, ...script }] : [];
  });
  const [first] = callers;
  if (!first) return [];
  const ranks = maxOf(first.calls, (call) => call.ranks ?? 0) || 'RANKS';
  return [
    `${names(callers.map(({ step }) => step))}: ${shown(first.name)} calls mpirun, whose ranks costep does not place. Each rank of the step runs the script, and its mpirun takes the job's first nodes, or waits for ever for the step itself. Add --calls-mpirun -n ${ranks}.`,
  ];
}

function ownBindingNote(steps: readonly Step[]): string[] {
  const bound = steps.filter(
    (step) =>
      step.options.launcher === 'mpirun' &&
      bindsItself(step) &&
      !step.options['launcher-arg']?.some((word) => /(^|=)none$/.test(word)),
  );
  if (bound.length === 0 || steps.length === 1) return [];
  return [
    `${names(bound)}: mpirun binds from each node's first core, so steps on one node may share cores. A line of costep mpirun keeps its binding within the step's own.`,
  ];
}

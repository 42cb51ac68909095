import { groupBy } from '../base/lists.ts';
import { count } from '../base/words.ts';
import type { Step } from '../placement/step.ts';
import { names } from './resources.ts';

/** Says which steps get other CPUs or GPUs than the job's header gives a task, since those would not fit. */
export function defaultsNotes(steps: readonly Step[]): string[] {
  const changed = steps.filter(({ unfitDefaults }) => unfitDefaults);
  return [...groupBy(changed, ({ shape }) => shape).values()].flatMap((alike) =>
    changesOf(alike[0] as Step).map((change) => `${names(alike)}: ${change}`),
  );
}

function changesOf({ shape, unfitDefaults = shape }: Step): string[] {
  const { cpusPerRank, gpusPerRank } = unfitDefaults;
  const unfit = (each: string) =>
    `each of the job's tasks has ${each}, and ${count(shape.ranks, 'such rank')} would not fit`;
  return [
    ...(shape.gpusPerRank < gpusPerRank
      ? [
          `${unfit(count(gpusPerRank, 'GPU'))}, so the ranks on a node share ${count(shape.gpusPerNode, 'GPU')}, as under srun. --gpus-per-task gives each its own.`,
        ]
      : []),
    ...(shape.cpusPerRank < cpusPerRank
      ? [`${unfit(count(cpusPerRank, 'CPU'))}, so each gets ${shape.cpusPerRank}. -c sets another number.`]
      : []),
  ];
}

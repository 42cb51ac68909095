import { dirname, resolve } from 'node:path';
import { oncePerObject } from '../base/lists.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import type { StepRequest } from '../request/step-request.ts';

type Located = Pick<StepRequest, 'options'>;

/** The paths go on the rank's command line, and each may cost it a process. */
const MOST_INPUTS = 200;

/** The first path of the step's `--writes` that is not there, as it was written. */
export function missingOutput(step: Located, exists: (path: string) => boolean): string | undefined {
  return step.options.writes?.[pathsIn(step, step.options.writes).findIndex((path) => !exists(path))];
}

/**
 * The paths that a step is known to read and that the steps `before` it may just have written, and those that
 * were `moved` away, each after the folders that lead to it.
 */
export function inputPaths(
  step: Located,
  before: readonly Located[],
  moved: readonly string[] = [],
): string[] {
  const here = `${process.cwd()}/`;
  const inputs = new Set<string>();
  const add = (path: string): void => {
    if (inputs.has(path) || path === '/' || here.startsWith(`${path}/`)) return;
    add(dirname(path));
    inputs.add(path);
  };
  const paths = [
    ...pathsIn(step, step.options.reads),
    ...moved.map((path) => resolve(path)),
    ...outputsOfAll(before),
  ];
  for (const path of paths) if (inputs.size < MOST_INPUTS) add(path);
  return [...inputs];
}

const outputsOfAll = oncePerObject((steps: readonly Located[]) =>
  steps.flatMap(outputsNamedBy).slice(0, MOST_INPUTS),
);

function outputsNamedBy(step: Located): string[] {
  const { output, writes = [] } = step.options;
  const isOneFile = OutputPattern.namesFile(output) && !output.includes('%');
  return pathsIn(step, isOneFile ? [...writes, output] : writes);
}

function pathsIn({ options }: Located, paths: readonly string[] = []): string[] {
  return paths.map((path) => resolve(options.chdir ?? '.', path));
}

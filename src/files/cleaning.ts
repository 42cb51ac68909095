import { expandHosts } from '../base/hostlist.ts';
import { unique } from '../base/lists.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import type { Outcome, Outputs, Start } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import { isIgnored } from './mentions.ts';
import type { RunOutputs } from './outputs.ts';
import { holdsRun, pathIn } from './paths.ts';
import { setAside } from './replaced.ts';
import { matchesOf, usersNamesIn } from './trees.ts';

/** What matters of an attempt to the next that uses its files. */
export interface EarlierAttempt extends Pick<Start, 'inputs' | 'outputs' | 'earlierSeconds'> {
  claim: string;
  outcome?: Outcome;
  ranks: number;
  /** As a host list. */
  nodes: string;
  start?: number;
  end?: number;
}

export type Written = Pick<EarlierAttempt, 'outputs' | 'ranks' | 'nodes'>;

/** The files of an attempt's own `-o` and `-e`. */
export function streamFilesOf({ outputs, ranks, nodes }: Written): string[] {
  return (outputs?.streams ?? []).flatMap((text) => {
    const pattern = new OutputPattern(text);
    return pattern.paths(ranks, pattern.has('nN') ? expandHosts(nodes) : []);
  });
}

/** The names that a step has made in its folder. For an attempt that was killed, they are all that are new since. */
export function foundBy({ folder, before, found = [] }: Outputs = {}): string[] {
  if (!folder || !before) return found;
  const older = new Set(before);
  return usersNamesIn(folder).filter((name) => !older.has(name));
}

/**
 * Moves an attempt's outputs out of a step's way, and returns their paths. What the step reads stays, and so do the
 * `sources` that the run is made from, and all that is another step's.
 */
export function clean(
  step: StepRequest,
  attempt: Written,
  run: { outputs: RunOutputs; sources: readonly string[] },
): string[] {
  const { writes = [], targets = [], checkpoints, copies = {}, folder } = attempt.outputs ?? {};
  const { reads = [], chdir } = step.options;
  const needed = [...run.sources, ...reads.map((path) => pathIn(chdir, path))];
  const isNeeded = (path: string) => needed.some((one) => one === path || one.startsWith(`${path}/`));
  const mayGo = (path: string) => !holdsRun(path) && !isNeeded(path) && !run.outputs.isOthers(path, step);
  const found = foundBy(attempt.outputs).map((name) => `${folder}/${name}`);
  const paths = unique([...writes, ...targets, ...matchesOf(checkpoints), ...Object.keys(copies), ...found]);
  // A folder sorts before what it holds, which goes with it.
  const others = paths.sort().filter((path) => mayGo(path) && !isIgnored(step, path) && setAside(path));
  return [...others, ...streamFilesOf(attempt).filter((path) => mayGo(path) && setAside(path, true))];
}

import { expandHosts } from '../base/hostlist.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import type { Outcome, Outputs, Start } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import { isIgnored } from './mentions.ts';
import type { RunOutputs } from './outputs.ts';
import { holdsRun, pathIn } from './paths.ts';
import { setAside } from './replaced.ts';
import { matchesOf, namesIn } from './trees.ts';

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
  return namesIn(folder).filter((name) => !older.has(name));
}

/** Moves outputs out of a step's way. */
export class Cleaner {
  /** `sources` are the files that the run is made from. */
  constructor(
    private readonly outputs: RunOutputs,
    private readonly sources: readonly string[],
  ) {}

  /** Returns the paths that were moved. What the step reads stays, and so does all that is another step's. */
  clean(step: StepRequest, attempt: Written): string[] {
    const { writes = [], targets = [], checkpoints, copies = {}, folder } = attempt.outputs ?? {};
    const needed = [
      ...this.sources,
      ...(step.options.reads ?? []).map((path) => pathIn(step.options.chdir, path)),
    ];
    const mayGo = (path: string) =>
      !holdsRun(path) &&
      !needed.some((one) => one === path || one.startsWith(`${path}/`)) &&
      !this.outputs.isOthers(path, step);
    const found = foundBy(attempt.outputs).map((name) => `${folder}/${name}`);
    const paths = [...writes, ...targets, ...matchesOf(checkpoints), ...Object.keys(copies), ...found];
    // A folder sorts before what it holds, which goes with it.
    const others = [...new Set(paths)]
      .sort()
      .filter((path) => mayGo(path) && !isIgnored(step, path) && setAside(path));
    return [...others, ...streamFilesOf(attempt).filter((path) => mayGo(path) && setAside(path, true))];
  }
}

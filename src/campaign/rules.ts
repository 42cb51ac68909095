import { oncePerObject } from '../base/lists.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { RunOptions } from '../request/options/table.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import type { RunSummary } from './attempts.ts';
import { type NameTest, nameTest } from './selection.ts';

/** What a run's options say of its steps. */
export interface RunRules {
  /** Without it, a selected step runs even if it is done. */
  resume: boolean;
  only?: NameTest;
  rerun?: NameTest;
  keep?: NameTest;
  /** By `--skip`, or because all that it comes after is. */
  isSkipped: (step: StepRequest) => boolean;
  /** `--rerun` acts once for this ID: the job's, or else one of the run's own. */
  rerunIn: string;
  /** In a job of `costep submit`: whether a run was asked for after that submission. */
  isLaterRequest?: (run: RunSummary) => boolean;
}

export function resumes({ resume, requeue, rerun, keep }: RunOptions): boolean {
  return Boolean(resume || requeue || rerun || keep);
}

/** The steps run one at a time in their order, so each may read what those before it wrote. */
export function isInTurn({ ordered, options }: Request): boolean {
  return ordered && options['max-parallel'] === 1;
}

/** Takes the steps that `--skip` names out of the `after` of the request's others. */
export async function rulesOf({ options, steps }: Request, rerunIn: string): Promise<RunRules> {
  // Steps that are streamed in have yet to be named.
  const names = steps.length > 0 ? steps.map(({ name }) => name) : undefined;
  const skips = options.skip && (await nameTest('skip', options.skip, names));
  const skipped = skips && applySkip(steps, skips);
  return {
    resume: resumes(options),
    only: options.only && (await nameTest('only', options.only, names)),
    rerun: options.rerun && (await nameTest('rerun', options.rerun, names)),
    keep: options.keep && (await nameTest('keep', options.keep, names)),
    isSkipped: ({ index, name }) => Boolean(names ? skipped?.has(index) : skips?.(name)),
    rerunIn,
  };
}

/**
 * The indexes of the steps that `--skip` names, and of those that come after nothing else. Every other step
 * is changed to come after them no longer.
 */
function applySkip(steps: readonly StepRequest[], isNamed: NameTest): Set<number> {
  const skipped = new Set<number>();
  const staying = oncePerObject((indexes: number[]) => indexes.filter((index) => !skipped.has(index)));
  for (const step of inDependencyOrder(steps)) {
    const after = staying(step.after);
    if (isNamed(step.name) || (step.after.length > 0 && after.length === 0)) skipped.add(step.index);
    else if (after.length < step.after.length)
      [step.after, step.afterAny] = [after, step.afterAny && staying(step.afterAny)];
  }
  return skipped;
}

import { hash } from 'node:crypto';
import { resolve } from 'node:path';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { StepOptions } from '../request/options.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/template.ts';
import type { RecordedStep } from './entries.ts';
import type { RunRecord, StepRecord } from './read.ts';

/**
 * A step has changed when its command, its folder or one of these has. Where it ran, and how patiently,
 * does not change its result. Released fingerprints depend on this list and its order.
 */
const SIGNIFICANT = [
  'ntasks',
  'nodes',
  'ntasks-per-node',
  'cpus-per-task',
  'gpus-per-task',
  'gpus',
  'gpus-per-node',
  'gres',
  'output',
  'error',
  'export',
  'env',
  'launcher',
  'launcher-arg',
] satisfies (keyof StepOptions)[];

export function identifySteps({ steps, source }: Request, cwd: string): RecordedStep[] {
  return steps.map(stepIdentifier(source, cwd));
}

/**
 * Returns the function that identifies a run's steps, to be called for each in order. A named step is known
 * by its name and its file; any other by what it does, and how many did the same before it.
 */
export function stepIdentifier(source: string | undefined, cwd: string): (step: StepRequest) => RecordedStep {
  const repeats = new Map<string, number>();
  const here = resolve(cwd);
  return ({ name, named, knownAs, command, options, values }) => {
    const fingerprint = digest([
      command,
      options.chdir ? resolve(cwd, options.chdir) : here,
      SIGNIFICANT.map((option) => options[option]),
    ]);
    const repeat = repeats.get(fingerprint) ?? 0;
    repeats.set(fingerprint, repeat + 1);
    const byNameOrTurn = named && source ? [source, name] : [fingerprint, named ? name : repeat];
    const key = digest(knownAs === undefined ? byNameOrTurn : [fingerprint, knownAs, repeat]);
    return { name, fingerprint, key, values };
  };
}

/**
 * The indexes of the steps that need not run. For each step the latest run that had it decides, so
 * `earlier` comes newest first. A step runs again when one that it comes after does.
 */
export function finishedSteps(
  request: Request,
  steps: RecordedStep[],
  earlier: Iterable<RunRecord>,
): Set<number> {
  const wanted = new Set(steps.map(({ key }) => key));
  const latest = new Map<string, StepRecord>();
  for (const run of earlier) {
    for (const step of run.steps) if (wanted.delete(step.key)) latest.set(step.key, step);
    if (wanted.size === 0) break;
  }
  const finished = new Set<number>();
  for (const { index, after } of inDependencyOrder(request.steps)) {
    const before = latest.get(steps[index]?.key ?? '');
    const isSame = before?.fingerprint === steps[index]?.fingerprint;
    if (isSame && before?.outcome?.state === 'succeeded' && after.every((need) => finished.has(need)))
      finished.add(index);
  }
  return finished;
}

export function digest(value: unknown): string {
  return hash('sha256', JSON.stringify(value), 'base64url').slice(0, 16);
}

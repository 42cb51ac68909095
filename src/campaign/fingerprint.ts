import { hash } from 'node:crypto';
import { resolve } from 'node:path';
import type { RecordedStep } from '../record/entries.ts';
import type { StepOptions } from '../request/options.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/template.ts';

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
  const folders = new Map<string, string>();
  const folderOf = (chdir = '') => {
    if (!folders.has(chdir)) folders.set(chdir, resolve(cwd, chdir));
    return folders.get(chdir);
  };
  return ({ name, named, knownAs, command, options, values }) => {
    const fingerprint = digest([
      command,
      folderOf(options.chdir),
      SIGNIFICANT.map((option) => options[option]),
    ]);
    const repeat = repeats.get(fingerprint) ?? 0;
    repeats.set(fingerprint, repeat + 1);
    const byNameOrTurn = named && source ? [source, name] : [fingerprint, named ? name : repeat];
    const key = digest(knownAs === undefined ? byNameOrTurn : [fingerprint, knownAs, repeat]);
    return { name, fingerprint, key, values };
  };
}

export function digest(value: unknown): string {
  return hash('sha256', JSON.stringify(value), 'base64url').slice(0, 16);
}

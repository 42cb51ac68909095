import { createHash, hash } from 'node:crypto';
import { resolve } from 'node:path';
import type { RecordedStep } from '../record/entries.ts';
import { withoutValueExports } from '../request/filling/command.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { rangesOf } from './ranges.ts';

/**
 * A step has changed when its command, its folder or one of these has. Where it ran, and how patiently,
 * does not change its result. Released fingerprints depend on this list and its order, so add to `hashedByName`.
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

/** What else counts. Each is hashed only where a step has it, so that an entry changes no other step's fingerprint. */
function hashedByName(step: StepRequest): Record<string, unknown> {
  return { template: step.templateDigest?.(), callsMpirun: step.options['calls-mpirun'] || undefined };
}

export function identifySteps({ steps, source }: Request, cwd: string): RecordedStep[] {
  return steps.map(stepIdentifier(source, cwd));
}

/**
 * Returns the function that identifies a run's steps, to be called for each in order. A named step of a file is known
 * by its name; any other by what it does, and how many did the same before it. A table's row may have a name as well.
 */
export function stepIdentifier(source: string | undefined, cwd: string): (step: StepRequest) => RecordedStep {
  const repeats = new Map<string, number>();
  const paths = new Map<string, string>();
  const pathOf = (path = '') => {
    if (!paths.has(path)) paths.set(path, resolve(cwd, path));
    return paths.get(path);
  };
  const nameKeyOf = ({ name, named, knownAs, written, options, values }: StepRequest) => {
    if (knownAs === undefined || !(named || values?.name)) return undefined;
    // Two programs that run over one table have the same names for its rows, and are two stages.
    return digest(named && source ? [source, name] : [source ?? pathOf(options.table), written, name]);
  };
  return (step) => {
    const { name, named, knownAs, options, values } = step;
    const fingerprint = fingerprintOf(step, pathOf(options.chdir));
    const repeat = repeats.get(fingerprint) ?? 0;
    repeats.set(fingerprint, repeat + 1);
    const byNameOrTurn = named && source ? [source, name] : [fingerprint, named ? name : repeat];
    return {
      name,
      fingerprint,
      key: digest(knownAs === undefined ? byNameOrTurn : [fingerprint, knownAs, repeat]),
      nameKey: nameKeyOf(step),
      written: step.written === name ? undefined : step.written,
      values,
      after: rangesOf(step.after),
      afterAny: rangesOf(step.afterAny),
      resultPatterns:
        options.result && Object.fromEntries(options.result.map((one) => [one.name, one.pattern.source])),
    };
  };
}

function fingerprintOf(step: StepRequest, folder?: string): string {
  const released = [
    withoutValueExports(step.command),
    folder,
    SIGNIFICANT.map((option) => step.options[option]),
  ];
  return digest([
    ...released,
    ...Object.entries(hashedByName(step)).filter(([, value]) => value !== undefined),
  ]);
}

/** A hash of steps just as `identifySteps` gave them. */
export function listHashOf(steps: readonly RecordedStep[]): string {
  const sum = createHash('sha256');
  for (let from = 0; from < steps.length; from += 1000)
    sum.update(JSON.stringify(steps.slice(from, from + 1000)));
  return sum.digest('base64url').slice(0, 16);
}

export function digest(value: unknown): string {
  return hash('sha256', JSON.stringify(value), 'base64url').slice(0, 16);
}

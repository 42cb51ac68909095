import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import { DIGEST_LENGTH, digest, digestOfText } from '../base/digest.ts';
import { chunksOf, oncePerObject, rangesOf, remembered } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import type { Fingerprint, ListHash, NameKey, StepIdentity, StepKey } from '../record/entries.ts';
import { withoutValueExports } from '../request/filling/command.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';

/** All that makes a step what it is. Where it ran, and how patiently, does not change its result. */
interface Substance {
  /** Without the `export`s that carry its values, which `options` has. */
  command: string[];
  /** Relative paths mean other files in another folder. */
  folder: string;
  /** Of `SIGNIFICANT`. */
  options: unknown[];
  /** Each of these is hashed only where a step has it, so that a new one changes no other step's fingerprint. */
  optional: {
    /** Its filled templates are its input. */
    template?: string;
    /** Its command runs once, and not once a rank. */
    callsMpirun?: true;
    /** The services and setup steps that it uses. They have no result that it could follow. */
    support?: Fingerprint[];
  };
}

/** Released fingerprints depend on this list and its order, so add to `Substance.optional`. */
const SIGNIFICANT = [
  // Sums come out differently on other numbers of ranks, threads and GPUs.
  ...(['ntasks', 'nodes', 'ntasks-per-node', 'cpus-per-task'] as const),
  ...(['gpus-per-task', 'gpus', 'gpus-per-node', 'gres'] as const),
  // The result would be missing from the new files.
  ...(['output', 'error'] as const),
  // The program sees these.
  ...(['export', 'env', 'launcher', 'launcher-arg'] as const),
] satisfies (keyof StepOptions)[];

/** With these on the command line, one file may be run several times side by side. */
const VARYING_FLAGS = new Set(['chdir', 'env', 'table', 'output', 'writes']);

/** Gives the whole path under which the campaign first knew a file or folder. */
export type FirstName = (path: string) => string;

export function identifySteps(
  request: Pick<Request, 'steps' | 'source' | 'lone'>,
  cwd: string,
): StepIdentity[] {
  return request.steps.map(stepIdentifier(request, (path) => resolve(cwd, path)));
}

/**
 * Returns the function that identifies a run's steps, to be called for each in order. A named step of a file is known
 * by its name; any other by what it does, and how many did the same before it. A table's row may have a name as well.
 */
export function stepIdentifier(
  request: Pick<Request, 'steps' | 'source' | 'lone'>,
  firstName: FirstName,
): (step: StepRequest) => StepIdentity {
  const source = request.source && firstName(request.source);
  const [cwd, firstCwd] = [process.cwd(), firstName('.')];
  const tables = new Map<string, string>();
  const tableOf = (path = '') => remembered(tables, path, () => firstName(path));
  const repeats = new Map<Fingerprint, number>();
  const ranges = oncePerObject((indexes: number[]) => rangesOf(indexes));
  const supportOf = oncePerObject((uses: readonly number[]) =>
    uses.map((index) => fingerprintOf(substanceOf(request.steps[index] as StepRequest))).sort(),
  );
  const substanceOf = (step: StepRequest): Substance => ({
    command: withoutValueExports(step.command),
    folder: step.options.chdir === undefined ? firstCwd : resolve(firstCwd, step.options.chdir),
    options: SIGNIFICANT.map((option) => step.options[option]),
    optional: {
      template: step.templateDigest?.(),
      callsMpirun: step.options['calls-mpirun'] || undefined,
      support: step.uses && supportOf(step.uses),
    },
  });
  const fingerprintOf = ({ command, folder, options, optional }: Substance) => {
    const present = Object.entries(optional).filter(([, value]) => value !== undefined);
    const text = JSON.stringify([command, folder, options, ...present]);
    return digestOfText<Fingerprint>(cwd === firstCwd ? text : asBeforeMove(text, cwd, firstCwd));
  };
  const keyOf = ({ name, named, knownAs }: StepRequest, fingerprint: Fingerprint, repeat: number) => {
    if (knownAs !== undefined) return digest<StepKey>([fingerprint, knownAs, repeat]);
    return digest<StepKey>(named && source ? [source, name] : [fingerprint, named ? name : repeat]);
  };
  const nameKeyOf = (step: StepRequest, { command, folder }: Substance) => {
    const { name, named, knownAs, written, options, values } = step;
    if (knownAs !== undefined && (named || values?.name)) {
      // Two programs that run over one table have the same names for its rows, and are two stages.
      return digest<NameKey>(
        named && source ? [source, name] : [source ?? tableOf(options.table), written, name],
      );
    }
    // With other numbers in its command, it would find the files of its former self in its folder.
    const hasFolder = options.mkdir && options.chdir && !request.lone && !(named && source);
    return hasFolder ? digest<NameKey>([folder, name, outlineOf(command, values)]) : undefined;
  };
  return (step) => {
    const { name, options, values, after, afterAny } = step;
    const substance = substanceOf(step);
    const fingerprint = fingerprintOf(substance);
    const repeat = repeats.get(fingerprint) ?? 0;
    repeats.set(fingerprint, repeat + 1);
    return {
      name,
      fingerprint,
      key: keyOf(step, fingerprint, repeat),
      nameKey: nameKeyOf(step, substance),
      isSupport: isSupport(step) || undefined,
      untemplated:
        step.templates &&
        fingerprintOf({ ...substance, optional: { ...substance.optional, template: undefined } }),
      written: step.written === name ? undefined : step.written,
      values,
      after: after.length > 0 ? ranges(after) : undefined,
      afterAny: afterAny && ranges(afterAny),
      resultPatterns: resultPatternsOf(options),
    };
  };
}

/** Tells apart the runs of one file that have other `--set` values, or that send its steps elsewhere. */
export function variantOf({ options, flags = [] }: Request): string | undefined {
  const varying = flags.filter(({ name }) => VARYING_FLAGS.has(name)).map(({ name, text }) => [name, text]);
  const text = JSON.stringify([options.set, varying]);
  // A path that the shell made from $PWD moves with the campaign.
  return options.set || varying.length > 0 ? digestOfText(text.replaceAll(process.cwd(), '.')) : undefined;
}

export function listHashOf(steps: readonly StepIdentity[]): ListHash {
  const sum = createHash('sha256');
  for (const some of chunksOf(steps, 1000)) sum.update(JSON.stringify(some));
  return sum.digest('base64url').slice(0, DIGEST_LENGTH) as ListHash;
}

function resultPatternsOf({ result }: StepOptions): StepIdentity['resultPatterns'] {
  return result && Object.fromEntries(result.map(({ name, pattern }) => [name, pattern.source]));
}

/** A path that the user's shell made from $PWD has moved with the campaign. */
function asBeforeMove(json: string, cwd: string, firstCwd: string): string {
  const [now = '', then = ''] = [cwd, firstCwd].map((path) => JSON.stringify(path).slice(1, -1));
  // Either may begin with the other, and the longer is the one that is meant.
  const either = [now, then].sort((a, b) => b.length - a.length).map((path) => path.replace(/\W/g, '\\$&'));
  return json.replace(new RegExp(`(${either.join('|')})(?![\\w.-])`, 'g'), () => then);
}

/** A command without its values and its numbers. */
function outlineOf(command: string[], values: Record<string, string> = {}): string {
  const longestFirst = Object.values(values).sort((a, b) => b.length - a.length);
  const text = longestFirst.reduce((rest, value) => rest.replaceAll(value, ''), command.join(' '));
  return text.replace(/\d[\d.]*(e[-+]?\d+)?|\./g, '');
}

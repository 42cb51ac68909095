import type { Stats } from 'node:fs';
import { errorCode, orUndefined, Refusal, reasonOf } from '../base/errors.ts';
import { programFinder } from '../base/files.ts';
import type { Environment } from '../base/tool.ts';
import { shown } from '../base/words.ts';
import type { FileStamp, Inputs } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import { isIgnored, namedPathsOf } from './mentions.ts';
import { pathIn } from './paths.ts';
import { Stamps } from './stamps.ts';
import { stateOfFile } from './trees.ts';
import type { Variables } from './variables.ts';

/** A step's inputs as it starts. */
export interface Noted {
  inputs: Inputs;
  /** The paths that it names, but for its programs, with their states then. */
  named: Map<string, string | undefined>;
}

/** These belong to the system even where root runs costep, and may differ from node to node. */
const OF_THE_SYSTEM = /^\/(usr|s?bin|lib\w*|etc|proc|sys|run|dev)\//;

/** Each file of an attempt that ran in `chdir`, under the `name` that its record gives it. */
export function* stampsIn(inputs: Inputs = {}, chdir?: string) {
  for (const kind of ['reads', 'programs', 'files'] as const)
    for (const name in inputs[kind])
      yield { kind, name, path: kind === 'reads' ? pathIn(chdir, name) : name, stamp: inputs[kind][name] };
}

/** Finds what steps read, and tells what has changed of it. */
export class StepInputs {
  readonly stamps = new Stamps();
  private readonly findProgram = programFinder();
  private readonly uid = process.getuid?.();

  constructor(
    private readonly env: Environment,
    private readonly variables: Variables,
    private readonly steps: readonly StepRequest[],
  ) {}

  /** The step's inputs now. Of the files that it names, only those count for which `mayBeInput` holds. */
  note(step: StepRequest, mayBeInput: (path: string, isProgram: boolean) => boolean): Noted {
    const { programs, onPath, others, appended } = namedPathsOf(step, this.env);
    for (const support of this.supportOf(step)) {
      const more = namedPathsOf(support, this.env);
      const stated = support.options.reads?.map((path) => pathIn(support.options.chdir, path)) ?? [];
      programs.push(...more.programs, ...stated);
      onPath.push(...more.onPath);
      others.push(...more.others.filter((path) => !stated.includes(path)));
    }
    const inputs: Inputs = this.variablesOf(step);
    const named: Noted['named'] = new Map();
    for (const path of appended)
      named.set(path, this.stamps.has(path) ? stateOfFile(this.stamps.stat(path)) : undefined);
    const add = (path: string, kind: 'programs' | 'files') => {
      const stats = OF_THE_SYSTEM.test(path) ? undefined : this.stamps.stat(path);
      if (kind === 'files') named.set(path, stateOfFile(stats));
      const isUsers = stats?.isFile() && (stats.uid === this.uid || !path.startsWith('/'));
      if (!stats || !isUsers || !mayBeInput(path, kind === 'programs') || isIgnored(step, path)) return;
      const stamp = this.quick(path, stats);
      if (stamp) inputs[kind] = Object.assign(inputs[kind] ?? {}, { [path]: stamp });
    };
    // A command that names its program elsewhere too may be what builds it.
    for (const path of others) if (!named.has(path)) add(path, 'files');
    for (const path of [...programs, ...onPath.flatMap((name) => this.programOf(step, name) ?? [])])
      if (!named.has(path)) add(path, 'programs');
    if (step.options.reads) inputs.reads = this.stampsOfReads(step.options.reads, step.options.chdir);
    return { inputs, named };
  }

  /** As `note`, with each file read at once. */
  noteWithHashes(step: StepRequest, mayBeInput: (path: string) => boolean): Inputs {
    this.checkReads(step);
    const { inputs } = this.note(step, mayBeInput);
    for (const stamps of [inputs.programs, inputs.files])
      for (const path in stamps) {
        const stats = this.stamps.stat(path);
        if (stats) stamps[path] = this.stamps.full(path, stats, true);
      }
    return inputs;
  }

  variablesOf(step: StepRequest): Pick<Inputs, 'readsEnv' | 'variables'> {
    const own = this.variables.of(step);
    for (const support of this.supportOf(step)) {
      const { readsEnv, variables } = this.variables.of(support);
      if (readsEnv || variables) own.variables = { ...readsEnv, ...variables, ...own.variables };
    }
    return own;
  }

  /** Where PATH leads for a step. */
  programOf({ options }: StepRequest, name: string): string | undefined {
    const path = options.env?.findLast(([variable]) => variable === 'PATH')?.[1] ?? this.env.PATH;
    const found = name ? this.findProgram(name, path, options.chdir) : undefined;
    return found && pathIn(undefined, found);
  }

  /** A file that cannot be read is left out, and so counts as changed next time. */
  stampsOfReads(reads: string[], chdir?: string): Inputs['reads'] {
    const stamps: Inputs['reads'] = {};
    for (const given of reads) {
      const [path, stats] = [pathIn(chdir, given), this.stamps.stat(pathIn(chdir, given))];
      const stamp = stats ? stats.isFile() && this.quick(path, stats) : null;
      if (stamp || stamp === null) stamps[given] = stamp;
    }
    return stamps;
  }

  /** Reads the step's `--reads` files whole, and refuses what is no file. Returns those that are missing. */
  checkReads({ name, options: { reads = [], chdir } }: StepRequest, before: Inputs = {}): string[] {
    return reads.filter((given) => {
      const [path, stats] = [pathIn(chdir, given), this.stamps.stat(pathIn(chdir, given))];
      const refusal = (reason: string) =>
        new Refusal(`${name}: --reads ${shown(given)}: ${reason}. Name a file that you can read.`);
      if (stats && !stats.isFile())
        throw refusal(stats.isDirectory() ? 'it is a folder' : 'it is a pipe or a device');
      try {
        if (stats) this.stamps.full(path, stats, false, before.reads?.[given]);
      } catch (error) {
        throw errorCode(error) ? refusal(reasonOf(error)) : error;
      }
      return !stats;
    });
  }

  /**
   * The paths, and the variables with their `$`, that differ from `before`. What the step states, and did not then,
   * has changed. A file that it only names has not if it is gone, or if steps write it.
   */
  changed(step: StepRequest, before: Inputs = {}, isWritten?: (path: string) => boolean): string[] {
    const { reads = [], chdir, 'reads-env': statesVariables } = step.options;
    const changed = reads.filter((given) => this.hasChanged(pathIn(chdir, given), before.reads?.[given]));
    changed.push(...this.changedFiles(before, isWritten).filter((path) => !isIgnored(step, path)));
    if (!statesVariables && !before.variables) return changed;
    const { readsEnv = {}, variables = {} } = this.variablesOf(step);
    for (const [name, hash] of Object.entries({ ...variables, ...readsEnv })) {
      const known = before.readsEnv?.[name] ?? before.variables?.[name];
      const counts = name in readsEnv || before.variables?.[name] !== undefined;
      if (counts && hash !== known) changed.push(`$${name}`);
    }
    return changed;
  }

  /** The inputs with new stamps for the large files that were only touched, or nothing if there are none. */
  restamped({ options: { chdir } }: StepRequest, before: Inputs = {}): Inputs | undefined {
    let inputs: Inputs | undefined;
    for (const { kind, name, path, stamp } of stampsIn(before, chdir)) {
      const newer = this.stamps.newer(path, stamp);
      if (newer) inputs = { ...(inputs ?? before), [kind]: { ...(inputs ?? before)[kind], [name]: newer } };
    }
    return inputs;
  }

  /** Of the files that an attempt's command named. */
  changedFiles({ programs, files }: Inputs, isWritten?: (path: string) => boolean): string[] {
    const changed: string[] = [];
    for (const stamps of [programs, files])
      for (const path in stamps) {
        const stats = this.stamps.stat(path);
        if (!stats?.isFile() || (stamps === files && isWritten?.(path))) continue;
        if (!this.stamps.isSame(path, stats, stamps[path] as FileStamp)) changed.push(path);
      }
    return changed;
  }

  /** Of a stated file. `null` was not there, and of `undefined` nothing is known. */
  hasChanged(path: string, before?: FileStamp | null): boolean {
    const stats = this.stamps.stat(path);
    if (!stats || !before) return Boolean(stats) || before !== null;
    return !stats.isFile() || !this.stamps.isSame(path, stats, before);
  }

  /** A service or a setup step has no result, so its inputs count as those of the steps that use it. */
  private supportOf({ uses = [] }: StepRequest): StepRequest[] {
    return uses.map((index) => this.steps[index] as StepRequest);
  }

  private quick(path: string, stats: Stats): FileStamp | undefined {
    return orUndefined(() => this.stamps.quick(path, stats));
  }
}

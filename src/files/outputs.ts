import { pathPart } from '../base/hash.ts';
import { addTo, unique } from '../base/lists.ts';
import { type Facts, OutputPattern } from '../base/output-pattern.ts';
import { isSupport } from '../base/support.ts';
import type { Outputs } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import { copiedFiles } from '../request/templates/copy.ts';
import { isDevice, isIgnored, truncatedBy } from './mentions.ts';
import type { StepOrder } from './order.ts';
import { holdsRun, pathIn } from './paths.ts';

/** So many steps in one folder are not taken to run one after another. */
const MOST_STAGES = 64;
const NONE: string[] = [];
const NO_STEPS: StepRequest[] = [];

/** The kinds of output that are lists of an attempt's own paths. */
export const OWN_KINDS = ['streams', 'writes', 'targets', 'checkpoints'] as const;
export type OwnKind = (typeof OWN_KINDS)[number];

/** The steps of a run by their paths. */
interface Writers {
  byPath: Map<string, StepRequest[]>;
  byFolder: Map<string, StepRequest[]>;
  /** For each folder, the one step whose files it holds, or null for several. */
  tenants: Map<string, StepRequest | null>;
}

/** What each step of a run writes, as far as its options and its command say. Nothing here looks at the disk. */
export class RunOutputs {
  private index?: Writers;
  private readonly logs = new Set<string>();

  /** With `isStreamed`, further steps come through `add`. */
  constructor(
    private readonly steps: readonly StepRequest[],
    readonly order: StepOrder,
    private readonly jobFacts: Facts,
    private readonly isStreamed: boolean,
  ) {}

  /** The steps that state each path. */
  get writers(): ReadonlyMap<string, StepRequest[]> {
    return this.built.byPath;
  }

  /** Returns the paths that the step states. */
  add(step: StepRequest): string[] {
    const { byPath, byFolder, tenants } = this.built;
    const paths = pathsIn(this.statedBy(step));
    for (const path of paths) addTo(byPath, path, step);
    const folder = step.options.chdir && pathIn(step.options.chdir, '.');
    if (folder) addTo(byFolder, folder, step);
    for (const path of folder ? [...paths, `${folder}/.`] : paths) settle(tenants, step, path);
    return paths;
  }

  /** Undoes the last `add`, which returned these paths. */
  remove(paths: string[]): void {
    for (const path of paths) this.built.byPath.get(path)?.pop();
  }

  release(): void {
    this.index = undefined;
  }

  of(step: StepRequest): Outputs {
    const stated = this.statedBy(step);
    const outputs: Outputs = {};
    for (const kind of OWN_KINDS)
      for (const path of stated[kind] ?? NONE) {
        const ownKind = (this.writers.get(path)?.length ?? 0) > 1 ? 'common' : kind;
        const listed = kind === 'streams' && this.isLog(path, step) ? 'logs' : ownKind;
        outputs[listed] = [...(outputs[listed] ?? NONE), path];
      }
    if (stated.copies) outputs.copies = stated.copies;
    const folder = this.ownFolderOf(step);
    if (folder) outputs.folder = folder;
    return outputs;
  }

  /** With no regard to the other steps. */
  statedBy(step: StepRequest): Outputs {
    const { writes, checkpoint, chdir } = step.options;
    const counted = (paths: string[]) => {
      const own = paths.filter((path) => !holdsRun(path) && !isDevice(path) && !isIgnored(step, path));
      return own.length > 0 ? unique(own) : undefined;
    };
    const copied =
      step.templates && [...copiedFiles(step)].map(([path, tag]) => [pathIn(undefined, path), tag]);
    const copies = copied && Object.fromEntries(copied.filter(([path = '']) => !isIgnored(step, path)));
    // Every job runs it, so what it writes is no result.
    if (isSupport(step)) return { copies };
    const streams = this.streamsOf(step);
    const results = writes?.map((path) => pathIn(chdir, path)) ?? NONE;
    return {
      streams: streams.length > 0 ? streams : undefined,
      writes: writes && counted(results.filter((path) => !streams.includes(path))),
      targets: counted(
        truncatedBy(step).filter((path) => !streams.includes(path) && !results.includes(path)),
      ),
      checkpoints: checkpoint && counted(checkpointsOf(step)),
      copies,
    };
  }

  /** The patterns of `-o` and `-e`, for the step under this name. One with `%s` is another file in each attempt. */
  streamsOf({ options: { output, error, chdir }, name: own }: StepRequest, name = own): string[] {
    if (output === undefined && error === undefined) return NONE;
    const facts = { ...this.jobFacts, x: pathPart(name) };
    const patterns = [output, error].filter(OutputPattern.namesFile).flatMap((text) => {
      const pattern = OutputPattern.written(text).fill(facts);
      return pattern.has('s') ? NONE : pathIn(chdir && OutputPattern.literal(chdir).text, pattern.text);
    });
    return (patterns[0] === patterns[1] ? patterns.slice(0, 1) : patterns).filter((path) => !isDevice(path));
  }

  /** Whether several steps have this `-o` or `-e` file. */
  isSharedLog(path: string): boolean {
    const writers = this.writers.get(path) ?? NO_STEPS;
    if (writers.length < 2) return false;
    if (!this.logs.has(path) && writers.filter((step) => this.streamsOf(step).includes(path)).length > 1)
      this.logs.add(path);
    return this.logs.has(path);
  }

  /** Whether the path is another step's output or folder, or holds one. */
  isOthers(path: string, step: StepRequest): boolean {
    const tenant = this.built.tenants.get(path);
    const isOther = (one: StepRequest | null) => one?.index !== step.index;
    return Boolean(this.writers.get(path)?.some(isOther)) || (tenant !== undefined && isOther(tenant));
  }

  private isLog(path: string, step: StepRequest): boolean {
    if (step.options['open-mode'] === 'append' || this.isSharedLog(path)) return true;
    // The lines that will have the same file have yet to arrive.
    return this.isStreamed && !step.values && this.streamsOf(step, `${step.name} `).includes(path);
  }

  /** Its `--mkdir` folder, unless another step may be running there at the same time. */
  private ownFolderOf(step: StepRequest): string | undefined {
    const { mkdir, chdir } = step.options;
    const folder = mkdir && chdir && pathIn(chdir, '.');
    if (!folder || holdsRun(folder) || isSupport(step) || (this.isStreamed && !step.values)) return undefined;
    const steps = this.built.byFolder.get(folder) ?? NO_STEPS;
    const isApart = (other: StepRequest) => other.index === step.index || this.order.areOrdered(step, other);
    return steps.length <= MOST_STAGES && steps.every(isApart) ? folder : undefined;
  }

  private get built(): Writers {
    if (this.index) return this.index;
    this.index = { byPath: new Map(), byFolder: new Map(), tenants: new Map() };
    for (const step of this.steps) this.add(step);
    return this.index;
  }
}

/** Goes up from the path for as long as that is news to a folder. */
function settle(tenants: Writers['tenants'], step: StepRequest, path: string): void {
  for (let end = path.lastIndexOf('/'); end > 0; end = path.lastIndexOf('/', end - 1)) {
    const folder = path.slice(0, end);
    const tenant = tenants.get(folder);
    if (tenant === null || tenant === step) return;
    tenants.set(folder, tenant ? null : step);
  }
}

/** The globs of `--checkpoint`. */
export function checkpointsOf({ options: { checkpoint = NONE, chdir } }: StepRequest): string[] {
  return checkpoint.map((glob) => pathIn(chdir?.replace(/[*?[\]{}()\\]/g, '\\$&'), glob));
}

/** The paths that are an attempt's alone, and that another would replace by writing them. */
export function pathsIn(outputs: Outputs = {}): string[] {
  const paths = outputs.copies ? Object.keys(outputs.copies) : [];
  for (const kind of OWN_KINDS) for (const path of outputs[kind] ?? NONE) paths.push(path);
  return paths.length > 1 ? unique(paths) : paths;
}

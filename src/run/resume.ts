import type { Job } from '../allocation/allocation.ts';
import { sum } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { KeptOutput } from '../campaign/appending.ts';
import { arrayTaskIn, namesIndex, type ResumeScope } from '../campaign/arrays.ts';
import { EarlierSteps, earlierRuns } from '../campaign/earlier.ts';
import { stepIdentifier } from '../campaign/fingerprint.ts';
import { currentFiles, type Decision, decide, type Rules } from '../campaign/history.ts';
import { InputFiles, variableHasher } from '../campaign/inputs.ts';
import { nameTest } from '../campaign/selection.ts';
import { shellTrapper } from '../launchers/shell-traps.ts';
import type { Inputs, RecordedStep } from '../record/entries.ts';
import { resumeNotes } from '../report/resuming.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/template.ts';
import { readBatchJob } from '../slurm/batch.ts';
import type { Attachment } from './execute.ts';

/** What the earlier runs, `--only` and `--rerun` make of a request's steps. */
export class History {
  /** By index. */
  readonly decisions: Decision[] = [];
  readonly recorded: RecordedStep[] = [];
  /** The indexes of the steps that will not run, whether they succeeded earlier or are left out. */
  readonly done = new Set<number>();
  private readonly output = new KeptOutput();
  private identify: (step: StepRequest) => RecordedStep;
  private readonly trapping: ReturnType<typeof shellTrapper>;

  private constructor(
    request: Request,
    private readonly env: Environment,
    private readonly rules: Rules,
    readonly scope: ResumeScope | undefined,
  ) {
    this.identify = stepIdentifier(request.source, process.cwd());
    this.trapping = shellTrapper(request.options['stop-on']);
  }

  static async read(request: Request, env: Environment, job?: Job): Promise<History> {
    const scope = await scopeOf(request, env, job);
    const history = new History(request, env, await rulesOf(request, env, job, scope), scope);
    const identities = request.steps.map(history.identify);
    history.decisions.length = history.recorded.length = identities.length;
    for (const step of inDependencyOrder(request.steps)) {
      const identity = identities[step.index] as RecordedStep;
      history.decide(step, identity, step.options.reads && (await history.filesOf(step, identity)));
    }
    return history;
  }

  /** How many steps succeeded earlier, and how many others are no part of this run. */
  get passedOver(): { kept: number; leftOut: number } {
    const kept = sum(this.recorded, (step) => (step.kept ? 1 : 0));
    return { kept, leftOut: this.done.size - kept };
  }

  get isResuming(): boolean {
    return this.rules.earlier !== undefined;
  }

  get notes(): string[] {
    return resumeNotes(this.decisions, this.rules.resume, arrayTaskIn(this.env)?.index);
  }

  /** For a step that joins the run later. Call it for each in the order of their indexes. */
  async add<T extends StepRequest>(step: T): Promise<{ step: T; recorded: RecordedStep; runs: boolean }> {
    const identity = this.identify(step);
    const decision = this.decide(step, identity, step.options.reads && (await this.filesOf(step, identity)));
    // A long stream must not hold on to each line's command and options.
    decision.step = { name: step.name };
    await this.awaitOrphans([decision], 0);
    return { step: this.adapted(step), recorded: decision.recorded, runs: decision.fate === 'runs' };
  }

  /** Frees what was kept of each step once the run is over, since judging a long one needs the memory. */
  release(): void {
    this.decisions.length = this.recorded.length = 0;
    this.identify = stepIdentifier(undefined, '.');
  }

  /** The step as this run must take it. */
  adapted<T extends StepRequest>(step: T): T {
    return this.done.has(step.index) ? this.unblocked(step) : this.trapping(this.output.protecting(step));
  }

  /** A step that is left out waits for nothing, so that no end sets it free. */
  unblocked<T extends StepRequest>(step: T): T {
    return this.recorded[step.index]?.leftOut ? { ...step, after: [] } : step;
  }

  /** Records what a step's files hold as it starts, since the steps before it may have written them. */
  readonly recordReads: Attachment = ({ subscribe, journal }) => {
    subscribe((event) => {
      if (event.type !== 'launched' || !event.assignment.step.options.reads) return;
      const { step } = event.assignment;
      journal.add({ type: 'read', step: step.index, files: this.rules.files.atLaunch(step) });
    });
    return undefined;
  };

  /** Returns once nothing is left of a killed run's attempts at the steps that will run. */
  async awaitOrphans(decisions: readonly Decision[], graceSeconds: number): Promise<void> {
    const cut = decisions.filter(
      ({ fate, earlier }) =>
        fate === 'runs' && earlier && !earlier.step.outcome && earlier.run.finishedAt === undefined,
    );
    if (cut.length === 0) return;
    const runs = new Set(cut.flatMap(({ earlier }) => earlier?.run ?? []));
    const keys = new Set(cut.map(({ recorded }) => recorded.key));
    await (await import('../campaign/orphans.ts')).awaitOrphans(runs, keys, graceSeconds, this.env);
  }

  private needsOf({ after }: StepRequest): Decision[] {
    return after.map((index) => this.decisions[index] as Decision);
  }

  private filesOf(step: StepRequest, identity: RecordedStep): Promise<Inputs['files']> {
    return currentFiles(step, identity, this.needsOf(step), this.rules);
  }

  private decide(step: StepRequest, identity: RecordedStep, files: Inputs['files']): Decision {
    const decision = decide(step, identity, files, this.needsOf(step), this.rules);
    const { fate, earlier, recorded } = decision;
    this.decisions[step.index] = decision;
    this.recorded[step.index] = recorded;
    if (fate !== 'runs') this.done.add(step.index);
    if (fate === 'runs' ? recorded.continues : earlier) this.output.keep(step);
    return decision;
  }
}

async function rulesOf(
  { options, steps, ordered }: Request,
  env: Environment,
  job?: Job,
  scope?: ResumeScope,
): Promise<Rules> {
  const resume = Boolean(options.resume || options.requeue || options.rerun);
  const task = arrayTaskIn(env);
  // Steps that are streamed in have yet to be named.
  const names = steps.length > 0 ? steps.map(({ name }) => name) : undefined;
  const runs = earlierRuns(options['run-dir'], { index: task?.index, scope });
  return {
    resume,
    inTurn: ordered && options['max-parallel'] === 1,
    only: options.only && (await nameTest('only', options.only, names)),
    rerun: options.rerun && (await nameTest('rerun', options.rerun, names)),
    job: task?.id || job?.id,
    earlier: resume || options.only ? new EarlierSteps(runs) : undefined,
    files: new InputFiles(),
    variablesOf: variableHasher(env),
  };
}

/** An array that runs one task at a time is often a chain of jobs over one campaign. */
async function scopeOf(
  { options, steps }: Request,
  env: Environment,
  job?: Job,
): Promise<ResumeScope | undefined> {
  if (options['resume-scope'] || !arrayTaskIn(env)) return options['resume-scope'];
  if (!job || steps.some(namesIndex)) return 'task';
  const batch = await readBatchJob(job.id);
  return 'state' in batch && batch.tasksAtOnce === 1 ? 'shared' : 'task';
}

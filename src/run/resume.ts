import type { Job } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { sum } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { KeptOutput } from '../campaign/appending.ts';
import { type Decision, decide, type RunRules } from '../campaign/decide.ts';
import { listHashOf, stepIdentifier } from '../campaign/fingerprint.ts';
import { InputFiles, variableHasher } from '../campaign/inputs.ts';
import type { Unended } from '../campaign/orphans.ts';
import type { RunSummary } from '../campaign/records.ts';
import type { Present } from '../campaign/state.ts';
import type { Inputs, RecordedStep } from '../record/entries.ts';
import { alsoRunningNote, resumeNotes } from '../report/resuming.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import {
  type EarlierRuns,
  type JournalsOfOthers,
  readEarlierRuns,
  rulesOf,
  successesFrom,
} from './earlier-runs.ts';

const NO_NAMES: string[] = [];

/** What the earlier runs, `--only`, `--skip` and `--rerun` make of a request's steps. */
export class Resume {
  /** By index. */
  readonly decisions: Decision[] = [];
  readonly recorded: RecordedStep[] = [];
  /** The indexes of the steps that will not run, whether they succeeded earlier or are left out. */
  readonly done = new Set<number>();
  readonly files = new InputFiles();
  /** The hash of its steps. */
  list = '';
  private readonly output = new KeptOutput();
  private readonly variablesOf: (step: StepRequest) => Inputs['variables'];
  private identify: (step: StepRequest) => RecordedStep;

  private constructor(
    private readonly request: Request,
    private readonly env: Environment,
    private readonly rules: RunRules,
    readonly earlier: EarlierRuns,
  ) {
    this.identify = stepIdentifier(request.source, process.cwd());
    this.variablesOf = variableHasher(env);
  }

  /** Takes the steps that `--skip` names out of the `after` of the request's others. */
  static async read(
    request: Request,
    env: Environment,
    job?: Job,
    moreJournals?: JournalsOfOthers,
  ): Promise<Resume> {
    const rules = await rulesOf(request, env, job);
    const earlier = await readEarlierRuns(request, rules, env, job, moreJournals);
    rules.earlier = earlier.recorded;
    const resume = new Resume(request, env, rules, earlier);
    await resume.decideAll();
    return resume;
  }

  /** How many steps succeeded earlier, and how many others are no part of this run. */
  get passedOver(): { kept: number; leftOut: number } {
    const kept = sum(this.recorded, (step) => (step.kept ? 1 : 0));
    return { kept, leftOut: this.done.size - kept };
  }

  get skipsDone(): boolean {
    return this.rules.resume;
  }

  get notes(): string[] {
    const { task, records, isScopeGiven } = this.earlier;
    const otherIndexOf = ({ success }: Decision) => {
      const index = success?.run && !isScopeGiven ? records?.run(success.run)?.array?.index : undefined;
      return index === task?.index ? undefined : index;
    };
    return resumeNotes(this.decisions, this.rules.resume, otherIndexOf);
  }

  /** For a step that joins the run later. Call it for each in the order of their indexes. */
  async add<T extends StepRequest>(step: T): Promise<{ step: T; recorded: RecordedStep; runs: boolean }> {
    this.files.lookAgain();
    const identity = this.identify(step);
    const decision = this.decide(step, identity, step.options.reads && (await this.filesOf(step, identity)));
    await this.awaitOrphans([decision], 0);
    return { step: this.adapted(step), recorded: decision.recorded, runs: decision.action === 'run' };
  }

  /** Frees what was kept of each step once the run is over, since judging a long one needs the memory. */
  release(): void {
    this.decisions.length = this.recorded.length = 0;
    this.identify = stepIdentifier(undefined, '.');
    this.forgetEarlierSteps();
  }

  /** Other runs go on beside this one, and have written to the files that several steps share. */
  keepSharedOutput(): void {
    this.output.keepShared(this.request.steps);
  }

  /** The step as this run must take it. One that is left out waits for nothing, so that no end sets it free. */
  adapted<T extends StepRequest>(step: T): T {
    const recorded = this.recorded[step.index] as RecordedStep;
    if (this.done.has(step.index)) return recorded.leftOut ? { ...step, after: [] } : step;
    const mustAppend = this.output.mustAppend(step);
    const writesFile = step.options.output !== undefined;
    if (writesFile && (mustAppend || (step.options['open-mode'] ?? this.earlier.jobsOpenMode) === 'append'))
      recorded.appends = true;
    return mustAppend ? { ...step, options: { ...step.options, 'open-mode': 'append' } } : step;
  }

  /** Returns once nothing is left of a killed run's attempts at the steps that will run. */
  async awaitOrphans(
    decisions: readonly Decision[],
    graceSeconds: number,
    sharesWith?: (run: RunSummary) => boolean,
  ): Promise<void> {
    const unended = decisions.flatMap(({ action, last }): Unended[] => {
      const run = action === 'run' && last && !last.outcome ? this.earlier.records?.run(last.run) : undefined;
      return run && last && run.finishedAt === undefined && !sharesWith?.(run)
        ? [{ run, attempt: last }]
        : [];
    });
    if (unended.length === 0) return;
    const live = await (await import('../campaign/orphans.ts')).awaitOrphans(unended, graceSeconds, this.env);
    if (live.length > 0) say(alsoRunningNote(live));
  }

  private async decideAll(): Promise<void> {
    const { steps, stream, source } = this.request;
    const identities = steps.map(this.identify);
    this.list = listHashOf(identities);
    this.decisions.length = this.recorded.length = identities.length;
    for (const step of inDependencyOrder(steps)) {
      const identity = identities[step.index] as RecordedStep;
      this.decide(step, identity, step.options.reads && (await this.filesOf(step, identity)));
    }
    // A line of a stream may take the name, and so the file, of a finished one that has yet to arrive.
    if (stream) for (const last of successesFrom(source, this.earlier)) this.output.keep(undefined, last);
    else this.forgetEarlierSteps();
  }

  private forgetEarlierSteps(): void {
    this.earlier.records?.forgetSteps();
    this.rules.earlier = this.earlier.recorded = undefined;
  }

  private needsOf({ after }: StepRequest): Decision[] {
    return after.map((index) => this.decisions[index] as Decision);
  }

  /** What the step's `--reads` files hold now. Nothing where a step before it will run, and may write them. */
  private async filesOf(step: StepRequest, identity: RecordedStep): Promise<Inputs['files']> {
    const isReady = this.needsOf(step).every(({ action }) => action === 'done');
    return isReady
      ? this.files.read(step, this.rules.earlier?.attempts.of(identity)?.last?.files)
      : undefined;
  }

  private decide(step: StepRequest, identity: RecordedStep, files: Inputs['files']): Decision {
    const present: Present = {
      files,
      variables: this.variablesOf(step),
      readsEnv: step.options['reads-env'] ?? NO_NAMES,
      missingOutput: step.options.writes && (() => this.files.missingOutput(step)),
    };
    const decision = decide(step, identity, present, this.needsOf(step), this.rules);
    const { action, last, recorded } = decision;
    const { lostRun } = this.earlier;
    // The lost run may have started any step anew, so an older success proves nothing.
    if (lostRun && (last?.launchedAt ?? 0) <= lostRun.at)
      throw new Refusal(
        `${lostRun.message}, so there is no telling which steps are done.\nMove it away to resume from the other records.`,
      );
    this.decisions[step.index] = decision;
    this.recorded[step.index] = recorded;
    if (action !== 'run') this.done.add(step.index);
    if (last && (action !== 'run' || recorded.continues)) this.output.keep(step, last);
    if (action === 'done') decision.last = undefined;
    return decision;
  }
}

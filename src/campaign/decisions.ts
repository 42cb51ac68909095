import { Refusal } from '../base/errors.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { oncePerList, sum } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import { refuseClashes, refuseResultOverSource, sourcesOf } from '../files/clashes.ts';
import type { StepInputs } from '../files/inputs.ts';
import { pathsIn, type RunOutputs } from '../files/outputs.ts';
import { pathIn } from '../files/paths.ts';
import { missingOutput } from '../launchers/step-paths.ts';
import type { ListHash, StepIdentity, StepKey } from '../record/entries.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { Amender } from './amending.ts';
import { AttemptIndex, placeOf } from './attempts.ts';
import { checkCopies, checkReads } from './checks.ts';
import { type Decision, decide, type Needs, needsOf } from './decide.ts';
import { type FirstName, listHashOf, stepIdentifier } from './fingerprint.ts';
import { hasLaterVersion, type Viewpoint, variantOf } from './rivals.ts';
import type { RunRules } from './rules.ts';
import { type Present, type Recorded, writtenSince } from './state.ts';

/** What a run goes by as it decides. */
export interface Grounds {
  rules: RunRules;
  inputs: StepInputs;
  outputs: RunOutputs;
  firstName: FirstName;
  /** Absent when no earlier run matters. */
  recorded?: Recorded;
  /** The newest run whose record cannot be read. */
  lostRun?: { at: number; message: string };
}

const NO_NEEDS = needsOf([], () => false);

/** What the earlier runs, the files and the run's options make of a request's steps. It writes nothing. */
export class Decisions {
  /** By index. */
  readonly all: Decision[] = [];
  /** The indexes of the steps that will not run, whether they succeeded earlier or are left out. */
  readonly done = new Set<number>();
  readonly list: ListHash;
  readonly view: Viewpoint;
  readonly amender: Amender;
  /** The files that the steps are made from. */
  readonly sources: ReadonlyMap<string, string>;
  private identify: (step: StepRequest) => StepIdentity;
  private identities: StepIdentity[];
  private keys?: Set<StepKey>;
  private exists = existenceCheck();
  /** Of steps that run in turn: the outputs of those so far that will run. */
  private readonly toBeWritten = new Set<string>();

  constructor(
    request: Request,
    readonly grounds: Grounds,
  ) {
    const { steps } = request;
    const {
      rules,
      inputs,
      outputs,
      firstName,
      recorded = { attempts: new AttemptIndex(), runOf() {} },
    } = grounds;
    const [cwd, firstCwd] = [process.cwd(), firstName('.')];
    this.view = {
      ...{ cwd, recorded: recorded as Recorded, resumes: rules.resume },
      firstCwd: firstCwd === cwd ? undefined : firstCwd,
      variant: variantOf(request),
      hasStep: (key) => this.hasStep(key),
    };
    this.amender = new Amender(inputs, outputs, this.view);
    this.sources = sourcesOf(request);
    this.identify = stepIdentifier(request, firstName);
    this.identities = steps.map(this.identify);
    this.list = listHashOf(this.identities);
    this.all.length = steps.length;
    inputs.atOneMoment(() => {
      this.noteFilesBeingWritten();
      for (const step of inDependencyOrder(steps))
        this.decide(step, this.identities[step.index] as StepIdentity);
    });
    refuseResultOverSource(request, this.sources);
    if (this.left > 0) refuseClashes(outputs.writers.keys(), outputs, this.sources);
    for (const decision of this.all) checkCopies(decision, outputs, this.view, this.exists);
  }

  /** How many steps will run. Services and setup steps do not count. */
  get left(): number {
    return sum(this.all, ({ action, step }) => Number(action === 'run' && !isSupport(step)));
  }

  /** How many steps succeeded earlier, and how many others are no part of this run. */
  get passedOver(): { kept: number; leftOut: number } {
    const kept = sum(this.all, ({ action }) => Number(action === 'done'));
    return { kept, leftOut: this.done.size - kept };
  }

  get skipsDone(): boolean {
    return this.grounds.rules.resume;
  }

  /** For a step that joins the run later. Call it for each in the order of their indexes. */
  add(step: StepRequest): Decision {
    const { inputs, outputs } = this.grounds;
    const paths = outputs.add(step);
    this.exists = existenceCheck();
    try {
      refuseClashes(paths, outputs, this.sources);
      const identity = this.identify(step);
      const decision = inputs.atOneMoment(() => this.decide(step, identity));
      checkCopies(decision, outputs, this.view, this.exists);
      this.identities.push(identity);
      this.keys?.add(identity.key);
      return decision;
    } catch (error) {
      outputs.remove(step, paths);
      throw error;
    }
  }

  /** Frees what was kept of each step once the run is over, since judging a long one needs the memory. */
  release(): void {
    const { steps, places } = this.view.recorded.attempts;
    this.all.length = this.identities.length = 0;
    this.identify = () => this.identities[0] as StepIdentity;
    for (const entries of [steps, places, this.keys]) entries?.clear();
    this.grounds.outputs.release();
  }

  private decide(step: StepRequest, identity: StepIdentity): Decision {
    const { rules, recorded, lostRun, outputs } = this.grounds;
    const needs = step.after.length > 0 ? this.needsAfter(step.after)(step) : NO_NEEDS;
    if (recorded && rules.keep?.(step.name)) this.amender.keep(step, identity);
    const decision = decide(
      step,
      identity,
      needs,
      rules,
      recorded,
      recorded && this.presentOf(step, identity, needs, recorded),
    );
    // The lost run may have started any step anew, so an older success proves nothing.
    if (lostRun && (decision.last?.launchedAt ?? 0) <= lostRun.at)
      throw new Refusal(
        `${lostRun.message}, so there is no telling which steps are done.\nMove it away to resume from the other records.`,
      );
    const { isLaterRequest } = rules;
    if (
      decision.action === 'run' &&
      isLaterRequest &&
      hasLaterVersion(decision, outputs.of(step), this.view, isLaterRequest)
    )
      decision.action = 'superseded';
    this.all[step.index] = decision;
    this.actOn(decision);
    return decision;
  }

  /** An attempt says what it has written only as it ends. */
  private noteFilesBeingWritten(): void {
    const { attempts, runOf } = this.view.recorded;
    for (const { last } of attempts.steps.values()) {
      const run = last?.inputs?.files && !last.outcome ? runOf(last.run) : undefined;
      if (!run || run.liveness === 'gone') continue;
      for (const path of this.grounds.inputs.changedFiles({ files: last?.inputs?.files }, () => false))
        attempts.noteWritten(placeOf(run, path), Infinity);
    }
  }

  private actOn(decision: Decision): void {
    const { step, identity, action, last, needs } = decision;
    const { outputs } = this.grounds;
    if (action === 'done' && last) this.amender.update(step, identity, last);
    if (action !== 'run') {
      this.done.add(step.index);
      return;
    }
    if (step.options.reads && needs.areSettled) checkReads(decision, this.grounds);
    if (outputs.order.inTurn) for (const path of pathsIn(outputs.statedBy(step))) this.toBeWritten.add(path);
  }

  private readonly needsAfter = oncePerList((after: number[]) => {
    let needs: Needs | undefined;
    return ({ afterAny }: StepRequest) => {
      const mayFail = new Set(needs ? undefined : afterAny);
      needs ??= needsOf(
        after.map((index) => this.all[index] as Decision),
        ({ step }) => mayFail.has(step.index),
      );
      return needs;
    };
  });

  private presentOf(
    step: StepRequest,
    identity: StepIdentity,
    needs: Needs,
    recorded: Recorded,
  ): Present | undefined {
    const { inputs } = this.grounds;
    const last = recorded.attempts.of(identity)?.last;
    if (!last) return undefined;
    const { chdir, writes } = step.options;
    // A step before it may be about to write a file that is missing.
    const counts = (name: string) =>
      !needs.waitsFor || name.startsWith('$') || inputs.stat(pathIn(chdir, name)) || inputs.stat(name);
    const changedInputs =
      last.inputs?.isPartial && last.isSecondHand
        ? []
        : inputs.changed(step, last.inputs, writtenSince(last, recorded)).filter(counts);
    if (this.toBeWritten.size > 0) {
      const { reads = {}, programs, files } = last.inputs ?? {};
      const read = [
        ...Object.keys(reads).map((path) => pathIn(chdir, path)),
        ...Object.keys({ ...programs, ...files }),
      ];
      changedInputs.push(
        ...read.filter((path) => this.toBeWritten.has(path) && !changedInputs.includes(path)),
      );
    }
    return { changedInputs, missingOutput: writes && (() => missingOutput(step, this.exists)) };
  }

  private hasStep(key: StepKey): boolean {
    this.keys ??= new Set(this.identities.map((identity) => identity.key));
    return this.keys.has(key);
  }
}

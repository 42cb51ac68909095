import { Refusal } from '../base/errors.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { sum } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import { refuseClashes, refuseResultOverSource, sourceFilesOf } from '../files/clashes.ts';
import { stampsIn } from '../files/inputs.ts';
import { pathsIn } from '../files/outputs.ts';
import { pathIn } from '../files/paths.ts';
import { missingOutput } from '../launchers/step-paths.ts';
import type { ListHash, StepIdentity } from '../record/entries.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { Amender } from './amending.ts';
import { AttemptIndex, placeOf } from './attempts.ts';
import { checkCopies, checkReads } from './checks.ts';
import { changedInputsOf, type Decision, decide, type Grounds, type Needs, needsOf } from './decide.ts';
import { listHashOf, stepIdentifier, variantOf } from './fingerprint.ts';
import { hasLaterVersion } from './rivals.ts';
import { hasFollowed, type Present } from './state.ts';

const NO_NEEDS = needsOf([], () => false);

/** What the earlier runs, the files and the run's options make of a request's steps. It writes nothing. */
export class Decisions {
  /** By index. */
  readonly all: Decision[] = [];
  /** The indexes of the steps that will not run, whether they succeeded earlier or are left out. */
  readonly done = new Set<number>();
  readonly list: ListHash;
  readonly grounds: Grounds;
  readonly amender: Amender;
  /** The files that the steps are made from. */
  readonly sources: ReadonlyMap<string, string>;
  /** Of a run whose steps are streamed. It remembers them all. */
  private identify?: (step: StepRequest) => StepIdentity;
  private exists = existenceCheck();
  /** By the `after` that steps have in common. */
  private readonly needs = new WeakMap<number[], Needs>();
  /** Of steps that run in turn: the outputs of those so far that will run. */
  private readonly toBeWritten = new Set<string>();

  /** `recorded` is absent when no earlier run matters. */
  constructor(
    request: Request,
    given: Pick<Grounds, 'rules' | 'inputs' | 'outputs' | 'firstName' | 'lostRun'> & {
      recorded?: AttemptIndex;
    },
  ) {
    const { steps } = request;
    const { inputs, outputs, firstName, recorded = new AttemptIndex() } = given;
    const identify = stepIdentifier(request, firstName);
    const identities = steps.map(identify);
    const [cwd, firstCwd] = [process.cwd(), firstName('.')];
    this.grounds = {
      ...given,
      recorded,
      cwd,
      firstCwd: firstCwd === cwd ? undefined : firstCwd,
      variant: variantOf(request),
      keys: new Set(identities.map(({ key }) => key)),
    };
    this.amender = new Amender(this.grounds);
    this.sources = sourceFilesOf(request);
    this.identify = request.stream && identify;
    this.list = listHashOf(identities);
    this.all.length = steps.length;
    inputs.stamps.atOneMoment(() => {
      this.noteFilesBeingWritten();
      for (const step of inDependencyOrder(steps)) this.decide(step, identities[step.index] as StepIdentity);
    });
    refuseResultOverSource(request, this.sources);
    if (this.left > 0) refuseClashes(outputs.writers.keys(), outputs, this.sources);
    for (const decision of this.all) checkCopies(decision, this.grounds, this.exists);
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
      const identity = this.identify?.(step) as StepIdentity;
      const decision = inputs.stamps.atOneMoment(() => this.decide(step, identity));
      checkCopies(decision, this.grounds, this.exists);
      this.grounds.keys.add(identity.key);
      return decision;
    } catch (error) {
      outputs.remove(paths);
      throw error;
    }
  }

  /** Frees what was kept of each step once the run is over, since judging a long one needs the memory. */
  release(): void {
    const { recorded, keys, outputs } = this.grounds;
    this.all.length = 0;
    this.identify = undefined;
    for (const entries of [recorded.steps, recorded.places, keys]) entries.clear();
    outputs.release();
  }

  private decide(step: StepRequest, identity: StepIdentity): Decision {
    const { grounds } = this;
    const { rules, lostRun } = grounds;
    const needs = step.after.length > 0 ? this.needsOf(step) : NO_NEEDS;
    if (rules.keep?.(step.name)) this.amender.keep(step, identity);
    const decision = decide(step, identity, needs, grounds, this.presentOf(step, identity, needs));
    // The lost run may have started any step anew, so an older success proves nothing.
    if (lostRun && (decision.last?.launchedAt ?? 0) <= lostRun.at)
      throw new Refusal(
        `${lostRun.message}, so there is no telling which steps are done.\nMove it away to resume from the other records.`,
      );
    if (decision.action === 'run' && hasLaterVersion(decision, grounds)) decision.action = 'superseded';
    this.all[step.index] = decision;
    this.actOn(decision);
    return decision;
  }

  /** An attempt says what it has written only as it ends. */
  private noteFilesBeingWritten(): void {
    const { recorded, inputs } = this.grounds;
    for (const { last } of recorded.steps.values()) {
      const run = last?.inputs?.files && !last.outcome ? recorded.runs.get(last.run) : undefined;
      if (!run || run.liveness === 'gone') continue;
      for (const path of inputs.changedFiles({ files: last?.inputs?.files }))
        recorded.noteWritten(placeOf(run, path), Infinity);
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

  private needsOf({ after, afterAny }: StepRequest): Needs {
    if (!this.needs.has(after)) {
      const [steps, mayFail] = [after.map((index) => this.all[index] as Decision), new Set(afterAny)];
      this.needs.set(
        after,
        needsOf(steps, ({ step }) => mayFail.has(step.index)),
      );
    }
    return this.needs.get(after) as Needs;
  }

  private presentOf(step: StepRequest, identity: StepIdentity, needs: Needs): Present | undefined {
    const { inputs, recorded } = this.grounds;
    const { last } = recorded.of(identity);
    if (!last) return undefined;
    const { chdir, writes } = step.options;
    const isThere = (name: string) => inputs.stamps.stat(pathIn(chdir, name)) || inputs.stamps.stat(name);
    // A step before it that has run again has changed its files, and one that will run may write a file that is missing.
    const hasSameNeeds = hasFollowed(last, needs.newest) || hasFollowed(last, needs.lasting);
    const counts = (name: string) =>
      name.startsWith('$') || (hasSameNeeds && (!needs.waitsFor || isThere(name)));
    const read = this.toBeWritten.size > 0 ? [...stampsIn(last.inputs, chdir)] : [];
    const rewritten = read.filter(({ path }) => this.toBeWritten.has(path));
    return {
      changedInputs: changedInputsOf(step, last, this.grounds).filter(
        (name) => counts(name) && !rewritten.some((file) => file.name === name),
      ),
      rewrittenInput: rewritten[0]?.path,
      missingOutput: writes && (() => missingOutput(step, this.exists)),
    };
  }
}

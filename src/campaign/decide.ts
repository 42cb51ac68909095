import { Refusal } from '../base/errors.ts';
import { quote } from '../base/shell.ts';
import { isSupport } from '../base/support.ts';
import type { StepInputs } from '../files/inputs.ts';
import type { RunOutputs } from '../files/outputs.ts';
import type { RecordedStep, StepIdentity, StepKey } from '../record/entries.ts';
import { isSuccess } from '../record/outcomes.ts';
import type { StepRequest } from '../request/step-request.ts';
import { type AttemptIndex, type NewestAttempt, placeOf, type RunSummary } from './attempts.ts';
import type { FirstName } from './fingerprint.ts';
import { hasGoneWrong } from './results.ts';
import type { RunRules } from './rules.ts';
import {
  type Before,
  beforeOf,
  hasFollowed,
  isSuperseded,
  NEW,
  type Present,
  type StepState,
  stateOf,
} from './state.ts';

/** What a run goes by as it decides. */
export interface Grounds extends Pick<RunSummary, 'cwd' | 'firstCwd' | 'variant'> {
  rules: RunRules;
  inputs: StepInputs;
  outputs: RunOutputs;
  firstName: FirstName;
  recorded: AttemptIndex;
  /** The newest run whose record cannot be read. */
  lostRun?: { at: number; message: string };
  /** Of its own steps. */
  keys: Set<StepKey>;
}

/** What a run does with a step. With any but the first two, the step is left out and keeps its state. */
export type Action =
  'run' | 'done' | 'cancelled' | 'after-cancelled' | 'not-selected' | 'skip' | 'superseded';

/** What a run has decided on one step before anything starts. */
export interface Decision {
  step: StepRequest;
  identity: StepIdentity;
  action: Action;
  state: StepState;
  /** Its newest attempt. */
  last?: NewestAttempt;
  /** That attempt was of another version: the step, its inputs or the steps before it have changed since. */
  hasChanged: boolean;
  changedInputs: readonly string[];
  needs: Needs;
  /** `--rerun` names it. It acts now, unless it has done so in this job before. */
  isNamed?: boolean;
  isRerun?: boolean;
  rerunIn?: string;
}

/** The decisions on the steps that a step comes after. */
export interface Needs {
  /** By the successes that this run will not replace. */
  lasting: Before;
  /** By all that are up to date, though they may run again. */
  unchanged: Before;
  /** By their newest attempts, whatever has changed since. */
  newest: Before;
  /** The first that will run. */
  waitsFor?: string;
  /** One that will run is new, or has changed. */
  willChange: boolean;
  areSettled: boolean;
  /** One is, and so the step must be left out too. */
  isSuperseded: boolean;
  isCancelled: boolean;
  /** One that `--only` leaves out, and that is not done. */
  unselected?: Decision;
}

const NONE: string[] = [];

/** `present` is absent for a step with no attempt. */
export function decide(
  step: StepRequest,
  identity: StepIdentity,
  needs: Needs,
  { rules, recorded }: Grounds,
  present?: Present,
): Decision {
  // Each job has its own, for as long as a step needs it.
  if (isSupport(step))
    return { step, identity, action: 'run', state: NEW, hasChanged: false, changedInputs: NONE, needs };
  const { last, reset } = recorded.of(identity);
  const isSkipped = rules.isSkipped(step);
  const isSelected = !isSkipped && (rules.only?.(step.name) ?? true);
  const isNamed = isSelected && Boolean(rules.rerun?.(step.name));
  const rerunIn = isNamed ? rules.rerunIn : reset?.rerunIn;
  const isRerun = rerunIn !== reset?.rerunIn;
  const found = stateOf(identity, needs.lasting, recorded, present);
  const heeded = rules.resume || !isSelected ? found : NEW;
  const state: StepState = isRerun ? { kind: 'rerun' } : heeded;
  const action = isSkipped ? 'skip' : actionOf(step, state, needs, isSelected);
  const changedInputs = present?.changedInputs.length ? present.changedInputs : NONE;
  const isRedone =
    isRerun || found.kind === 'rerun' || changedInputs.length > 0 || Boolean(present?.rewrittenInput);
  const hasChanged = action !== 'done' && (isRedone || !isSameVersion(last, identity, needs, recorded));
  return { step, identity, action, state, last, hasChanged, changedInputs, needs, isNamed, isRerun, rerunIn };
}

function isSameVersion(
  last: NewestAttempt | undefined,
  step: StepIdentity,
  needs: Needs,
  recorded: AttemptIndex,
): boolean {
  if (!last || needs.willChange) return false;
  return hasFollowed(last, needs.unchanged) && !isSuperseded(step, last, recorded);
}

/** The paths and variables that differ from those of an attempt. */
export function changedInputsOf(
  step: StepRequest,
  last: NewestAttempt,
  { inputs, recorded }: Grounds,
): string[] {
  if (last.isSecondHand && last.inputs?.isPartial) return [];
  // An attempt that was killed could not say what it wrote.
  const since = last.outcome ? last.launchedAt : 0;
  // A file that a step wrote during this attempt or since is none of its inputs.
  const isWritten = (path: string) =>
    recorded.written.size > 0 &&
    (recorded.written.get(placeOf(recorded.runs.get(last.run), path)) ?? -1) >= since;
  return inputs.changed(step, last.inputs, isWritten);
}

/** `mayFail` says of each whether it is in `after-any`. */
export function needsOf(steps: readonly Decision[], mayFail: (step: Decision) => boolean): Needs {
  const withSuccess = (counts: (need: Decision) => boolean) =>
    beforeOf(
      steps.map((need) => ({ key: need.identity.key, success: counts(need) ? need.last : undefined })),
    );
  const isCancelled = ({ action }: Decision) => action === 'cancelled' || action === 'after-cancelled';
  const hasFailed = ({ state }: Decision) =>
    state.kind === 'unfinished' && state.outcome !== undefined && hasGoneWrong(state.outcome);
  const lasting = withSuccess(isLasting);
  const areDone = steps.every(({ action }) => action === 'done');
  return {
    lasting,
    unchanged: areDone ? lasting : withSuccess((need) => !need.hasChanged && isSuccess(need.last?.outcome)),
    newest: areDone ? lasting : withSuccess((need) => isSuccess(need.last?.outcome)),
    waitsFor: steps.find(({ action }) => action === 'run')?.step.name,
    willChange: steps.some((need) => need.action === 'run' && need.hasChanged),
    areSettled: steps.every((need) => need.action === 'done' || (isCancelled(need) && mayFail(need))),
    isSuperseded: steps.some(({ action }) => action === 'superseded'),
    isCancelled: steps.some((need) => isCancelled(need) && !mayFail(need)),
    unselected: steps.find((need) => need.action === 'not-selected' && !(hasFailed(need) && mayFail(need))),
  };
}

/** Whether the step has a success that this run will not replace. */
export function isLasting({ action, state }: Decision): boolean {
  return action !== 'run' && state.kind === 'done';
}

/** The step as the journal has it. */
export function recordedStepOf(decision: Decision): RecordedStep {
  const { identity, action, state, last, needs, isRerun, rerunIn } = decision;
  if (action === 'run' && !rerunIn && !isOutdated(state)) return identity;
  const step: RecordedStep = Object.assign({ rerunIn }, identity);
  if (action === 'run') {
    if (isRerun) step.rerun = true;
    if (isOutdated(state)) step.outdatedUntil = last?.launchedAt;
  } else if (action !== 'done') step.leftOut = true;
  else {
    const follows = last?.follows ?? needs.lasting.follows;
    step.kept = true;
    if (last?.claim)
      step.keptAttempt = follows ? [last.claim, last.launchedAt, follows] : [last.claim, last.launchedAt];
  }
  return step;
}

/** For a reason that the records alone do not show. */
export function isOutdated({ kind }: StepState): boolean {
  return kind === 'inputs-changed' || kind === 'input-rewritten' || kind === 'output-missing';
}

function actionOf(step: StepRequest, state: StepState, needs: Needs, isSelected: boolean): Action {
  if (state.kind === 'done' && needs.areSettled) return 'done';
  if (!isSelected) return 'not-selected';
  if (state.kind === 'cancelled') return 'cancelled';
  if (needs.isSuperseded) return 'superseded';
  if (needs.isCancelled) return 'after-cancelled';
  if (!needs.unselected) return 'run';
  const { step: need, last } = needs.unselected;
  const fault = isSuccess(last?.outcome) ? 'would have to run again first' : 'is not done';
  throw new Refusal(
    `--only: ${step.name} comes after ${need.name}, which ${fault}. Add --only ${quote(need.name)}.`,
  );
}

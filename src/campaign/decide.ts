import { Refusal } from '../base/errors.ts';
import { quote } from '../base/shell.ts';
import { isSupport } from '../base/support.ts';
import type { Follows, RecordedStep, StepIdentity } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import type { NewestAttempt } from './attempts.ts';
import { hasGoneWrong } from './results.ts';
import type { RunRules } from './rules.ts';
import {
  type Before,
  beforeOf,
  hasFollowed,
  isSuperseded,
  type Predecessor,
  type Present,
  type Recorded,
  type StepState,
  stateOf,
} from './state.ts';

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
const NEW: StepState = { kind: 'new' };
const RERUN: StepState = { kind: 'rerun' };

/** Decides on one step. `recorded` is absent when no earlier run matters. */
export function decide(
  step: StepRequest,
  identity: StepIdentity,
  needs: Needs,
  rules: RunRules,
  recorded?: Recorded,
  present?: Present,
): Decision {
  // Each job has its own, for as long as a step needs it.
  if (isSupport(step))
    return { step, identity, action: 'run', state: NEW, hasChanged: false, changedInputs: NONE, needs };
  const attempts = recorded?.attempts.of(identity);
  const last = attempts?.last;
  const isSkipped = rules.isSkipped(step);
  const isSelected = !isSkipped && (rules.only?.(step.name) ?? true);
  const isNamed = isSelected && Boolean(rules.rerun?.(step.name));
  const rerunIn = isNamed ? rules.rerunIn : attempts?.reset?.rerunIn;
  const isRerun = isNamed && attempts?.reset?.rerunIn !== rules.rerunIn;
  const found = recorded ? stateOf(identity, needs.lasting, recorded, present) : NEW;
  const heeded = rules.resume || !isSelected ? found : NEW;
  const state = isRerun ? RERUN : heeded;
  const action = isSkipped ? 'skip' : actionOf(step, state, needs, isSelected);
  const changedInputs = present?.changedInputs.length ? present.changedInputs : NONE;
  const decision = {
    step,
    identity,
    action,
    state,
    last,
    hasChanged: false,
    changedInputs,
    needs,
    isNamed,
    isRerun,
    rerunIn,
  };
  decision.hasChanged = action !== 'done' && (found.kind === 'rerun' || isOtherVersion(decision, recorded));
  return decision;
}

function isOtherVersion(
  { identity, last, needs, isRerun, changedInputs }: Decision,
  recorded?: Recorded,
): boolean {
  if (!last || !recorded || isRerun || changedInputs.length > 0) return true;
  return (
    needs.willChange || !hasFollowed(last, needs.unchanged) || isSuperseded(identity, last, recorded.attempts)
  );
}

/** `mayFail` says of each whether it is in `after-any`. */
export function needsOf(steps: readonly Decision[], mayFail: (step: Decision) => boolean): Needs {
  const withSuccess = (counts: (need: Decision) => boolean) =>
    beforeOf(
      steps.map(
        (need): Predecessor => ({ key: need.identity.key, success: counts(need) ? need.last : undefined }),
      ),
    );
  const hasSucceeded = ({ last }: Decision) => last?.outcome?.state === 'succeeded';
  const isCancelled = ({ action }: Decision) => action === 'cancelled' || action === 'after-cancelled';
  const hasFailed = ({ state }: Decision) =>
    state.kind === 'unfinished' && state.outcome !== undefined && hasGoneWrong(state.outcome);
  const lasting = withSuccess(isLasting);
  const areDone = steps.every(({ action }) => action === 'done');
  return {
    lasting,
    unchanged: areDone ? lasting : withSuccess((need) => !need.hasChanged && hasSucceeded(need)),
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
export function recordedStepOf({
  identity,
  action,
  state,
  last,
  needs,
  isRerun,
  rerunIn,
}: Decision): RecordedStep {
  if (action === 'run' && !rerunIn && !isOutdated(state)) return identity;
  const step: RecordedStep = Object.assign({ rerunIn }, identity);
  if (action === 'run') {
    if (isRerun) step.rerun = true;
    if (isOutdated(state)) step.outdatedUntil = last?.launchedAt;
  } else if (action !== 'done') step.leftOut = true;
  else {
    const follows: Follows = last?.follows ?? needs.lasting.follows;
    step.kept = true;
    if (last?.claim)
      step.keptAttempt = follows ? [last.claim, last.launchedAt, follows] : [last.claim, last.launchedAt];
  }
  return step;
}

/** For a reason that the records alone do not show. */
export function isOutdated({ kind }: StepState): boolean {
  return kind === 'inputs-changed' || kind === 'output-missing';
}

function actionOf(step: StepRequest, state: StepState, needs: Needs, isSelected: boolean): Action {
  if (state.kind === 'done' && needs.areSettled) return 'done';
  if (!isSelected) return 'not-selected';
  if (state.kind === 'cancelled') return 'cancelled';
  if (needs.isSuperseded) return 'superseded';
  if (needs.isCancelled) return 'after-cancelled';
  if (needs.unselected) throw notSelected(step, needs.unselected);
  return 'run';
}

function notSelected({ name }: StepRequest, { step: need, last }: Decision): Refusal {
  const fault = last?.outcome?.state === 'succeeded' ? 'would have to run again first' : 'is not done';
  return new Refusal(
    `--only: ${name} comes after ${need.name}, which ${fault}. Add --only ${quote(need.name)}.`,
  );
}

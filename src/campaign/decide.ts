import { Refusal } from '../base/errors.ts';
import { quote } from '../base/shell.ts';
import { shown } from '../base/words.ts';
import type { Inputs, RecordedStep } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';
import type { NewestAttempt, StepAttempts } from './attempts.ts';
import { hasGoneWrong } from './results.ts';
import type { NameTest } from './selection.ts';
import {
  changedVariables,
  continuesWork,
  followsOf,
  type Overwrite,
  overwriteOf,
  type Predecessor,
  type Present,
  predecessorOf,
  type Recorded,
  type StepState,
  stateOf,
} from './state.ts';

/** What a run does with a step. With any but the first two, the step is left out and keeps its state. */
export type Action = 'run' | 'done' | 'cancelled' | 'after-cancelled' | 'not-selected' | 'skip';

/** As a `Predecessor` it has a success if the step is done, and gets one when the step succeeds in this run. */
export interface Decision extends Predecessor {
  name: string;
  recorded: RecordedStep;
  action: Action;
  state: StepState;
  /** Its newest attempt. That of a step which is done is not kept for long. */
  last?: NewestAttempt;
  /** The first of the steps that it comes after which will run. */
  waitsFor?: string;
  /** Of a step that is done: the variables which its command names, and which have changed since. */
  changedVariables?: string[];
  /** Of a step that is done: a step from elsewhere has emptied its output file since. */
  overwrite?: Overwrite;
  /** `--rerun` names it, but has done so in this job before. */
  wasRerun?: boolean;
}

export interface RunRules {
  /** Without it, a selected step runs even if it is done. */
  resume: boolean;
  /** The steps run one at a time in their order, so each may read what those before it wrote. */
  inTurn: boolean;
  only?: NameTest;
  rerun?: NameTest;
  /** By `--skip`, or because all that it comes after is. */
  isSkipped: (step: StepRequest) => boolean;
  /** The ID for which `--rerun` acts once. */
  job?: string;
  /** Absent when no earlier run matters. */
  earlier?: Recorded;
}

const NEW: StepState = { kind: 'new' };
const RERUN: StepState = { kind: 'rerun' };

/**
 * Decides on one step, given the decisions on those that it comes after. `recorded` is its identity, to which this
 * adds what the journal needs. It is not copied: V8 is slow to add keys to an object that a spread made.
 */
export function decide(
  step: StepRequest,
  recorded: RecordedStep,
  present: Present,
  needs: readonly Decision[],
  rules: RunRules,
): Decision {
  const { name } = step;
  const attempts = rules.earlier?.attempts.of(recorded);
  const last = attempts?.last;
  if (present.files) recorded.files = present.files;
  if (present.variables) recorded.variables = present.variables;
  const isSkipped = rules.isSkipped(step);
  const isSelected = !isSkipped && (rules.only?.(name) ?? true);
  const wasRerun = markRerun(recorded, isSelected && Boolean(rules.rerun?.(name)), attempts, rules.job);
  const earlier = rules.resume || !isSelected ? rules.earlier : undefined;
  const found = earlier ? stateOf(recorded, needs, earlier, present) : NEW;
  const state = recorded.rerun ? RERUN : found;
  const action = isSkipped ? 'skip' : actionOf(step, state, needs, isSelected);
  const { key, success } = predecessorOf(recorded, action === 'run' ? NEW : state, last);
  const waitsFor = needs.find((need) => need.action === 'run')?.name;
  const decision: Decision = { key, success, name, recorded, action, state, last, waitsFor, wasRerun };
  if (action === 'done') markDone(decision, needs, rules);
  else if (action === 'run') {
    checkSelected(step, needs);
    checkFiles(step, recorded, rules);
    markToRun(decision, present);
  } else recorded.leftOut = true;
  return decision;
}

/** Returns whether `--rerun` has acted on the step in this job already. */
function markRerun(recorded: RecordedStep, isNamed: boolean, attempts?: StepAttempts, job?: string): boolean {
  const wasRerun =
    isNamed && job !== undefined && [attempts?.last?.rerunIn, attempts?.reset?.job].includes(job);
  const rerunIn = isNamed ? job : attempts?.last?.rerunIn;
  if (rerunIn) recorded.rerunIn = rerunIn;
  if (isNamed && !wasRerun) recorded.rerun = true;
  return wasRerun;
}

function markToRun({ recorded, state, last }: Decision, present: Present): void {
  if (continuesWork(recorded, state, present, last)) recorded.continues = true;
  if (state.kind === 'inputs-changed' || state.kind === 'output-missing') recorded.replaces = last?.claim;
}

function actionOf(
  step: StepRequest,
  state: StepState,
  needs: readonly Decision[],
  isSelected: boolean,
): Action {
  const mayFail = needs.length > 0 && step.afterAny ? new Set(step.afterAny) : undefined;
  const isSettled = (need: Decision, at: number) =>
    need.action === 'done' || (isCancelled(need) && mayFail?.has(step.after[at] ?? -1));
  if (state.kind === 'done' && needs.every(isSettled)) return 'done';
  if (!isSelected) return 'not-selected';
  if (state.kind === 'cancelled') return 'cancelled';
  return needs.some((need, at) => isCancelled(need) && !isSettled(need, at)) ? 'after-cancelled' : 'run';
}

function isCancelled({ action }: Decision): boolean {
  return action === 'cancelled' || action === 'after-cancelled';
}

/** It keeps the variables that it ran with, so that each later run compares with those. */
function markDone(decision: Decision, needs: readonly Decision[], { earlier }: RunRules): void {
  const { recorded } = decision;
  const last = decision.last as NewestAttempt;
  const overwrite = earlier && overwriteOf(last, earlier.attempts);
  if (overwrite) decision.overwrite = overwrite;
  if (recorded.variables) decision.changedVariables = changedVariables(recorded, last);
  if (recorded.variables || last.variables) recorded.variables = last.variables;
  if (last.files) recorded.files = { ...last.files, ...recorded.files };
  recorded.kept = true;
  if (!last.claim) return;
  const follows = last.follows ?? followsOf(needs);
  recorded.keptAttempt = follows ? [last.claim, last.launchedAt, follows] : [last.claim, last.launchedAt];
}

function checkSelected({ name, after, afterAny }: StepRequest, needs: readonly Decision[]): void {
  const hasFailed = ({ state }: Decision) =>
    state.kind === 'unfinished' && state.outcome !== undefined && hasGoneWrong(state.outcome);
  const need = needs.find(
    (one, at) => one.action === 'not-selected' && !(hasFailed(one) && afterAny?.includes(after[at] ?? -1)),
  );
  if (!need) return;
  const fault = need.last?.outcome?.state === 'succeeded' ? 'would have to run again first' : 'is not done';
  throw new Refusal(
    `--only: ${name} comes after ${need.name}, which ${fault}. Add --only ${quote(need.name)}.`,
  );
}

function checkFiles({ name, after, index }: StepRequest, { files }: Inputs, { inTurn }: RunRules): void {
  if (inTurn && index > 0) return;
  const missing = files && Object.keys(files).find((path) => files[path] === null);
  if (missing === undefined) return;
  const repair =
    after.length > 0
      ? 'Name the step that writes it in --rerun.'
      : 'Check the path, or put the step that writes it in "after".';
  throw new Refusal(`${name}: --reads ${shown(missing)}: there is no such file. ${repair}`);
}

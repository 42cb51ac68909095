import { Refusal } from '../base/errors.ts';
import { quote } from '../base/shell.ts';
import { shown } from '../base/words.ts';
import type { Inputs, RecordedStep } from '../record/entries.ts';
import type { StepRequest } from '../request/template.ts';
import type { Earlier, EarlierSteps } from './earlier.ts';
import type { InputFiles } from './inputs.ts';
import type { NameTest } from './selection.ts';
import { changedVariables, continuesWork, type Standing, standingOf } from './standing.ts';

/** What a run does with a step. The last three are left out, and keep their earlier state. */
export type Fate = 'runs' | 'done' | 'cancelled' | 'after-cancelled' | 'not-selected';

export interface Decision {
  step: Pick<StepRequest, 'name'>;
  recorded: RecordedStep;
  fate: Fate;
  standing: Standing;
  earlier?: Earlier;
  /** Of a step that is done: the variables which its command names, and which have changed since. */
  changedVariables?: string[];
  /** `--rerun` names it, but has done so in this job before. */
  wasRerun?: boolean;
}

export interface Rules {
  /** Without it, a selected step runs even if it is done. */
  resume: boolean;
  /** The steps run one at a time in their order, so each may read what those before it wrote. */
  inTurn: boolean;
  only?: NameTest;
  rerun?: NameTest;
  /** The ID for which `--rerun` acts once. */
  job?: string;
  /** Absent when no earlier run matters. */
  earlier?: EarlierSteps;
  files: InputFiles;
  variablesOf: (step: StepRequest) => Inputs['variables'];
}

const UNFINISHED: Standing = { kind: 'unfinished' };
const NO_NAMES: string[] = [];

/** What the step's `--reads` files hold now. Nothing where a step before it will run, and may write them. */
export async function currentFiles(
  step: StepRequest,
  { key }: RecordedStep,
  needs: Decision[],
  rules: Rules,
): Promise<Inputs['files']> {
  const isReady = needs.every(({ fate }) => fate === 'done');
  return isReady ? rules.files.read(step, rules.earlier?.find(key)?.step.files) : undefined;
}

/**
 * Decides on one step, given the decisions on those that it comes after. `recorded` is its identity, to which this
 * adds what the journal needs. It is not copied: V8 is slow to add keys to an object that a spread made.
 */
export function decide(
  step: StepRequest,
  recorded: RecordedStep,
  files: Inputs['files'],
  needs: Decision[],
  rules: Rules,
): Decision {
  const earlier = rules.earlier?.find(recorded.key);
  const isSelected = rules.only?.(step.name) ?? true;
  const readsEnv = step.options['reads-env'] ?? NO_NAMES;
  const variables = rules.variablesOf(step);
  if (files) recorded.files = files;
  if (variables) recorded.variables = variables;

  const { startsAnew, wasRerun, rerunIn } = restartOf(step, isSelected, earlier, rules);
  if (rerunIn) recorded.rerunIn = rerunIn;
  const standing = startsAnew ? UNFINISHED : standingOf(recorded, readsEnv, earlier);
  const fate = fateOf(standing, needs, isSelected);
  const decision: Decision = { step, recorded, fate, standing, earlier, wasRerun };
  if (fate === 'done') markDone(decision);
  else if (fate !== 'runs') markLeftOut(recorded, needs);
  else {
    checkSelected(step, needs);
    if (!rules.inTurn || step.index === 0) checkFiles(step, recorded);
    if (!startsAnew && continuesWork(recorded, readsEnv, earlier)) recorded.continues = true;
  }
  return decision;
}

/** Whether the step is taken as not done, whatever the earlier runs say. */
function restartOf({ name }: StepRequest, isSelected: boolean, earlier: Earlier | undefined, rules: Rules) {
  const isNamed = isSelected && Boolean(rules.rerun?.(name));
  const wasRerun = isNamed && rules.job !== undefined && earlier?.step.rerunIn === rules.job;
  return {
    startsAnew: (isNamed && !wasRerun) || (isSelected && !rules.resume),
    wasRerun,
    rerunIn: isNamed ? rules.job : earlier?.step.rerunIn,
  };
}

function fateOf(standing: Standing, needs: Decision[], isSelected: boolean): Fate {
  if (standing.kind === 'done' && needs.every(({ fate }) => fate === 'done')) return 'done';
  if (!isSelected) return 'not-selected';
  if (standing.kind === 'cancelled') return 'cancelled';
  return needs.some(({ fate }) => fate === 'cancelled' || fate === 'after-cancelled')
    ? 'after-cancelled'
    : 'runs';
}

/** It keeps the variables that it ran with, so that each later run compares with those. */
function markDone(decision: Decision): void {
  const { recorded, earlier } = decision;
  const before = earlier?.step ?? recorded;
  if (recorded.variables) decision.changedVariables = changedVariables(recorded, before);
  if (recorded.variables || before.variables) recorded.variables = before.variables;
  if (before.files) recorded.files = { ...before.files, ...recorded.files };
  recorded.kept = true;
}

function markLeftOut(recorded: RecordedStep, needs: Decision[]): void {
  recorded.leftOut = true;
  if (needs.some((need) => need.fate === 'runs' || need.recorded.outdated)) recorded.outdated = true;
}

function checkSelected({ name }: StepRequest, needs: Decision[]): void {
  const need = needs.find(({ fate }) => fate === 'not-selected');
  if (!need) return;
  const fault = need.recorded.outdated ? 'would have to run again first' : 'is not done';
  throw new Refusal(
    `--only: ${name} comes after ${need.step.name}, which ${fault}. Add --only ${quote(need.step.name)}.`,
  );
}

function checkFiles({ name, after }: StepRequest, { files }: Inputs): void {
  const missing = files && Object.keys(files).find((path) => files[path] === null);
  if (missing === undefined) return;
  const repair =
    after.length > 0
      ? 'Name the step that writes it in --rerun.'
      : 'Check the path, or put the step that writes it in "after".';
  throw new Refusal(`${name}: --reads ${shown(missing)}: there is no such file. ${repair}`);
}

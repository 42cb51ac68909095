import { Refusal } from '../base/errors.ts';
import { quote } from '../base/shell.ts';
import { shown } from '../base/words.ts';
import type { StepRequest } from '../request/template.ts';
import type { Earlier, EarlierSteps } from './earlier.ts';
import type { Inputs, RecordedStep } from './entries.ts';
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

/** Decides on one step, given the decisions on those that it comes after. */
export async function decide(
  step: StepRequest,
  identity: RecordedStep,
  needs: Decision[],
  rules: Rules,
): Promise<Decision> {
  const earlier = rules.earlier?.find(identity.key);
  const isSelected = rules.only?.(step.name) ?? true;
  const isReady = needs.every(({ fate }) => fate === 'done');
  const files = step.options.reads && isReady ? await rules.files.read(step, earlier?.step.files) : undefined;
  const current = { ...identity, files, variables: rules.variablesOf(step) };

  const { startsAnew, wasRerun, rerunIn } = restartOf(step, isSelected, earlier, rules);
  const standing = startsAnew ? UNFINISHED : standingOf(current, step.options['reads-env'] ?? [], earlier);
  const fate = fateOf(standing, needs, isSelected);
  const decision = { step, recorded: identity, fate, standing, earlier, wasRerun };
  if (fate === 'done') return asDone(decision, current, rerunIn);
  if (fate !== 'runs') return asLeftOut(decision, needs);
  checkSelected(step, needs);
  if (!rules.inTurn || step.index === 0) checkFiles(step, current);
  const continues = !startsAnew && continuesWork(current, step.options['reads-env'] ?? [], earlier);
  return { ...decision, recorded: { ...current, rerunIn, continues: continues || undefined } };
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
function asDone(decision: Decision, current: RecordedStep, rerunIn?: string): Decision {
  const before = decision.earlier?.step ?? current;
  decision.changedVariables = current.variables && changedVariables(current, before);
  decision.recorded = current;
  current.variables = before.variables;
  current.files = before.files && { ...before.files, ...current.files };
  current.rerunIn = rerunIn;
  current.kept = true;
  return decision;
}

function asLeftOut(decision: Decision, needs: Decision[]): Decision {
  const isOutdated = needs.some(({ fate, recorded }) => fate === 'runs' || recorded.outdated);
  return {
    ...decision,
    recorded: { ...decision.recorded, leftOut: true, outdated: isOutdated || undefined },
  };
}

function checkSelected({ name }: StepRequest, needs: Decision[]): void {
  const need = needs.find(({ fate }) => fate === 'not-selected');
  if (!need) return;
  const fault = need.recorded.outdated ? 'would have to run again first' : 'is not done';
  throw new Refusal(
    `--only: ${name} comes after ${need.step.name}, which ${fault}. Add --only ${quote(need.step.name)}.`,
  );
}

function checkFiles({ name, after }: StepRequest, { files = {} }: Inputs): void {
  const missing = Object.keys(files).find((path) => files[path] === null);
  if (missing === undefined) return;
  const repair =
    after.length > 0
      ? 'Name the step that writes it in --rerun.'
      : 'Check the path, or put the step that writes it in "after".';
  throw new Refusal(`${name}: --reads ${shown(missing)}: there is no such file. ${repair}`);
}

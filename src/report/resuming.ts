import { relative } from 'node:path';
import { addTo, groupBy, unique } from '../base/lists.ts';
import { quote } from '../base/shell.ts';
import { count, listed, number } from '../base/words.ts';
import type { Decision } from '../campaign/decide.ts';
import type { Unended } from '../campaign/orphans.ts';
import { jobNameOf } from '../campaign/results.ts';
import { hasSavedWork } from '../campaign/state.ts';

const MOST_OF_A_KIND = 5;

/** What a run says of its earlier ones, before anything starts. `otherIndexOf` names the array task that did a step. */
export function resumeNotes(
  decisions: readonly Decision[],
  isResuming: boolean,
  otherIndexOf: (decision: Decision) => string | undefined,
): string[] {
  const byAction = groupBy(decisions, ({ action }) => action);
  const [done = [], runs = []] = [byAction.get('done'), byAction.get('run')];
  const [unselected, skipped] = [byAction.get('not-selected'), byAction.get('skip')];
  const notes = [
    isResuming &&
      `resuming: ${number(done.length)} of ${count(decisions.length, 'step')} succeeded earlier and will not run again`,
    otherIndexNote(done, otherIndexOf),
    unselected && `--only leaves out ${namesOf(unselected)}`,
    skipped && `--skip leaves out ${namesOf(skipped)}`,
    cancelledNote(byAction.get('cancelled') ?? [], byAction.get('after-cancelled') ?? []),
    rerunNote(done.filter(({ wasRerun }) => wasRerun)),
    ...againNotes(runs),
    namesakeNote(runs),
    ...variableNotes(done),
    overwriteNote(done.filter(({ overwrite }) => overwrite)),
  ];
  return notes.filter((note) => typeof note === 'string');
}

/** Why a step would run under `--resume`: "it failed last time". */
export function whyItRuns(decision: Decision): string {
  const { state, waitsFor } = decision;
  switch (state.kind) {
    case 'new':
      return 'it has not run yet';
    case 'changed':
      return 'it has changed since it last ran';
    case 'rerun':
      return '--rerun names it';
    case 'damaged':
      return 'its record is damaged';
    case 'unfinished':
      if (!state.outcome) return 'its last attempt has not ended';
      if (hasSavedWork(state.outcome)) return 'it saved its work, and goes on';
      return `its last attempt did not succeed: ${state.outcome.detail?.split('\n')[0] ?? state.outcome.state}`;
    default:
      return reasonToRunAgain(decision) ?? `it comes after ${waitsFor}, which will run`;
  }
}

/** For steps that are not shared: a lone one, or one that a run with no `--resume` or of an older release has. */
export function alsoRunningNote(live: readonly Unended[]): string {
  const places = unique(live.map(({ run }) => (run.job ? `in job ${jobNameOf(run)}` : `on ${run.host}`)));
  const names = listed(unique(live.map(({ attempt }) => attempt.name)));
  return `another costep, ${listed(places)}, is still running ${names}, which this run will start too`;
}

/** Nothing where the reason is plain to the user: the step is new, has been edited or has failed. */
function reasonToRunAgain({ name, state, waitsFor }: Decision): string | undefined {
  switch (state.kind) {
    case 'inputs-changed':
      return `${listed(state.inputs)} ${state.inputs.length > 1 ? 'have' : 'has'} changed`;
    case 'doubtful':
      return 'an exit 0 just after a signal may only mean that the work was saved';
    case 'output-missing':
      return `${state.path} is missing`;
    case 'overwritten':
      return `${state.by === name ? 'another version of it' : state.by} has since overwritten ${relative('.', state.path)}`;
    case 'after-changed':
      return waitsFor === undefined ? 'the steps before have changed or run again since' : undefined;
    default:
      return undefined;
  }
}

function otherIndexNote(
  done: Decision[],
  otherIndexOf: (decision: Decision) => string | undefined,
): string | undefined {
  const others = done.filter((decision) => otherIndexOf(decision) !== undefined);
  if (others.length === 0) return undefined;
  const indexes = unique(others.map((decision) => otherIndexOf(decision) ?? ''));
  return `${namesOf(others)} ${is(others)} skipped as done by index ${listed(indexes)} of a job array. If each index has work of its own, pass --resume-scope task.`;
}

function cancelledNote(cancelled: Decision[], dependents: Decision[]): string | undefined {
  if (cancelled.length === 0) return undefined;
  const skipped =
    dependents.length > 0 ? `, and ${namesOf(dependents)} ${is(dependents)} skipped for that` : '';
  return `${namesOf(cancelled)} ${is(cancelled)} cancelled${skipped}. To undo that: --rerun ${quote(cancelled[0]?.name ?? '')}`;
}

function rerunNote(steps: Decision[]): string | undefined {
  if (steps.length === 0) return undefined;
  return `--rerun acts once in a job, and has done so for ${namesOf(steps)}. To run a step once more here, use --only without --resume.`;
}

function againNotes(runs: Decision[]): string[] {
  const byReason = groupBy(runs, (decision) => reasonToRunAgain(decision) ?? '');
  byReason.delete('');
  const groups = [...byReason];
  const rest = groups.splice(MOST_OF_A_KIND).flatMap(([, steps]) => steps);
  if (rest.length > 0) groups.push(['of other such changes', rest]);
  return groups.map(([reason, steps]) => `${namesOf(steps)} will run again, because ${reason}`);
}

/** Two stages that have the same names would each make the other run again. */
function namesakeNote(runs: Decision[]): string | undefined {
  const back = runs.filter(
    ({ state, last, recorded }) =>
      state.kind === 'changed' &&
      last?.outcome?.state === 'succeeded' &&
      last.fingerprint === recorded.fingerprint,
  );
  if (back.length === 0) return undefined;
  return `${namesOf(back)} will run again, because a step of the same name has since run with another command or other values. If those are two steps, give each its own -J.`;
}

function variableNotes(done: Decision[]): string[] {
  const byName = new Map<string, Decision[]>();
  for (const decision of done)
    for (const name of decision.changedVariables ?? []) addTo(byName, name, decision);
  return [...byName].map(
    ([name, steps]) =>
      `$${name} has changed since ${namesOf(steps)} ran, which ${steps.length > 1 ? 'stay' : 'stays'} done. With --reads-env ${name}, such a change runs a step again.`,
  );
}

/** They may be two stages with one log, and each would then make the other run again, for ever. */
function overwriteNote(steps: Decision[]): string | undefined {
  const [first] = steps;
  if (!first) return undefined;
  const files = listed(unique(steps.map(({ overwrite }) => relative('.', overwrite?.path ?? ''))));
  return `${namesOf(steps)} ${steps.length > 1 ? 'stay' : 'stays'} done, though another command has since overwritten ${files}. To get that output back: --rerun ${quote(first.name)}`;
}

function namesOf(decisions: Decision[]): string {
  return listed(decisions.map(({ name }) => name));
}

function is(decisions: Decision[]): string {
  return decisions.length > 1 ? 'are' : 'is';
}

import { addTo, groupBy, unique } from '../base/lists.ts';
import { quote } from '../base/shell.ts';
import { count, listed, number } from '../base/words.ts';
import type { Decision } from '../campaign/history.ts';

const MOST_OF_A_KIND = 5;

/** What a run says of its earlier ones, before anything starts. `index` is its own in a job array. */
export function resumeNotes(decisions: readonly Decision[], isResuming: boolean, index?: string): string[] {
  const byFate = groupBy(decisions, ({ fate }) => fate);
  const [done = [], runs = []] = [byFate.get('done'), byFate.get('runs')];
  const unselected = byFate.get('not-selected') ?? [];
  const notes = [
    isResuming &&
      `resuming: ${number(done.length)} of ${count(decisions.length, 'step')} succeeded earlier and will not run again`,
    otherIndexNote(done, index),
    unselected.length > 0 && `--only leaves out ${namesOf(unselected)}`,
    cancelledNote(byFate.get('cancelled') ?? [], byFate.get('after-cancelled') ?? []),
    rerunNote(done.filter(({ wasRerun }) => wasRerun)),
    ...againNotes(runs),
    ...variableNotes(done),
  ];
  return notes.filter((note) => typeof note === 'string');
}

function otherIndexNote(done: Decision[], index?: string): string | undefined {
  const others = done.filter(({ earlier }) => (earlier?.run.array?.index ?? index) !== index);
  if (others.length === 0) return undefined;
  const indexes = unique(others.map(({ earlier }) => earlier?.run.array?.index ?? ''));
  return `${namesOf(others)} ${is(others)} skipped as done by index ${listed(indexes)} of a job array. If each index has work of its own, pass --resume-scope task.`;
}

function cancelledNote(cancelled: Decision[], dependents: Decision[]): string | undefined {
  if (cancelled.length === 0) return undefined;
  const skipped =
    dependents.length > 0 ? `, and ${namesOf(dependents)} ${is(dependents)} skipped for that` : '';
  return `${namesOf(cancelled)} ${is(cancelled)} cancelled${skipped}. To undo that: --rerun ${quote(cancelled[0]?.step.name ?? '')}`;
}

function rerunNote(steps: Decision[]): string | undefined {
  if (steps.length === 0) return undefined;
  return `--rerun acts once in a job, and has done so for ${namesOf(steps)}. To run a step once more here, use --only without --resume.`;
}

function againNotes(runs: Decision[]): string[] {
  const byReason = groupBy(runs, ({ standing }) => {
    if (standing.kind === 'inputs-changed')
      return `${listed(standing.inputs)} ${standing.inputs.length > 1 ? 'have' : 'has'} changed`;
    return standing.kind === 'doubtful'
      ? 'an exit 0 just after a signal may only mean that the work was saved'
      : '';
  });
  byReason.delete('');
  const groups = [...byReason];
  const rest = groups.splice(MOST_OF_A_KIND).flatMap(([, steps]) => steps);
  if (rest.length > 0) groups.push(['of other such changes', rest]);
  return groups.map(([reason, steps]) => `${namesOf(steps)} will run again, because ${reason}`);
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

function namesOf(decisions: Decision[]): string {
  return listed(decisions.map(({ step }) => step.name));
}

function is(decisions: Decision[]): string {
  return decisions.length > 1 ? 'are' : 'is';
}

import { groupBy, present, unique } from '../base/lists.ts';
import { quote } from '../base/shell.ts';
import { count, listed, number, printable } from '../base/words.ts';
import type { Decision } from '../campaign/decide.ts';
import type { Decisions } from '../campaign/decisions.ts';
import type { Unended } from '../campaign/orphans.ts';
import { jobNameOf } from '../campaign/results.ts';
import type { StepState } from '../campaign/state.ts';
import { pathIn } from '../files/paths.ts';
import { REPLACED } from '../files/replaced.ts';
import { hasSavedWork } from '../record/outcomes.ts';

const MOST_OF_A_KIND = 5;

/** What a run says of its earlier ones, before anything starts. */
export function resumeNotes({ all, skipsDone }: Decisions, countsDone = skipsDone): string[] {
  const byAction = groupBy(all, ({ action }) => action);
  const those = (action: Decision['action']) => byAction.get(action) ?? [];
  const done = those('done');
  const rerun = done.filter(({ isNamed }) => isNamed);
  const [unselected, skipped] = [namesOf(those('not-selected')), namesOf(those('skip'))];
  const superseded = namesOf(those('superseded'));
  return present([
    countsDone &&
      done.length > 0 &&
      `resuming: ${number(done.length)} of ${count(all.length, 'step')} succeeded earlier and will not run again`,
    unselected && `--only leaves out ${unselected}`,
    skipped && `--skip leaves out ${skipped}`,
    superseded && `this job leaves out ${superseded}, which a later request has run in another form`,
    cancelledNote(those('cancelled'), those('after-cancelled')),
    rerun.length > 0 &&
      `--rerun acts once in a job, and has done so for ${namesOf(rerun)}. To run a step once more here, use --only without --resume.`,
    ...againNotes(those('run')),
  ]);
}

/** Why a step in this state would run under `--resume`: "it has not run yet". */
export function whyItRuns(state: StepState, name: string, waitsFor?: string): string {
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
    case 'inputs-changed': {
      const inputs = unique(state.inputs).map(printable);
      return `${listed(inputs)} ${inputs.length > 1 ? 'have' : 'has'} changed`;
    }
    case 'input-rewritten':
      return `a step before will write ${printable(state.path)} again`;
    case 'output-missing':
      return `${state.path} is missing`;
    case 'overwritten':
      return `${printable(pathIn(undefined, state.path))} has since been overwritten by ${state.by === name ? 'another step of that name' : state.by}`;
    default:
      return waitsFor === undefined
        ? 'the steps before have changed or run again since'
        : `it comes after ${waitsFor}, which will run`;
  }
}

export function cleanStartNote(name: string): string {
  return `${name} has changed, so it starts clean. The earlier outputs of such steps are in ${REPLACED}/ beside them.`;
}

/** For steps that are not shared: a lone one, or one that a run with no `--resume` has. */
export function alsoRunningNote(live: readonly Unended[]): string {
  const names = listed(unique(live.map(({ attempt }) => attempt.name)));
  return `another costep, ${placesOf(live)}, is still running ${names}, which this run will start too`;
}

export function olderRunNote(steps: readonly { run: Unended['run']; name: string }[]): string {
  const names = listed(unique(steps.map(({ name }) => name)));
  return `waiting for another costep, ${placesOf(steps)}, to end ${names}, whose files this run would write too. To end that now: costep cancel ${quote(steps[0]?.name ?? '')}`;
}

function placesOf(steps: readonly Pick<Unended, 'run'>[]): string {
  return listed(unique(steps.map(({ run }) => (run.job ? `in job ${jobNameOf(run)}` : `on ${run.host}`))));
}

function cancelledNote(cancelled: Decision[], dependents: Decision[]): string | undefined {
  if (cancelled.length === 0) return undefined;
  const are = (steps: Decision[]) => `${namesOf(steps)} ${steps.length > 1 ? 'are' : 'is'}`;
  const skipped = dependents.length > 0 ? `, and ${are(dependents)} skipped for that` : '';
  return `${are(cancelled)} cancelled${skipped}. To undo that: --rerun ${quote(cancelled[0]?.step.name ?? '')}`;
}

/** Says why steps run again that had succeeded, or that lose their saved work. */
function againNotes(runs: Decision[]): string[] {
  const again = runs.filter((one) => reasonToRunAgain(one) !== undefined);
  const groups = [...groupBy(again, (decision) => reasonToRunAgain(decision) ?? '')];
  const rest = groups.splice(MOST_OF_A_KIND).flatMap(([, steps]) => steps);
  if (rest.length > 0) groups.push(['of other such changes', rest]);
  const isLong = again.length > MOST_OF_A_KIND && groups.length > 1;
  return present([
    ...groups.map(([reason, steps]) => `${namesOf(steps)} will run again, because ${reason}`),
    isLong && `in all, ${count(again.length, 'step')} will run again`,
    again.some(({ changedInputs }) => changedInputs.length > 0) &&
      'to let results stand after a change that does not matter, use --keep STEP or --ignore INPUT',
  ]);
}

function reasonToRunAgain({ step, state, last, needs, changedInputs }: Decision): string | undefined {
  if (state.kind === 'new' || state.kind === 'rerun' || state.kind === 'damaged') return undefined;
  if (changedInputs.length > 0 && state.kind !== 'changed')
    return whyItRuns({ kind: 'inputs-changed', inputs: [...changedInputs] }, step.name);
  if (state.kind === 'unfinished' || (last && last.outcome?.state !== 'succeeded')) return undefined;
  if (state.kind === 'changed') return 'the command, its options, its values or its templates have changed';
  return state.kind === 'after-changed' && needs.waitsFor
    ? 'a step before runs'
    : whyItRuns(state, step.name, needs.waitsFor);
}

function namesOf(decisions: Decision[]): string {
  return listed(decisions.map(({ step }) => step.name));
}

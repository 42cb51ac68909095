import { resolve } from 'node:path';
import { range } from '../base/lists.ts';
import type { Decision } from '../campaign/decide.ts';
import { rangesOf } from '../campaign/ranges.ts';
import { followsOf } from '../campaign/state.ts';
import type { Emit } from '../engine/events.ts';
import type { StateBefore } from '../launchers/after-file.ts';
import type { Step } from '../placement/step.ts';
import type { Inputs, Launched, State } from '../record/entries.ts';
import type { Request } from '../request/request.ts';
import type { RecordedSteps } from './recorder.ts';
import type { Resume } from './resume.ts';

/** A shorter list is written out in every run. */
const LEAST_REFERRED_STEPS = 1000;

/** How the journal is to have the steps. Where `hasCompany`, other runs will take many of them. */
export function recordedStepsOf(
  resume: Resume,
  ends: StepEnds,
  { source, steps, stream }: Request,
  sharing?: { hasCompany: boolean },
): RecordedSteps {
  const { recorded, done, list, skipsDone } = resume;
  const toRun = range(recorded.length).filter((index) => !done.has(index));
  const isListed = recorded.length >= LEAST_REFERRED_STEPS && resume.earlier.records?.runWithList(list);
  const isMarked = (index: number) => recorded[index]?.rerun || recorded[index]?.replaces;
  const table = steps[0]?.options.table;
  return {
    recorded,
    done,
    header: {
      source: source ?? (table && resolve(table)),
      list,
      toRun: stream ? undefined : (rangesOf(toRun) ?? ''),
      resumes: skipsDone || undefined,
      shares: sharing && true,
    },
    partial: isListed ? toRun.filter((index) => !sharing?.hasCompany || isMarked(index)) : undefined,
    atLaunch: (step) => ends.atLaunch(step),
  };
}

/** What each step found as it started, and how it has ended: before this run, in it, or in another that shares its steps. */
export class StepEnds {
  /** Of those that have ended since the start, and did not succeed. */
  private readonly shortfalls = new Map<number, string>();

  private readonly filesRead = new Map<number, Inputs['files']>();
  private readonly decisions: readonly Decision[];

  constructor(private readonly resume: Resume) {
    this.decisions = resume.decisions;
  }

  /** Its files are looked at only now, since the steps before it may have written them. */
  atLaunch(step: Step): Pick<Launched, 'follows'> & Inputs {
    const files = step.options.reads && this.resume.files.atLaunch(step);
    if (files) this.filesRead.set(step.index, files);
    return { follows: this.followsOf(step), files };
  }

  filesOf({ index }: Step): Inputs['files'] {
    return this.filesRead.get(index);
  }

  readonly hear: Emit = (event) => {
    if (event.type === 'skipped') for (const { index } of event.steps) this.shortfalls.set(index, 'skipped');
    if (event.type !== 'ended' || event.retry) return;
    const { state, cause } = event.outcome;
    this.note(event.step.index, cause.kind === 'cancelled' ? 'cancelled' : state, event.claim);
  };

  note(index: number, state: State | 'cancelled', claim = ''): void {
    const decision = this.decisions[index];
    if (state !== 'succeeded') this.shortfalls.set(index, state);
    else if (decision) decision.success = { claim, launchedAt: 0 };
  }

  followsOf({ after }: Pick<Step, 'after'>): string {
    return followsOf(after.map((index) => this.decisions[index] as Decision));
  }

  readonly statesBefore = ({ after }: Step): StateBefore[] =>
    after.map((index) => {
      const { name, action, success, last } = this.decisions[index] as Decision;
      const before = action === 'cancelled' ? action : action === 'not-selected' && last?.outcome?.state;
      return { name, state: success ? 'succeeded' : (this.shortfalls.get(index) ?? (before || 'skipped')) };
    });
}

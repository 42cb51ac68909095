import { isSupport } from '../base/support.ts';
import type { Outcome } from '../engine/causes.ts';
import type { EngineEvent } from '../engine/events.ts';
import type { Step } from '../placement/step.ts';
import { describeCause, describeEnd } from './causes.ts';

export interface StepShortfall {
  outcome: Outcome;
  detail?: string;
  lastLines: string[];
  /** The job that it ended in, if another. */
  where?: string;
}

/** What has become of a run's steps so far. Of a step that succeeded it keeps only the count. */
export class Tally {
  submitted = 0;
  succeeded = 0;
  /** How many succeeded in other jobs. */
  elsewhere = 0;
  /** The steps that have ended in any other way, in the order in which they did. */
  readonly shortfalls = new Map<Step, StepShortfall>();
  /** All that have not succeeded, ended or not. */
  readonly unfinished = new Set<Step>();
  readonly running = new Set<Step>();
  /** A support step counts from its first launch, and by its last end. */
  private readonly support = new Set<Step>();

  hear(event: EngineEvent): void {
    if (event.type === 'submitted') {
      for (const step of event.steps) if (!isSupport(step)) this.expect(step);
    } else if (event.type === 'launched') this.noteSupport(event.assignment.step);
    else if (event.type === 'begun') this.running.add(event.assignment.step);
    else if (event.type === 'requeued') this.running.delete(event.assignment.step);
    else if (event.type === 'skipped') {
      const outcome = skippedAfter(event.because);
      const shortfall = { outcome, detail: describeCause(outcome.cause), lastLines: [] };
      for (const step of event.steps) this.shortfalls.set(step, shortfall);
    } else if (event.type === 'ended') this.ended(event);
    else if (event.type === 'ended-elsewhere') this.endedElsewhere(event);
  }

  private expect(step: Step): void {
    this.submitted++;
    this.unfinished.add(step);
  }

  private noteSupport(step: Step): void {
    if (!isSupport(step) || this.unfinished.has(step)) return;
    if (this.support.has(step)) this.succeeded--;
    else this.submitted++;
    this.support.add(step);
    this.unfinished.add(step);
  }

  private endedElsewhere({ step, outcome, job }: Extract<EngineEvent, { type: 'ended-elsewhere' }>): void {
    if (outcome.state !== 'succeeded') {
      this.shortfalls.set(step, { outcome, detail: describeCause(outcome.cause), lastLines: [], where: job });
      return;
    }
    this.elsewhere++;
    this.unfinished.delete(step);
  }

  private ended(event: Extract<EngineEvent, { type: 'ended' }>): void {
    const { step, outcome, lastLines, retry } = event;
    this.noteSupport(step);
    this.running.delete(step);
    if (retry) return;
    if (outcome.state !== 'succeeded') {
      this.shortfalls.set(step, { outcome, detail: describeEnd(event), lastLines });
      return;
    }
    this.succeeded++;
    this.unfinished.delete(step);
  }
}

export function skippedAfter({ name }: Pick<Step, 'name'>): Outcome {
  return { state: 'skipped', code: 0, cause: { kind: 'dependency', step: name } };
}

// The newest request wins. A run does not start or trust a step that a later run has in another form, and the later
// run waits for as long as an earlier one holds a step on the same files.
import { addTo } from '../base/lists.ts';
import type { Member, SharedEnd, ShareEntry } from './entries.ts';
import { placesIn } from './forms.ts';
import type { SharedStep } from './shared-run.ts';

export interface RivalPorts<Step> {
  /** All that the run has, done or not. */
  steps: readonly Step[];
  placesOf(step: Step): string;
  /** Those that come after any of these, however far. */
  descendantsOf(steps: readonly Step[]): Step[];
  isLater(member: Member): boolean;
  isOpen(step: Step): boolean;
  hasSucceeded(step: Step): boolean;
  bar(step: Step): void;
  unbar(step: Step): void;
  /** That run may have written the step's files. */
  touch(step: Step, by: Member): void;
  /** Takes the other run's end for the step's. */
  end(step: Step, end: SharedEnd, by: Member): void;
}

export class Rivals<Step extends SharedStep> {
  /** The steps that are left to a later run. */
  readonly superseded = new Map<Step, Member>();
  /** The steps that wait for another run to let go of these IDs. */
  readonly blocked = new Map<Step, Map<string, Member>>();
  /** By another run's ID: the steps that it blocks, and those that end as it does. */
  private readonly blocking = new Map<string, Step[]>();
  private readonly replacing = new Map<string, Step[]>();
  private readonly byId: Map<string, Step>;
  private byPlace?: Map<string, Step[]>;

  constructor(private readonly ports: RivalPorts<Step>) {
    this.byId = new Map(ports.steps.map((step) => [step.id, step]));
  }

  /** A run has joined with other steps. */
  asked({ open, done }: NonNullable<ShareEntry['asks']>, by: Member): void {
    if (!this.ports.isLater(by)) return;
    const pairs = [open, done].flatMap((steps) =>
      Object.entries(steps).flatMap(([id, places]) =>
        this.rivalsOf(id, places).map((step) => ({ id, step, isDone: steps === done })),
      ),
    );
    for (const { id, step } of pairs) addTo(this.replacing, id, step);
    this.supersede(
      pairs.map(({ step }) => step),
      by,
    );
    for (const { id, isDone } of pairs) if (isDone) this.ended({ id }, by);
  }

  taken(id: string, places: string, by: Member): void {
    const { ports } = this;
    const own = this.byId.get(id);
    if (own) ports.touch(own, by);
    // It has found an input changed, so what comes after must follow its new attempt.
    if (own && ports.hasSucceeded(own) && ports.isLater(by)) this.block(ports.descendantsOf([own]), id, by);
    const rivals = this.rivalsOf(id, places);
    for (const step of rivals) ports.touch(step, by);
    if (rivals.length === 0 || !ports.isLater(by)) this.block(rivals, id, by);
    else {
      this.replacing.set(id, rivals);
      this.supersede(rivals, by);
    }
  }

  ended(end: SharedEnd, by: Member): void {
    const { ports } = this;
    const own = this.byId.get(end.id);
    const isRedone = own && !ports.isOpen(own) && ports.isLater(by) && ports.hasSucceeded(own);
    if (isRedone && end.outcome && end.outcome.state !== 'succeeded') this.supersede([own], by);
    else if (isRedone) ports.end(own, end, by);
    for (const step of this.replacing.get(end.id) ?? []) if (ports.isOpen(step)) ports.end(step, end, by);
    this.release(end.id);
  }

  freed(id: string): void {
    // The step's files are in doubt.
    const [own, by] = [this.byId.get(id), this.blocked.get(this.blocking.get(id)?.[0] as Step)?.get(id)];
    if (own && by) this.supersede([own], by);
    this.release(id);
  }

  private rivalsOf(id: string, places: string): Step[] {
    if (this.byId.has(id)) return [];
    if (!this.byPlace) {
      this.byPlace = new Map();
      for (const step of this.ports.steps)
        for (const place of placesIn(step.id, this.ports.placesOf(step))) addTo(this.byPlace, place, step);
    }
    return [...new Set(placesIn(id, places).flatMap((place) => this.byPlace?.get(place) ?? []))];
  }

  private supersede(steps: readonly Step[], by: Member): void {
    const fresh = steps.filter((step) => !this.superseded.has(step));
    for (const step of fresh.length > 0 ? [...fresh, ...this.ports.descendantsOf(fresh)] : []) {
      this.superseded.set(step, by);
      this.ports.bar(step);
    }
  }

  private block(steps: readonly Step[], id: string, by: Member): void {
    for (const step of steps.filter(this.ports.isOpen)) {
      addTo(this.blocking, id, step);
      this.blocked.set(step, (this.blocked.get(step) ?? new Map()).set(id, by));
      this.ports.bar(step);
    }
  }

  private release(id: string): void {
    for (const step of this.blocking.get(id) ?? []) {
      const waits = this.blocked.get(step);
      waits?.delete(id);
      if (waits?.size) continue;
      this.blocked.delete(step);
      if (!this.superseded.has(step)) this.ports.unbar(step);
    }
    this.blocking.delete(id);
  }
}

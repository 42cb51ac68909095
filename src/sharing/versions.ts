// The newest request wins. A run does not start or trust a step that a later run has in another form, and the later
// run waits for as long as an earlier one holds a step on the same files.
import { addTo } from '../base/lists.ts';
import { type Member, memberName, type SharedEnd, type ShareEntry } from './entries.ts';
import type { Holds } from './holds.ts';
import type { MemberParts } from './parts.ts';
import type { SharedStep } from './steps.ts';

export class OtherVersions {
  /** The steps that are left to a later run. */
  readonly superseded = new Map<SharedStep, Member>();
  /** The steps that wait for another run to let go of these IDs. */
  readonly blocked = new Map<SharedStep, Map<string, Member>>();
  /** By another run's ID: the steps that it blocks, and those that end as it does. */
  private readonly blocking = new Map<string, SharedStep[]>();
  private readonly replacing = new Map<string, SharedStep[]>();

  constructor(
    private readonly holds: Holds,
    private readonly parts: MemberParts,
  ) {}

  isLater(other: Member): boolean {
    return this.parts.log.holdings.isLater(other, this.holds.me);
  }

  /** A run has joined with other steps. */
  asked({ open, done }: NonNullable<ShareEntry['asks']>, by: Member): void {
    if (!this.isLater(by)) return;
    const pairs = Object.entries({ ...open, ...done }).flatMap(([id, places]) =>
      this.holds.steps.rivalsOf(id, places).map((one) => ({ id, one })),
    );
    for (const { id, one } of pairs) addTo(this.replacing, id, one);
    const rivals = pairs.map(({ one }) => one);
    this.supersede(rivals, by);
    for (const { id } of pairs) if (id in done) this.ended({ id }, by);
  }

  taken(id: string, places: string, by: Member): void {
    const { steps } = this.holds;
    const [own, rivals] = [steps.byId.get(id), steps.rivalsOf(id, places)];
    for (const { step } of own ? [own] : rivals) this.parts.progress.touch(step.index, by);
    // It has found an input changed, so what comes after must follow its new attempt.
    if (own && this.isRedone(own, by)) this.block(steps.descendantsOf([own]), id, by);
    if (rivals.length === 0 || !this.isLater(by)) this.block(rivals, id, by);
    else {
      this.replacing.set(id, rivals);
      this.supersede(rivals, by);
    }
  }

  ended(end: SharedEnd, by: Member): void {
    const { steps, open } = this.holds;
    const own = steps.byId.get(end.id);
    if (own && !open.has(own.id) && this.isRedone(own, by)) {
      if (end.outcome && end.outcome.state !== 'succeeded') this.supersede([own], by);
      else this.endAs(own, end, by);
    }
    for (const one of this.replacing.get(end.id) ?? []) if (open.has(one.id)) this.endAs(one, end, by);
    this.release(end.id);
  }

  freed(id: string): void {
    // The step's files are in doubt.
    const [own, waiting] = [this.holds.steps.byId.get(id), this.blocking.get(id)?.[0]];
    const by = waiting && this.blocked.get(waiting)?.get(id);
    if (own && by) this.supersede([own], by);
    this.release(id);
  }

  private isRedone({ step }: SharedStep, by: Member): boolean {
    return this.parts.progress.successOf(step.index) !== undefined && this.isLater(by);
  }

  private endAs(one: SharedStep, end: SharedEnd, by: Member): void {
    if (this.holds.held.has(one)) return;
    this.holds.adopt(one, end, memberName(by));
    this.holds.close(one);
  }

  private supersede(steps: readonly SharedStep[], by: Member): void {
    const fresh = steps.filter((one) => !this.superseded.has(one));
    for (const one of [...fresh, ...this.holds.steps.descendantsOf(fresh)]) {
      this.superseded.set(one, by);
      this.holds.bar(one);
    }
  }

  private block(steps: readonly SharedStep[], id: string, by: Member): void {
    for (const one of steps.filter((step) => this.holds.open.has(step.id))) {
      addTo(this.blocking, id, one);
      this.blocked.set(one, (this.blocked.get(one) ?? new Map()).set(id, by));
      this.holds.bar(one);
    }
  }

  private release(id: string): void {
    for (const one of this.blocking.get(id) ?? []) {
      const waits = this.blocked.get(one);
      waits?.delete(id);
      if (waits?.size) continue;
      this.blocked.delete(one);
      if (!this.superseded.has(one)) this.holds.unbar(one);
    }
    this.blocking.delete(id);
  }
}

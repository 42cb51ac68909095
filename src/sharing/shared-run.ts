import { StepChooser } from './ahead.ts';
import type { Death, Holdings, Member, SharedEnd, ShareEntry, ShareListener } from './entries.ts';
import type { Holds } from './holds.ts';
import { LogFault } from './log.ts';
import type { MemberParts } from './parts.ts';
import type { SharedStep } from './steps.ts';
import { OtherVersions } from './versions.ts';

/** One run's part in the share log: it posts what it takes and ends, and hears what the others do. */
export class SharedRun implements ShareListener {
  readonly versions: OtherVersions;
  private readonly me: Member;
  private readonly holdings: Holdings;
  private readonly chooser: StepChooser;
  /** What the run has yet to tell the others, besides the steps that it gives back. */
  private readonly deaths: Death[] = [];
  private readonly ends: SharedEnd[] = [];
  private newsSince = Infinity;
  private hasJoined = false;
  private isOver = false;
  private turn = Promise.resolve();

  constructor(
    readonly holds: Holds,
    private readonly parts: MemberParts,
  ) {
    this.me = holds.me;
    this.holdings = parts.log.holdings;
    this.versions = new OtherVersions(holds, parts);
    this.chooser = new StepChooser(holds, parts);
  }

  get others(): Member[] {
    return [...this.holdings.members.values()].filter(({ run }) => run !== this.me.run);
  }

  async join(dead: Death[]): Promise<void> {
    const { holders, members } = this.holdings;
    for (const [id, { run, places }] of holders) this.taken(id, places, members.get(run) as Member);
    await this.inTurn(() => this.append(() => ({ joins: this.me, asks: this.asks(dead), dead })));
    this.hasJoined = true;
  }

  /** Once this settles, the run holds each of the steps, unless it is parked or has ended, or no more can be taken. */
  take(steps: readonly SharedStep[]): Promise<void> | undefined {
    const { open, held, parked, unstarted } = this.holds;
    const isUndecided = (one: SharedStep) => open.has(one.id) && !held.has(one) && !parked.has(one);
    const start = () => {
      for (const one of steps) unstarted.delete(one);
    };
    start();
    const wanted = steps.filter((one) => !held.has(one));
    if (wanted.length === 0) return undefined;
    return this.inTurn(async () => {
      do await this.post(wanted);
      while (!this.isOver && steps.some(isUndecided));
      start();
    });
  }

  /** The step has ended here, after running for `seconds`. Without an `end`, another run may try it. */
  endedHere(one: SharedStep, seconds: number, end?: SharedEnd): void {
    const wasHeld = this.holds.held.has(one);
    this.holds.close(one);
    if (!wasHeld) return;
    if (end) this.ends.push(end);
    else this.holds.gave.push(one.id);
    this.newsSince = Math.min(this.newsSince, this.parts.home.now());
    this.chooser.ended(one, seconds);
  }

  /** Whether another run may be waiting for this step's end, which would not go out with the next take. */
  isAwaited(one: SharedStep): boolean {
    const { unstarted, held, steps } = this.holds;
    if (!this.hasCompany) return false;
    return unstarted.size === 0 || steps.successorsOf(one).some((next) => !held.has(next));
  }

  /** Posts the news, and that these runs are dead. */
  flush(dead: Death[] = []): Promise<void> {
    this.deaths.push(...dead);
    return this.inTurn(async () => (this.hasNews ? this.post([]) : undefined));
  }

  /** Reads what the others have added. Steps that were taken too early go back, and old news goes out. */
  poll(): Promise<void> {
    const { unstarted, gave } = this.holds;
    return this.inTurn(async () => {
      await this.parts.log.catchUp(this);
      if (!this.hasCompany) return;
      const longAgo = this.parts.home.now() - 2 * this.chooser.horizon;
      for (const [one, takenAt] of unstarted) {
        if (takenAt > longAgo) break;
        this.holds.giveBack(one);
      }
      const isDue = unstarted.size === 0 || this.newsSince < longAgo || gave.length > 0;
      if (isDue && this.hasNews) await this.post([]);
    });
  }

  /** It is tried even after a fault, since the disk may have room again. */
  async leave(): Promise<void> {
    await this.turn;
    this.isOver = true;
    await this.append(() => (this.isMember ? { ended: this.ends, leaves: true } : undefined)).catch(
      (error) => {
        if (!(error instanceof LogFault)) throw error;
      },
    );
    await this.parts.log.close();
  }

  read({ at = 0, asks }: ShareEntry, by: Member): void {
    if (by.run === this.me.run) return;
    this.parts.home.hear(at);
    if (asks) this.versions.asked(asks, by);
  }

  taken(id: string, places: string, by: Member): void {
    if (by.run !== this.me.run) this.versions.taken(id, places, by);
    this.holds.taken(id, by);
  }

  freed(id: string): void {
    this.versions.freed(id);
    this.holds.released(id);
  }

  ended(end: SharedEnd, by: Member): void {
    if (by.run === this.me.run) return;
    this.versions.ended(end, by);
    this.holds.released(end.id, { end, by });
  }

  died(member: Member): void {
    if (member.run === this.me.run) {
      this.isOver = true;
      this.parts.engine.stop({ kind: 'taken-over' });
      return;
    }
    const names = this.holdings.heldBy(member.run).flatMap((id) => this.holds.open.get(id)?.step.name ?? []);
    if (this.hasJoined && names.length > 0) this.parts.tell({ kind: 'takeover', member, names });
  }

  private get isMember(): boolean {
    return this.holdings.members.has(this.me.run);
  }

  private get hasCompany(): boolean {
    return this.holdings.members.size > 1;
  }

  private get hasNews(): boolean {
    const isUntold = ({ run }: Death) => this.holdings.members.has(run);
    return this.ends.length + this.holds.gave.length > 0 || this.deaths.some(isUntold);
  }

  /** This run's steps, where those of a live member are not the same. */
  private asks(dead: Death[]): ShareEntry['asks'] {
    const { steps, open } = this.holds;
    const isAlike = ({ run, request }: Member) =>
      request === this.me.request || dead.some((death) => death.run === run);
    if (this.others.every(isAlike)) return undefined;
    const done = [...steps.byId.values()].filter(({ id }) => !open.has(id));
    return { open: steps.placesOf([...open.values()]), done: steps.placesOf(done) };
  }

  /** Adds an entry with the news, which takes the wanted steps or others in their place. */
  private async post(wanted: readonly SharedStep[]): Promise<void> {
    const { deaths, ends, holds } = this;
    const told = await this.append(() => {
      const steps = wanted.length > 0 ? this.chooser.choose(wanted) : [];
      if (this.isOver || (steps.length === 0 && !this.hasNews)) return undefined;
      return {
        dead: [...deaths],
        ended: [...ends],
        gave: [...holds.gave],
        took: holds.steps.placesOf(steps),
      };
    });
    if (!told) return;
    // More may have come while the entry was being written.
    deaths.splice(0, told.dead?.length);
    ends.splice(0, told.ended?.length);
    holds.gave.splice(0, told.gave?.length);
    this.newsSince = this.hasNews ? this.parts.home.now() : Infinity;
  }

  /** The journal is synced first, since a run that joins later learns from that what has ended. */
  private append(build: () => Omit<ShareEntry, 'run'> | undefined): Promise<ShareEntry | undefined> {
    const { log, home, journal } = this.parts;
    const signed = () => {
      const entry = build();
      return entry && { run: this.me.run, ...entry, at: home.now() };
    };
    return log.append(signed, this, () => journal.sync());
  }

  private inTurn(work: () => Promise<unknown>): Promise<void> {
    this.turn = this.turn.then(async () => {
      if (!this.isOver) await work().catch((error) => this.recover(error, work));
    });
    return this.turn;
  }

  /** A run that is alone goes on with a new log when its records are deleted. */
  private async recover(error: unknown, work: () => Promise<unknown>): Promise<void> {
    try {
      const isMissing = error instanceof LogFault && error.kind === 'missing';
      if (!isMissing || this.hasCompany || !this.isMember) throw error;
      const took = this.holds.steps.placesOf([...this.holds.held]);
      await this.parts.log.open();
      await this.append(() => {
        if (this.holdings.members.size > 0) throw error;
        return { joins: this.me, took };
      });
      await work();
    } catch (fault) {
      if (!(fault instanceof LogFault)) throw fault;
      this.isOver = true;
      this.parts.onFault(fault);
    }
  }
}

import { addTo } from '../base/lists.ts';
import { horizonOf, StepChooser } from './ahead.ts';
import type { Member, Places, SharedEnd, ShareEntry, ShareListener } from './entries.ts';
import { LogFault, type ShareLog } from './log.ts';

/** A step that this run has yet to see the end of. */
export interface SharedStep {
  id: string;
  name: string;
  /** Steps of one kind take about as long. */
  kind: string;
}

/** The run's own queue, which knows the steps' order and their dependencies. */
export interface StepQueue<Step extends SharedStep> {
  /** How many steps are ready, and the first of them. Parked ones do not count. */
  readonly readyCount: number;
  upcoming(most: number): Step[];
  /** Those that come after this one and few others. */
  successorsOf(step: Step): Step[];
  /** Those that it comes after. */
  needsOf(step: Step): Step[];
  /** Another run holds it, or no longer does. */
  park(step: Step): void;
  unpark(step: Step): void;
  /** The names and files that it takes up. */
  placesOf(step: Step): string;
  /** Returns false where the other run's result is not the one that this run needs. */
  endElsewhere(step: Step, end: SharedEnd, by: Member): boolean;
}

export interface SharePorts {
  /** By the campaign's clock. */
  now(): number;
  /** Settles once other nodes can read the run's journal, from which a run that joins later learns what has ended. */
  syncJournal(): Promise<void>;
  tell(event: ShareEvent): void;
  /** Hears all that the other runs add to the log, before this run acts on it. */
  onlooker?: Omit<ShareListener, 'died'>;
  /** This run's steps, for the others where theirs are not the same. */
  asks?(): ShareEntry['asks'];
}

export type ShareEvent =
  | { type: 'died'; member: Member; names: string[] }
  | { type: 'declared-dead' }
  | { type: 'fault'; fault: LogFault };

export type Death = NonNullable<ShareEntry['dead']>[number];

/** What the run has yet to tell the others. */
type News = Required<Pick<ShareEntry, 'dead' | 'ended' | 'gave'>>;

/** One run's part in the share log. It starts only the steps that it holds, and parks those that others hold. */
export class SharedRun<Step extends SharedStep> {
  /** The steps that other runs hold. */
  readonly parked = new Set<Step>();
  /** By ID. */
  private readonly open = new Map<string, Step>();
  private readonly held = new Set<Step>();
  /** When each of those was taken that has yet to start. */
  private readonly unstarted = new Map<Step, number>();
  /** Those that may not start, whoever holds them. */
  private readonly barred = new Set<Step>();
  /** Ends that were posted before that of a step before them, which their run had read in a journal. They stay parked. */
  private readonly early = new Map<Step, { end: SharedEnd; by: Member }>();
  /** Those steps, by the parked step that each waits for. */
  private readonly earlyAfter = new Map<Step, Step[]>();
  private readonly chooser: StepChooser<Step>;
  private news = noNews();
  private newsSince = Infinity;
  private isOver = false;
  private turn = Promise.resolve();

  /** `log` has been opened, and all that had ended by then is left out of `steps`. */
  constructor(
    private readonly me: Member,
    steps: readonly Step[],
    private readonly log: ShareLog,
    private readonly queue: StepQueue<Step>,
    private readonly ports: SharePorts,
  ) {
    for (const step of steps) this.open.set(step.id, step);
    this.chooser = new StepChooser(queue);
  }

  get others(): Member[] {
    return [...this.log.holdings.members.values()].filter(({ run }) => run !== this.me.run);
  }

  get hasCompany(): boolean {
    return this.log.holdings.members.size > 1;
  }

  holderOf({ id }: Step): Member | undefined {
    const { holders, members } = this.log.holdings;
    return members.get(holders.get(id)?.run ?? '');
  }

  holds(step: Step): boolean {
    return this.held.has(step);
  }

  join(dead: Death[]): Promise<void> {
    const { holders, members } = this.log.holdings;
    const isDead = (run: string) => dead.some((death) => death.run === run);
    for (const [id, { run, places }] of holders) this.listener.taken(id, places, members.get(run) as Member);
    const isAlike = ({ run, request }: Member) => isDead(run) || request === this.me.request;
    const asks = () => (this.others.every(isAlike) ? undefined : this.ports.asks?.());
    return this.inTurn(() => this.append(() => ({ run: this.me.run, joins: this.me, asks: asks(), dead })));
  }

  /** Keeps a step from starting here, and gives it back unless it is under way. */
  bar(step: Step, isUnderWay = this.held.has(step) && !this.unstarted.has(step)): void {
    if (!this.open.has(step.id)) return;
    this.barred.add(step);
    if (isUnderWay) return;
    this.unstarted.delete(step);
    if (this.held.delete(step)) this.news.gave.push(step.id);
    this.parked.add(step);
    this.queue.park(step);
  }

  unbar(step: Step): void {
    if (this.barred.delete(step) && !this.holderOf(step)) this.free(step);
    this.judgeAfter(step);
  }

  /** The step has ended by another run's version of it. */
  drop(step: Step): void {
    if (!this.held.has(step)) this.forget(step);
    this.judgeAfter(step);
  }

  isOpen({ id }: Step): boolean {
    return this.open.has(id);
  }

  /** Once this settles, the run holds each of the steps, unless it is parked or has ended, or no more can be taken. */
  take(steps: readonly Step[]): Promise<void> | undefined {
    const isUndecided = (step: Step) =>
      this.open.has(step.id) && !this.held.has(step) && !this.parked.has(step);
    const start = () => {
      for (const step of steps) this.unstarted.delete(step);
    };
    start();
    const wanted = steps.filter((step) => !this.held.has(step));
    if (wanted.length === 0) return undefined;
    return this.inTurn(async () => {
      do await this.post(wanted);
      while (!this.isOver && steps.some(isUndecided));
      start();
    });
  }

  /** The step has ended here, after running for `seconds`. Without an `end`, another run may try it. */
  ended(step: Step, seconds: number, end?: SharedEnd): void {
    const wasHeld = this.held.has(step);
    this.forget(step);
    this.judgeAfter(step);
    if (!wasHeld) return;
    if (end) this.news.ended.push(end);
    else this.news.gave.push(step.id);
    this.newsSince = Math.min(this.newsSince, this.ports.now());
    if (seconds < this.horizon) this.chooser.endedQuickly(step, this.ports.now());
  }

  /** Whether another run may be waiting for this step's end, which would not go out with the next take. */
  isAwaited(step: Step): boolean {
    if (!this.hasCompany) return false;
    return this.unstarted.size === 0 || this.queue.successorsOf(step).some((next) => !this.held.has(next));
  }

  declareDead(dead: Death[]): Promise<void> {
    this.news.dead.push(...dead);
    return this.flush();
  }

  flush(): Promise<void> {
    return this.inTurn(async () => (this.hasNews ? this.post([]) : undefined));
  }

  /** Reads what the others have added. Steps that were taken too early go back, and old news goes out. */
  poll(): Promise<void> {
    return this.inTurn(async () => {
      await this.log.catchUp(this.listener);
      if (!this.hasCompany) return;
      const longAgo = this.ports.now() - 2 * this.horizon;
      for (const [step, takenAt] of this.unstarted) {
        if (takenAt > longAgo) break;
        this.unstarted.delete(step);
        this.held.delete(step);
        this.news.gave.push(step.id);
      }
      const isDue = this.unstarted.size === 0 || this.newsSince < longAgo || this.news.gave.length > 0;
      if (isDue && this.hasNews) await this.post([]);
    });
  }

  /** It is tried even after a fault, since the disk may have room again. */
  async leave(): Promise<void> {
    await this.turn;
    const [{ run }, { ended }] = [this.me, this.news];
    this.isOver = true;
    const build = () =>
      this.log.holdings.members.has(run) ? { run, ended, leaves: true as const } : undefined;
    await this.append(build).catch((error) => {
      if (!(error instanceof LogFault)) throw error;
    });
    await this.log.close();
  }

  private get horizon(): number {
    return horizonOf(this.log.holdings.members.size);
  }

  private get hasNews(): boolean {
    const { dead, ended, gave } = this.news;
    const isMember = ({ run }: Death) => this.log.holdings.members.has(run);
    return ended.length + gave.length > 0 || dead.some(isMember);
  }

  /** Adds an entry with the news, which takes the wanted steps or others in their place. */
  private async post(wanted: readonly Step[]): Promise<void> {
    const { holders, members } = this.log.holdings;
    const { run } = this.me;
    const isFree = (step: Step) =>
      this.open.has(step.id) &&
      !this.held.has(step) &&
      !this.barred.has(step) &&
      !this.early.has(step) &&
      (holders.get(step.id)?.run ?? run) === run;
    let told: News | undefined;
    await this.append(() => {
      const taking = {
        wanted,
        isFree,
        unstarted: this.unstarted.size,
        members: members.size,
        now: this.ports.now(),
      };
      const steps = wanted.length > 0 ? this.chooser.choose(taking) : [];
      told = !this.isOver && (steps.length > 0 || this.hasNews) ? copyOf(this.news) : undefined;
      return told && { run, ...told, took: this.placesOf(steps) };
    });
    if (!told) return;
    // More may have come while the entry was being written.
    for (const part of NEWS_PARTS) this.news[part].splice(0, told[part].length);
    this.newsSince = this.hasNews ? this.ports.now() : Infinity;
  }

  private append(build: () => ShareEntry | undefined): Promise<void> {
    const dated = () => {
      const entry = build();
      return entry && { ...entry, at: this.ports.now() };
    };
    return this.log.append(dated, this.listener, () => this.ports.syncJournal());
  }

  private placesOf(steps: readonly Step[]): Places {
    return Object.fromEntries(steps.map((step) => [step.id, this.queue.placesOf(step)]));
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    this.turn = this.turn.then(async () => {
      if (!this.isOver) await work().catch((error) => this.recover(error, work));
    });
    return this.turn;
  }

  private async recover(error: unknown, work: () => Promise<void>): Promise<void> {
    if (!(error instanceof LogFault)) throw error;
    try {
      const isAlone = !this.hasCompany && this.log.holdings.members.has(this.me.run);
      if (error.kind !== 'missing' || !isAlone) throw error;
      await this.startNewLog(error);
      await work();
    } catch (fault) {
      if (!(fault instanceof LogFault)) throw fault;
      this.isOver = true;
      this.ports.tell({ type: 'fault', fault });
    }
  }

  /** A run that is alone goes on when its records are deleted. */
  private async startNewLog(loss: LogFault): Promise<void> {
    const took = this.placesOf([...this.held]);
    await this.log.open();
    await this.append(() => {
      if (this.log.holdings.members.size > 0) throw loss;
      return { run: this.me.run, joins: this.me, took };
    });
  }

  private forget(step: Step): void {
    this.open.delete(step.id);
    for (const steps of [this.parked, this.held, this.unstarted, this.barred, this.early]) steps.delete(step);
  }

  private free(step: Step): void {
    if (!this.barred.has(step) && !this.early.has(step) && this.parked.delete(step)) this.queue.unpark(step);
  }

  /** Takes another run's end for the step's, or frees the step, or waits to hear of a step before it. */
  private judge(step: Step, end: SharedEnd, by: Member): void {
    this.early.delete(step);
    const isResult = this.queue.endElsewhere(step, end, by);
    const need = isResult ? undefined : this.queue.needsOf(step).findLast((one) => this.parked.has(one));
    if (need) {
      this.early.set(step, { end, by });
      addTo(this.earlyAfter, need, step);
    } else if (isResult) this.forget(step);
    else this.free(step);
  }

  private judgeAfter(first: Step): void {
    const needs = [first];
    for (const need of needs) {
      if (this.parked.has(need)) continue;
      const steps = this.earlyAfter.get(need) ?? [];
      this.earlyAfter.delete(need);
      for (const step of steps) {
        const heard = this.early.get(step);
        if (heard) this.judge(step, heard.end, heard.by);
        needs.push(step);
      }
    }
  }

  private took(id: string, step?: Step): void {
    // It has ended here since the entry was made up.
    if (!step) this.news.gave.push(id);
    else if (!this.held.has(step)) {
      this.held.add(step);
      this.unstarted.set(step, this.ports.now());
    }
  }

  private readonly listener: ShareListener = {
    read: (entry, member) => member.run === this.me.run || this.ports.onlooker?.read(entry, member),
    taken: (id, places, member) => {
      const step = this.open.get(id);
      if (member.run === this.me.run) return this.took(id, step);
      this.ports.onlooker?.taken(id, places, member);
      if (!step) return;
      this.early.delete(step);
      this.parked.add(step);
      this.queue.park(step);
    },
    freed: (id) => {
      this.ports.onlooker?.freed(id);
      const step = this.open.get(id);
      if (!step) return;
      this.free(step);
      this.judgeAfter(step);
    },
    ended: (end, member) => {
      if (member.run === this.me.run) return;
      this.ports.onlooker?.ended(end, member);
      const step = this.open.get(end.id);
      if (!step) return;
      this.judge(step, end, member);
      this.judgeAfter(step);
    },
    died: (member) => {
      if (member.run === this.me.run) {
        this.isOver = true;
        return this.ports.tell({ type: 'declared-dead' });
      }
      const names = this.log.holdings.heldBy(member.run).flatMap((id) => this.open.get(id)?.name ?? []);
      this.ports.tell({ type: 'died', member, names });
    },
  };
}

const NEWS_PARTS = ['dead', 'ended', 'gave'] as const;

function noNews(): News {
  return { dead: [], ended: [], gave: [] };
}

function copyOf({ dead, ended, gave }: News): News {
  return { dead: [...dead], ended: [...ended], gave: [...gave] };
}

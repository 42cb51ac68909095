import type { Allocation } from '../allocation/allocation.ts';
import { maxOf, unique } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import { addForeign } from '../ledger/foreign.ts';
import { type Account, type Claim, claimsOf, elder, type Ledger, type Others } from '../ledger/ledger.ts';
import type { Backlog } from '../placement/backlog.ts';
import { place } from '../placement/place.ts';
import { type NodeSet, Pool } from '../placement/pool.ts';
import { freePort } from '../placement/ports.ts';
import { type Decision, decide, placeTogether, type Start } from '../placement/schedule.ts';
import { shortageOf } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import type { GpuMeter } from '../probe/gpu-meter.ts';
import type { RunOptions } from '../request/options.ts';
import type { Wait } from './events.ts';
import { ForeignWatch } from './foreign-watch.ts';

export interface Grant extends Start {
  claim: Claim;
  serial: number;
  /** A foreign step seems to be in its way, and Slurm is to decide. */
  isTrial: boolean;
}

export interface Setting {
  allocation: Allocation;
  ledger: Ledger;
  options: RunOptions;
  steps: readonly Step[];
  runId: string;
  gpus?: GpuMeter;
}

type Look = Decision & { isTrial: boolean; at: number };

/** Starting a process takes milliseconds, and between batches costep must read output and hear signals. */
const BATCH = 32;
const MEASURE_SECONDS = 1;
/** A step can stay in Slurm's list for a moment after its srun has exited. */
const REMEMBERED_CLAIMS = 256;

/** Decides, with the ledger, which of this run's steps may start. */
export class Admission {
  readonly foreign: ForeignWatch;
  /** When the next start is allowed by `--stagger`. */
  notBefore = 0;
  /** For each shape that has no room, its most urgent step. */
  blocked: Step[] = [];
  private readonly claims = new Map<string, Claim>();
  private readonly released: string[] = [];
  private others: Others = {};
  private head: Decision['head'];
  private isDirty = false;
  /** Since when the step that the ledger shows as waiting has done so. */
  private posted?: number;
  private serial = 0;
  private lastStart = 0;

  constructor(
    private readonly setting: Setting,
    private readonly backlog: Backlog,
    public nodeSet: NodeSet,
  ) {
    const isShared = setting.steps.some(({ shape }) => shape.hold === 'shared');
    this.foreign = new ForeignWatch(setting.allocation, isShared, () => [
      ...this.claims.keys(),
      ...this.released,
      ...claimsOf(setting.ledger.others()).map(({ id }) => id),
    ]);
  }

  /** Claims what can start now, and brings the ledger up to date. With no slots it only does that. */
  async admit(slots: number, isHeldBack: (step: Step) => boolean): Promise<Grant[]> {
    const { ledger } = this.setting;
    if (slots > 0 && this.backlog.hasReady) await this.survey();
    const glance = () => this.look(ledger.others(), slots, isHeldBack);
    // Most looks of a waiting process change nothing, and need no lock.
    const quiet = this.isDirty ? undefined : glance();
    if (quiet?.starts.length === 0 && this.waiter(quiet)?.since === this.posted) {
      this.adopt(quiet);
      return [];
    }
    if (this.foreign.isStale && (quiet ?? glance()).starts.length > 0) await this.foreign.look();

    let grants: Grant[] = [];
    await ledger.update((others) => {
      const look = this.look(others, slots, isHeldBack);
      this.adopt(look);
      grants = this.claim(look);
      const waiter = this.waiter(look);
      [this.isDirty, this.posted] = [false, waiter?.since];
      return { claims: [...this.claims.values()], waiter };
    });
    return grants;
  }

  /** Whether another process could make room for a blocked step, as of the last look. */
  get waitsOnOthers(): boolean {
    return this.blocked.length > 0 && Object.keys(this.others).length > 0;
  }

  /** How many other processes had waited longer, at the last look. */
  get placeInLine(): number {
    const since = this.head?.since ?? 0;
    return Object.values(this.others).filter(({ waiter }) => waiter && waiter.since < since).length;
  }

  noteProcesses(claim: Claim, processes: string[]): void {
    claim.processes = processes;
    this.isDirty = true;
  }

  release({ id }: Claim): void {
    this.claims.delete(id);
    if (this.released.push(id) > REMEMBERED_CLAIMS) this.released.shift();
    this.isDirty = true;
  }

  /** Whether a blocked step would still be so once all of costep's own steps had ended. */
  isBlockedFromOutside({ shape }: Step): boolean {
    if (this.foreign.steps.length === 0 && !shape.gpuMiB) return false;
    return !place(
      this.withForeign(new Pool(this.nodeSet, [], this.setting.gpus?.budgetAfter(this.allClaims()))),
      shape,
    );
  }

  explain(step: Step): Wait {
    const { shape } = step;
    const claims = this.allClaims();
    const holders = claims.filter(({ hold }) => hold !== 'none').map(({ name }) => name);
    const pool = this.poolOf(claims);
    const fits = this.isTogether
      ? placeTogether(this.backlog.ready.flat(), this.poolOf(claims))
      : place(pool, shape);
    if (
      this.foreign.steps.length > 0 &&
      (this.isTogether
        ? fits
        : !place(this.withForeign(this.poolOf(claims)), shape) && (fits || this.isBlockedFromOutside(step)))
    ) {
      return { kind: 'foreign', steps: this.foreign.steps };
    }
    if (this.isTogether) return { kind: 'together', holders };
    if (fits)
      return {
        kind: 'turn',
        behind: elder(this.others, this.head?.since ?? Infinity)?.name ?? this.head?.step.name ?? '',
      };
    const shortage = shortageOf(pool, shape);
    const { gpus } = this.setting;
    if (!gpus || !shape.gpuMiB || !shortage.lacking.includes('gpus'))
      return { kind: 'room', shortage, holders: unique(holders) };
    return { kind: 'gpu-memory', best: gpus.bestOffer(pool, shape, claims), fault: gpus.fault, shortage };
  }

  /** Looks at what the ledger does not know of: foreign steps, and free GPU memory. */
  private async survey(): Promise<void> {
    const { gpus } = this.setting;
    await this.foreign.keepUp();
    const wantsMemory = this.backlog.ready.some(([step]) => step?.shape.gpuMiB);
    if (gpus && wantsMemory && (this.isDirty || now() - gpus.measuredAt >= MEASURE_SECONDS * 0.9))
      await gpus.measure();
  }

  /** `--together` binds the first start. A retry goes by itself. */
  private get isTogether(): boolean {
    return Boolean(this.setting.options.together) && this.serial === 0;
  }

  private look(others: Others, free: number, isHeldBack: (step: Step) => boolean): Look {
    const at = now();
    this.others = others;
    const { stagger } = this.setting.options;
    const claims = this.allClaims();
    // Starts are spaced across processes too, as those of `costep run --stagger 30s ... &` in a loop.
    this.notBefore = stagger
      ? Math.max(
          this.lastStart,
          maxOf(claims, ({ since }) => since),
        ) + stagger
      : 0;
    const slots = Math.min(free, !stagger ? BATCH : now() >= this.notBefore ? 1 : 0);
    const choose = (pool: Pool, limit: number): Decision => {
      if (!this.isTogether) {
        const since = this.head?.since ?? Infinity;
        return decide(this.backlog, {
          pool,
          holders: claims,
          now: at,
          slots: limit,
          head: this.head,
          elder: elder(others, since),
          isHeldBack,
        });
      }
      const steps = this.backlog.ready.flat().sort((a, b) => a.index - b.index);
      const starts = placeTogether(steps, pool);
      const [step] = steps;
      return starts || !step
        ? { starts: starts ?? [], blocked: [] }
        : { starts: [], blocked: [step], head: this.head ?? { step, since: at } };
    };
    const decision: Decision =
      slots > 0 && this.backlog.hasReady
        ? choose(this.withForeign(this.poolOf(claims)), slots)
        : { starts: [], blocked: [] };
    // A trial takes a second, so it comes on a later look than the one that tells the user of the wait.
    const mayTry =
      decision.starts.length === 0 && this.head && decision.head && this.foreign.mayTry && !this.isTogether;
    const trial = mayTry ? choose(this.poolOf(claims), 1).starts : [];
    const { starts, blocked, head } = decision;
    return { starts: [...starts, ...trial], blocked, head, isTrial: trial.length > 0, at };
  }

  private adopt({ head, blocked, isTrial }: Look): void {
    [this.head, this.blocked] = isTrial ? [undefined, []] : [head, blocked];
  }

  private claim({ starts, isTrial, at }: Look): Grant[] {
    const { allocation, runId } = this.setting;
    const ports = new Set(this.allClaims().map(({ port }) => port));
    if (isTrial) this.foreign.tried();
    return starts.map(({ step, placement }) => {
      const serial = this.serial++;
      const id = `${allocation.inside?.claim ? `${allocation.inside.claim}.` : ''}${runId}-${serial}`;
      const { estimate } = step.options;
      this.lastStart = at;
      const claim = {
        id,
        name: step.name,
        hold: placement.hold,
        shares: placement.shares,
        since: at,
        endsAt: estimate && at + estimate,
        port: freePort(id, ports),
        processes: [],
      };
      ports.add(claim.port);
      this.claims.set(id, claim);
      this.backlog.take(step);
      return { step, placement, claim, serial, isTrial };
    });
  }

  /** Other processes give way only to a step that costep's own claims keep waiting. */
  private waiter({ head }: Look): Account['waiter'] {
    const isInLine =
      head && this.foreign.steps.length === 0 && !this.isBlockedFromOutside(head.step) && !this.isTogether;
    return isInLine ? { name: head.step.name, shape: head.step.shape, since: head.since } : undefined;
  }

  private allClaims(): Claim[] {
    return [...this.claims.values(), ...claimsOf(this.others)];
  }

  private poolOf(claims: Claim[]): Pool {
    return new Pool(this.nodeSet, claims, this.setting.gpus?.budget(claims));
  }

  private withForeign(pool: Pool): Pool {
    for (const step of this.foreign.steps) addForeign(pool, step);
    return pool;
  }
}

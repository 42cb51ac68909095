import { chooseStarts, chooseTogether, type Head, type Schedule, type Start } from '../placement/schedule.ts';
import { claimsGpuMemory, type Shape } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import { isBlockedFromOutside } from './obstacles.ts';
import type { Claim, NamedWaiter } from './ports.ts';
import type { RunState } from './run-state.ts';

export interface AdmittedStep extends Start {
  claim: Claim;
  serial: number;
  /** A foreign step seems to be in its way, and Slurm is to decide. */
  isTrial?: boolean;
}

type Pass = Schedule & { isTrial?: boolean };

/** Starting a process takes milliseconds, and between batches costep must read output and hear signals. */
const BATCH = 32;
const MEASURE_SECONDS = 1;

/** Decides, with the ledger, which of this run's steps may start. */
export class Admission {
  /** For each shape that has no room, its most urgent step. */
  blocked: Step[] = [];
  /** The step that is first in line. It keeps its turn through passes that never reach it, as under `--max-parallel`. */
  head?: Head;
  private serial = 0;
  private measuredAt = -Infinity;

  constructor(private readonly run: RunState) {}

  /** `--together` binds the first start. A retry goes by itself. */
  get isTogether(): boolean {
    return Boolean(this.run.settings.together) && this.serial === 0;
  }

  /** When `--stagger` allows the next start. It counts other processes' starts too. */
  get notBefore(): number {
    const { settings, claims } = this.run;
    return settings.stagger ? claims.lastStart + settings.stagger : -Infinity;
  }

  /** The shapes that must all fit for a step to start. */
  shapesWith(step: Step): Shape[] {
    return (this.isTogether ? this.run.backlog.ready : [step]).map(({ shape }) => shape);
  }

  /** Claims what can start now, and brings the ledger up to date. With no slots it only does that. */
  async admit(slots: () => number, isHeldBack: (step: Step) => boolean): Promise<AdmittedStep[]> {
    const { backlog, claims, foreign } = this.run;
    if (slots() > 0 && backlog.hasReady) await this.refresh();
    // Most passes of a waiting process change nothing, and need no lock.
    if (!claims.isDirty || foreign.isStale) {
      const dryRun = this.schedulingPass(slots(), isHeldBack);
      for (const { holder } of dryRun.starts) claims.occupancy.remove(holder);
      if (dryRun.starts.length === 0 && claims.isPosted(this.waiterOf(dryRun))) {
        this.adopt(dryRun);
        return [];
      }
      if (dryRun.starts.length > 0 && foreign.isStale) await foreign.refresh();
    }
    let admitted: AdmittedStep[] = [];
    const fault = await this.run.ports.ledger.locked(() => {
      const pass = this.schedulingPass(slots(), isHeldBack);
      this.adopt(pass);
      admitted = this.claim(pass);
      claims.post(this.waiterOf(pass));
    });
    if (fault) this.run.halt(fault.path, fault.reason);
    return admitted;
  }

  /** Asks for what the ledger does not know of: foreign steps, and free GPU memory. */
  private async refresh(): Promise<void> {
    const { backlog, claims, clock, foreign, nodes } = this.run;
    const { gpuMemory } = this.run.ports;
    await foreign.keepUp();
    const isDue = claims.isDirty || clock.now() - this.measuredAt >= MEASURE_SECONDS * 0.9;
    if (!gpuMemory || !isDue || !backlog.readyByShape.some(({ shape }) => claimsGpuMemory(shape))) return;
    await gpuMemory.measure(new Set(nodes.usable.index.keys()));
    this.measuredAt = clock.now();
  }

  private schedulingPass(freeSlots: number, isHeldBack: (step: Step) => boolean): Pass {
    const { backlog, claims, clock, foreign, nodes, settings } = this.run;
    const { gpuMemory, ledger } = this.run.ports;
    const now = clock.now();
    claims.refresh();
    if (freeSlots <= 0 || !backlog.hasReady || foreign.isUnknown) return { starts: [], blocked: [] };
    // Other processes go on giving way to a step that only `--stagger` keeps from its next try.
    if (now < this.notBefore) return { starts: [], blocked: [], head: this.waitingHead };
    const slots = Math.min(freeSlots, settings.stagger ? 1 : BATCH);
    if (gpuMemory) claims.occupancy.setBudget(gpuMemory.budget(claims.all));

    const { occupancy } = claims;
    const head = this.waitingHead;
    const oldestWaiter = nodes.asSeenHere(ledger.oldestWaiter(head?.since ?? Infinity));
    const situation = { occupancy, now, slots, head, oldestWaiter, isHeldBack };
    const schedule = foreign.within(occupancy.pool, () =>
      this.isTogether ? chooseTogether(backlog.ready, situation) : chooseStarts(backlog, situation),
    );
    const mayTry = schedule.starts.length === 0 && schedule.head && foreign.mayTry && !this.isTogether;
    const trial = mayTry ? chooseStarts(backlog, { ...situation, slots: 1 }).starts : [];
    return trial.length > 0 ? { starts: trial, blocked: [], isTrial: true } : schedule;
  }

  private get waitingHead(): Head | undefined {
    return this.head && this.run.backlog.isReady(this.head.step) ? this.head : undefined;
  }

  private adopt({ head, blocked }: Pass): void {
    [this.head, this.blocked] = [head ?? this.waitingHead, blocked];
  }

  private claim({ starts, isTrial }: Pass): AdmittedStep[] {
    const { backlog, claims, foreign } = this.run;
    if (isTrial) foreign.startedTrial();
    return starts.map((start) => {
      const serial = this.serial++;
      const claim = claims.claim(`${this.run.settings.claimPrefix}-${serial}`, start);
      backlog.take(start.step);
      if (start.step === this.head?.step) this.head = undefined;
      return { step: start.step, placement: start.placement, claim, serial, isTrial };
    });
  }

  /** Other processes give way only to a step that could start once they have. */
  private waiterOf({ head }: Pass): NamedWaiter | undefined {
    if (!head) return undefined;
    const { foreign, nodes } = this.run;
    const shapes = this.shapesWith(head.step).map((shape) => nodes.keepToUsable(shape));
    const awaitsTrial = foreign.steps.length > 0 && foreign.areUnproven && !this.isTogether;
    const isInLine = awaitsTrial || !isBlockedFromOutside(this.run, shapes);
    return isInLine ? { name: head.step.name, shapes, since: head.since } : undefined;
  }
}

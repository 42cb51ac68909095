import type { Suspension } from '../slurm/scontrol.ts';
import type { Clock, Site } from './ports.ts';

const WHILE_SUSPENDED_SECONDS = 5;

/** Time as the job has it, which stands still under `scontrol suspend`. Slurm is asked only when a deadline comes. */
export class JobTime {
  /** How long the job had been suspended in all, at each moment at which that was seen to have grown. */
  private readonly totals: { at: number; seconds: number }[] = [];
  private asking?: Promise<Suspension | undefined>;

  constructor(
    private readonly clock: Clock,
    private readonly site: Site,
  ) {}

  /** As `Clock.after`, leaving out suspended time. */
  after(seconds: number, action: () => void): () => void {
    let isCancelled = false;
    let cancelTimer = () => {};
    const arm = (from: number, left: number, pause = left) => {
      cancelTimer = this.clock.after(pause, () => void check(from, left));
    };
    const check = async (from: number, left: number) => {
      const now = this.clock.now();
      const suspended = await this.suspendedSince(from);
      if (isCancelled) return;
      const rest = left + suspended - (now - from);
      if (suspended === Infinity) arm(from, left, WHILE_SUSPENDED_SECONDS);
      else if (suspended > 0 && rest > 0) arm(this.clock.now(), rest);
      else action();
    };
    arm(this.clock.now(), seconds);
    return () => {
      isCancelled = true;
      cancelTimer();
    };
  }

  /**
   * `Infinity` while the job is suspended. Slurm tells only a total and the last resumption, so a suspension
   * before `from` that went unseen counts too, which errs on the side of the step.
   */
  async suspendedSince(from: number): Promise<number> {
    this.asking ??= this.site.suspension().finally(() => {
      this.asking = undefined;
    });
    const suspension = await this.asking;
    if (!suspension) return 0;
    if (suspension.isSuspended) return Infinity;
    const { totalSeconds, resumedSecondsAgo } = suspension;
    const now = this.clock.now();
    const before = this.totals.findLast(({ at }) => at <= from)?.seconds ?? 0;
    if (totalSeconds !== this.totals.at(-1)?.seconds) this.totals.push({ at: now, seconds: totalSeconds });
    return Math.max(0, Math.min(totalSeconds - before, now - resumedSecondsAgo - from));
  }
}

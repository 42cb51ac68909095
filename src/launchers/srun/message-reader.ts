import { type LaunchCause, OUT_OF_MEMORY_CODE } from '../../engine/causes.ts';
import type { RankFailure, SrunMessage } from '../../slurm/messages.ts';
import { blame, type ExitReason, TERMINATED } from '../blame.ts';

/** As srun reports it where the kernel did the killing. */
export const OUT_OF_MEMORY: ExitReason = {
  code: OUT_OF_MEMORY_CODE,
  cause: { kind: 'exited', code: OUT_OF_MEMORY_CODE, signal: 'Out Of Memory' },
};

/** Gathers what srun and slurmstepd say of one step, and reads from it how the step ended. */
export class SrunMessageReader {
  /** costep has sent the signal that ends the step, so what follows is no news. */
  isEnding = false;
  readonly failures: RankFailure[] = [];
  private turnedAway?: LaunchCause;
  private trouble?: string;
  /** OverMemoryKill ends such a step as scancel would. */
  private isOverMemory = false;
  private readonly unreachable: string[] = [];
  /** The controller was asked to end the step at once, or its job. */
  private isAborted = false;
  private cancelled?: { why?: string };
  /** The step was ended from outside, and not by `--kill-on-bad-exit`, which leaves the same line before 25.05. */
  wasEndedFirst = false;

  constructor(
    private readonly ranks: number,
    private readonly unfinishedCode?: number,
  ) {}

  get isTurnedAway(): boolean {
    return this.turnedAway !== undefined || this.unreachable.length > 0;
  }

  get lacksPort(): boolean {
    return this.turnedAway?.kind === 'port-taken';
  }

  /** Under PMIx and PMI2, MPI_Abort has the controller kill the step, which leaves the same lines as scancel does. */
  get mayBeMpiAbort(): boolean {
    return this.isAborted && !this.cancelled?.why && !this.isOverMemory && !this.trouble;
  }

  hear(message: SrunMessage): void {
    switch (message.type) {
      case 'refused': {
        const { reason, isTransient, why } = message;
        const kind = why === 'no-ports' ? 'port-taken' : why;
        this.turnedAway ??= kind ? { kind, reason } : { kind: 'refused', reason, isTransient };
        break;
      }
      case 'interconnect-full':
        this.turnedAway = { kind: 'interconnect-full', reason: message.reason };
        break;
      case 'unreachable':
        this.unreachable.push(message.host);
        this.trouble ??= message.reason;
        break;
      case 'node-failure':
        this.trouble ??= message.reason;
        break;
      case 'rank-failed':
        if (!this.isEnding || this.failures.length === 0) this.failures.push(message);
        break;
      case 'cancelled':
        if (this.isEnding || message.isForFailedRank) break;
        this.cancelled = message;
        this.wasEndedFirst ||= this.failures.length === 0;
        break;
      case 'over-memory':
        this.isOverMemory = true;
        break;
      case 'aborted':
        this.isAborted ||= !this.isEnding;
        this.wasEndedFirst ||= !this.isEnding && this.failures.length === 0;
    }
  }

  /** `code` is srun's own. */
  verdict(code: number): ExitReason {
    const { turnedAway, trouble, unreachable, cancelled, failures } = this;
    const failed = (cause: LaunchCause, fallback = 1) => ({
      code: code || fallback,
      cause,
      suspectsNode: true,
    });
    if (code !== 0 && turnedAway) return failed(turnedAway);
    if (trouble && unreachable.length > 0)
      return failed({ kind: 'unreachable', hosts: unreachable, reason: trouble });
    if (trouble) return failed({ kind: 'node-failure', reason: trouble });
    if (this.isOverMemory) return OUT_OF_MEMORY;
    // A program that tidies up on SIGTERM and exits 0 has still not finished its work.
    const wasTerminated =
      failures[0]?.code === TERMINATED && failures[0].signal !== undefined && this.ranks === 1;
    const isScancel = cancelled ? code === 0 || cancelled.why || this.wasEndedFirst || wasTerminated : false;
    const hasSaved = code === this.unfinishedCode;
    if (isScancel && !hasSaved) return failed({ kind: 'scancel', why: cancelled?.why }, TERMINATED);
    return blame({ ranks: this.ranks, code, failures, unfinishedCode: this.unfinishedCode });
  }
}

import type { Send } from './protocol.ts';

interface HeartbeatListener {
  send: Send;
  /** Called before each regular check. */
  beat: () => void;
  /** Called once for each silence that lasts this long. */
  silent: (seconds: number) => void;
}

const BEAT_SECONDS = 2;
const SILENT_SECONDS = 30;
/** A killed process takes no longer than this to give its memory back. */
const DYING_SECONDS = 30;
/** Whatever signals a whole worker takes less than this to get round its processes. */
export const SETTLE_MS = 100;

/** Asks a worker now and then whether all its lanes live, and puts the other questions that it must answer. */
export class Heartbeat {
  private readonly timer = setInterval(() => this.beat(), BEAT_SECONDS * 1000);
  private readonly waiting = new Map<number, (memoryKills: number) => void>();
  private serial = 0;
  /** Beats are counted, not seconds, so that a suspended job is not taken for a silent worker. */
  private missed = 0;
  /** The kills for memory that were put down to a task, or are too old for one. */
  private accountedKills = 0;
  /** The count at each of the last beats. */
  private readonly recentKills: number[] = [];

  constructor(private readonly listener: HeartbeatListener) {}

  get silentSeconds(): number {
    return this.missed * BEAT_SECONDS;
  }

  /**
   * Calls back if the worker still lives a moment from now. For a task that SIGKILL ended, `killsBefore` is the count of
   * the kernel's kills for memory at its start. It was one of them if one has come since, lately, and is no other task's.
   */
  confirm(killsBefore: number | undefined, callback: (wasForMemory: boolean) => void): void {
    const blame = (memoryKills: number) => {
      const notIts = Math.max(killsBefore ?? Infinity, this.accountedKills);
      if (memoryKills > notIts) this.accountedKills = notIts + 1;
      callback(memoryKills > notIts);
    };
    setTimeout(() => this.ask('check', blame), SETTLE_MS);
  }

  /** Calls back once the worker has reported every signal that it has had. */
  sync(callback: () => void): void {
    this.ask('sync', callback);
  }

  /** `memoryKills` comes only with the answer to a check. */
  answered(serial: number, memoryKills: number): void {
    if (serial === 0) this.missed = 0;
    if (serial === 0 && this.recentKills.push(memoryKills) > DYING_SECONDS / BEAT_SECONDS)
      this.accountedKills = Math.max(this.accountedKills, this.recentKills.shift() ?? 0);
    const callback = this.waiting.get(serial);
    this.waiting.delete(serial);
    callback?.(memoryKills);
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private ask(verb: 'check' | 'sync', callback: (memoryKills: number) => void): void {
    this.waiting.set(++this.serial, callback);
    this.listener.send(verb, String(this.serial));
  }

  private beat(): void {
    if (this.silentSeconds === SILENT_SECONDS) this.listener.silent(SILENT_SECONDS);
    this.listener.beat();
    if (this.missed++ === 0) this.listener.send('check', '0');
  }
}

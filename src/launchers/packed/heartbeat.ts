import type { Send } from './protocol.ts';

export interface HeartbeatListener {
  send: Send;
  /** Called before each regular check. */
  beat: () => void;
  /** Called once for each silence that lasts this long. */
  silent: (seconds: number) => void;
}

const BEAT_SECONDS = 2;
const SILENT_SECONDS = 30;
/** Whatever signals a whole worker takes less than this to get round its processes. */
export const SETTLE_MS = 100;

/** Asks a worker now and then whether all its lanes live, and puts the other questions that it must answer. */
export class Heartbeat {
  private readonly timer = setInterval(() => this.beat(), BEAT_SECONDS * 1000);
  private readonly waiting = new Map<number, (memoryKills: number) => void>();
  private serial = 0;
  /** Beats are counted, not seconds, so that a suspended job is not taken for a silent worker. */
  private missed = 0;
  private memoryKills = 0;

  constructor(private readonly listener: HeartbeatListener) {}

  get silentSeconds(): number {
    return this.missed * BEAT_SECONDS;
  }

  /**
   * Calls back if the worker still lives a moment from now, and says whether the kernel has killed for memory.
   * The worker counts such kills from its start, and each is put down to one task that `wasKilled`.
   */
  confirm(wasKilled: boolean, callback: (wasForMemory: boolean) => void): void {
    const blame = (memoryKills: number) => {
      const wasForMemory = wasKilled && memoryKills > this.memoryKills;
      if (wasForMemory) this.memoryKills++;
      callback(wasForMemory);
    };
    setTimeout(() => this.ask('check', blame), SETTLE_MS);
  }

  /** Calls back once the worker has reported every signal that it has had. */
  sync(callback: () => void): void {
    this.ask('sync', callback);
  }

  /** `memoryKills` comes only with the answer to a check. */
  answered(serial: number, memoryKills = 0): void {
    if (serial === 0) this.missed = 0;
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

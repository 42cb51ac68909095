export interface PulseListener {
  send: (line: string) => void;
  /** Called before each regular check. */
  beat: () => void;
  /** Called once for each silence that lasts this long. */
  silent: (seconds: number) => void;
}

const BEAT_SECONDS = 2;
const SILENT_SECONDS = 30;
/** Whatever kills a whole worker takes less than this to get round its processes. */
const SETTLE_MS = 100;

/** Asks a worker now and then whether all its lanes live. */
export class Pulse {
  private readonly timer = setInterval(() => this.beat(), BEAT_SECONDS * 1000);
  private readonly waiting = new Map<
    number,
    { wasKilled: boolean; callback: (wasForMemory: boolean) => void }
  >();
  private serial = 0;
  /** Beats are counted, not seconds, so that a suspended job is not taken for a silent worker. */
  private missed = 0;
  private memoryKills = 0;

  constructor(private readonly listener: PulseListener) {}

  get silentSeconds(): number {
    return this.missed * BEAT_SECONDS;
  }

  /** Calls back if the worker still lives a moment from now, and says whether the kernel has killed for memory. */
  confirm(wasKilled: boolean, callback: (wasForMemory: boolean) => void): void {
    setTimeout(() => {
      this.waiting.set(++this.serial, { wasKilled, callback });
      this.listener.send(`check ${this.serial}`);
    }, SETTLE_MS);
  }

  /** `memoryKills` counts from the worker's start. Each is put down to one task. */
  answered(serial: number, memoryKills: number): void {
    this.missed = 0;
    const asker = this.waiting.get(serial);
    if (!asker) return;
    this.waiting.delete(serial);
    const wasForMemory = asker.wasKilled && memoryKills > this.memoryKills;
    if (wasForMemory) this.memoryKills++;
    asker.callback(wasForMemory);
  }

  stop(): void {
    clearInterval(this.timer);
  }

  private beat(): void {
    if (this.silentSeconds === SILENT_SECONDS) this.listener.silent(SILENT_SECONDS);
    this.listener.beat();
    if (this.missed++ === 0) this.listener.send('check 0');
  }
}

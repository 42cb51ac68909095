import { Prefixer } from './lines.ts';
import type { Sink, Source } from './sinks.ts';

export interface Writer {
  write: (bytes: Buffer) => void;
  end: () => void;
}

/** A progress bar is shown after the first pause, and then ever more rarely, so that a day of it is a short log. */
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 30_000;

/** Writes whole lines behind a prefix, and now and then the newest state of a progress bar. */
export function lineWriter(sink: Sink, prefix: string, source: Source): Writer {
  const prefixer = new Prefixer(prefix);
  let pause = FIRST_PAUSE_MS;
  let timer: NodeJS.Timeout | undefined;
  const redraw = () => {
    timer = undefined;
    const state = prefixer.redraw();
    if (state) pause = Math.min(LONGEST_PAUSE_MS, pause * 1.5);
    sink.write(state, source);
  };
  return {
    write(bytes) {
      sink.write(prefixer.push(bytes), source);
      if (!timer && prefixer.isRedrawn) timer = setTimeout(redraw, pause);
    },
    end() {
      clearTimeout(timer);
      sink.write(prefixer.end());
    },
  };
}

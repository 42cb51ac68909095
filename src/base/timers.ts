const LONGEST_MS = 2 ** 31 - 1;

/** `setTimeout` fires at once when given more than 24 days. Returns the function that cancels it. */
export function after(seconds: number, action: () => void): () => void {
  let timer: NodeJS.Timeout;
  const arm = (ms: number) => {
    timer = ms > LONGEST_MS ? setTimeout(arm, LONGEST_MS, ms - LONGEST_MS) : setTimeout(action, ms);
  };
  arm(Math.max(0, seconds * 1000));
  return () => clearTimeout(timer);
}

/** Seconds since 1970, the unit of every time in costep. */
export function now(): number {
  return Date.now() / 1000;
}

export const systemClock = { now, after, settle: () => new Promise<void>((done) => setImmediate(done)) };

/** costep's own words go to standard error. */
export function say(message: string): void {
  process.stderr.write(asSaid(message));
}

export function asSaid(message: string): string {
  return `costep: ${message.replaceAll('\n', '\n  ')}\n`;
}

/** Awaits `work`, and says `message` if that takes long enough to be noticed. */
export async function sayIfSlow<T>(message: string, work: Promise<T>, afterMs = 3000): Promise<T> {
  const timer = setTimeout(() => say(message), afterMs);
  try {
    return await work;
  } finally {
    clearTimeout(timer);
  }
}

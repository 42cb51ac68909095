/** costep's own words go to standard error. A live display takes them over while it is shown. */
let write = (text: string): void => void process.stderr.write(text);

export function say(message: string): void {
  write(`costep: ${message.replaceAll('\n', '\n  ')}\n`);
}

/** Sends costep's words through `writer`, until the returned function is called. */
export function speakThrough(writer: (text: string) => void): () => void {
  const previous = write;
  write = writer;
  return () => {
    write = previous;
  };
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

const QUIET_SECONDS = 1;

let timer: NodeJS.Timeout | undefined;

/**
 * Gives the garbage of start-up back to the system once the line has settled, since each waiting or running line
 * counts against the job's memory. Only the inspector's collection also shrinks the heap. It opens no port.
 */
export function releaseMemorySoon(): void {
  if (!process.features.inspector) return;
  clearTimeout(timer);
  timer = setTimeout(() => {
    const session = new (process.getBuiltinModule('node:inspector').Session)();
    session.connect();
    // To disconnect inside the callback would deadlock.
    session.post('HeapProfiler.collectGarbage', () => setImmediate(() => session.disconnect()));
  }, QUIET_SECONDS * 1000).unref();
}

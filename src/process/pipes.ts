import { closeSync, constants, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { range } from '../base/lists.ts';
import { bashCommand } from '../base/shell.ts';
import { stateFolder } from '../ledger/location.ts';
import { mostSparePipes } from './headroom.ts';

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = constants;

/** Making pipes takes a process, so each batch is twice the last. */
const FIRST_BATCH = 8;

const stock: [read: number, write: number][] = [];
let batch = FIRST_BATCH;

/**
 * A real pipe for a child's output. Node.js offers only sockets, on which `> /dev/stderr` fails, and
 * through which srun, writing a line at a time, takes twice as long. The caller closes `writeEnd`.
 */
export function takePipe(): { reader: Socket; writeEnd: number } {
  if (stock.length === 0) restock();
  const [fd, writeEnd] = stock.pop() as [number, number];
  const reader = new Socket({ fd, writable: false }).on('error', () => {});
  return { reader: reader.prependOnceListener('end', () => recycle(fd)), writeEnd };
}

/** A pipe that has ended is empty and has no writer, so it can serve the next step. */
function recycle(fd: number): void {
  try {
    if (stock.length < mostSparePipes()) stock.push(bothEnds(`/proc/self/fd/${fd}`));
  } catch {
    // With no descriptor to spare it is not kept.
  }
}

function bothEnds(path: string): [read: number, write: number] {
  const read = openSync(path, O_RDONLY | O_NONBLOCK);
  try {
    return [read, openSync(path, O_WRONLY)];
  } catch (error) {
    closeSync(read);
    throw error;
  }
}

/** Named pipes, which lose their names once they are open. */
function restock(): void {
  const folder = stateFolder(process.env);
  const paths = range(Math.min(batch, mostSparePipes())).map((n) =>
    join(folder, `pipe-${process.pid}-${Date.now()}-${n}`),
  );
  const [bash = '', ...args] = bashCommand('command -p mkfifo -m 600 -- "$@"', 'costep', ...paths);
  try {
    const { failed, stderr, code } = execaSync(bash, args, { reject: false, extendEnv: false, env: {} });
    if (failed)
      throw Object.assign(new Error(stderr?.split('\n')[0] || 'mkfifo failed'), {
        syscall: 'mkfifo',
        code,
        path: folder,
      });
    for (const path of paths) stock.push(bothEnds(path));
  } finally {
    for (const path of paths) rmSync(path, { force: true });
  }
  batch = Math.min(mostSparePipes(), batch * 2);
}

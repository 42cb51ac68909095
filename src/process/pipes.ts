import { closeSync, constants, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { orUndefined } from '../base/errors.ts';
import { range } from '../base/lists.ts';
import { bashCommand } from '../base/shell.ts';
import { stateFolder } from '../ledger/location.ts';
import { MOST_SPARE_PIPES } from './headroom.ts';

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = constants;

const stock: [read: number, write: number][] = [];
/** Making pipes takes a process, so each batch is twice the last. */
let batch = 8;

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
  // With no descriptor to spare it is not kept.
  if (stock.length < MOST_SPARE_PIPES) orUndefined(() => stock.push(bothEnds(`/proc/self/fd/${fd}`)));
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
  const paths = range(Math.min(batch, MOST_SPARE_PIPES)).map((n) =>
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
  batch *= 2;
}

import { closeSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { execa, type Options } from 'execa';
import { EXIT, reasonOf } from '../base/errors.ts';
import { signalIfThere } from '../base/processes.ts';
import type { Environment } from '../base/tool.ts';
import { signalCode } from '../supervise/outcome.ts';
import { takePipe } from './pipes.ts';

/** A `pipe` is one of Node's sockets. A `fifo` is a real pipe, for output only. */
export type Stdio = 'pipe' | 'fifo' | 'inherit' | 'ignore';

export interface Child {
  pid?: number;
  /** As `kill` takes it: its process group when it has one of its own, or else itself. */
  target?: number;
  stdin?: Writable;
  /** By descriptor. */
  streams: (Readable | undefined)[];
  /** Settles when the process exits. `fault` says why it could not be started. */
  exited: Promise<{ code: number; fault?: string }>;
  /** Settles when all that it wrote has been read as well. */
  drained: Promise<void>;
  /** Signals its `target`. */
  signal: (signal: NodeJS.Signals) => void;
}

/** How long a finished child's pipes may stay open and silent, held by something that it left behind. */
const LINGER_MS = 1000;

/**
 * Starts a process. Unless it needs the terminal it gets a session of its own, so that Ctrl-C reaches
 * only costep, which then stops each step in the way that lets its ranks tidy up.
 */
export function startChild(
  [file = '', ...args]: string[],
  options: { env: Environment; cwd?: string; stdio: Stdio[]; needsTerminal?: boolean },
): Child {
  const detached = !options.needsTerminal;
  let fifos: (ReturnType<typeof takePipe> | undefined)[];
  try {
    fifos = options.stdio.map((how) => (how === 'fifo' ? takePipe() : undefined));
  } catch (error) {
    const exited = Promise.resolve({ code: EXIT.cannotWrite, fault: reasonOf(error) });
    return { streams: [], exited, drained: Promise.resolve(), signal() {} };
  }
  const stdio = options.stdio.map((how, n) => fifos[n]?.writeEnd ?? how) as unknown as Options['stdio'];
  const subprocess = execa(file, args, {
    env: options.env,
    cwd: options.cwd,
    stdio,
    detached,
    extendEnv: false,
    buffer: false,
    reject: false,
  });
  for (const fifo of fifos) if (fifo) closeSync(fifo.writeEnd);
  const { pid } = subprocess;
  const pipes = subprocess.stdio as unknown as (Readable | null)[];
  const streams = options.stdio.map((how, descriptor) =>
    pid && how === 'pipe' && descriptor > 0 ? (pipes[descriptor] ?? undefined) : fifos[descriptor]?.reader,
  );
  const target = pid && (detached ? -pid : pid);
  const signal = (name: NodeJS.Signals) => void (target && signalIfThere(target, name));
  const exited = new Promise<{ code: number; fault?: string }>((done) => {
    subprocess.once('exit', (code, name) => done({ code: name ? signalCode(name) : (code ?? 1) }));
    if (!pid)
      void subprocess.then((result) =>
        done({ code: result.code === 'ENOENT' ? 127 : 126, fault: reasonOf(result.originalMessage) }),
      );
  });
  const drained = exited.then(async () => {
    // As Slurm does at the end of a step, end what the program left running.
    if (detached) signal('SIGTERM');
    const wereClosed = await Promise.all(streams.map((stream) => stream && closing(stream)));
    if (wereClosed.includes(false)) signal('SIGKILL');
  });
  return { pid, target, stdin: subprocess.stdin ?? undefined, streams, exited, drained, signal };
}

/** Whether the stream ended by itself. */
function closing(stream: Readable): Promise<boolean> {
  return new Promise((done) => {
    if (stream.closed) return done(true);
    let [isQuiet, gaveUp] = [false, false];
    const timer = setInterval(() => {
      gaveUp = isQuiet && !stream.isPaused();
      if (gaveUp) stream.destroy();
      isQuiet = !stream.isPaused();
    }, LINGER_MS / 2);
    stream.prependListener('data', () => {
      isQuiet = false;
    });
    stream.once('close', () => {
      clearInterval(timer);
      done(!gaveUp);
    });
  });
}

import { closeSync, readdirSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa, type Options } from 'execa';
import { EXIT, orUndefined, reasonOf } from '../base/errors.ts';
import { signalIfThere, statOf } from '../base/processes.ts';
import { signalCode } from '../base/signals.ts';
import type { Environment } from '../base/tool.ts';
import { takePipe } from './pipes.ts';

/** A `pipe` is one of Node's sockets. A `fifo` is a real pipe, for output only. `stdout` shares that one's `fifo`. */
export type Stdio = 'pipe' | 'fifo' | 'stdout' | 'inherit' | 'ignore';

export interface Exit {
  code: number;
  /** Why it could not be started, with the system's name for that. */
  fault?: { reason: string; code?: string };
}

export interface Child {
  pid?: number;
  /** As `kill` takes it: its process group when it has one of its own, or else itself. */
  target?: number;
  /** What is written after its end is dropped. */
  stdin?: Writable;
  /** By descriptor. */
  streams: (Readable | undefined)[];
  exited: Promise<Exit>;
  /** Settles when all that it wrote has been read as well, and what it left running has been ended. */
  drained: Promise<{ hadLeftovers: boolean }>;
  /** Signals its `target`. */
  signal: (signal: NodeJS.Signals) => void;
}

export type ChildOptions = { env: Environment; cwd?: string; stdio: Stdio[]; needsTerminal?: boolean };

/** How long a finished child's pipes may stay open, held by something that it left behind. */
const LINGER_MS = 1000;
/** No pipe holds this much, so what comes past it was written after the child's end. */
const MOST_LEFT_BYTES = 4 * 2 ** 20;
/** A process that only finishes its input, such as the `tee` of `> >(tee log)`, gets these pauses to end by itself. */
const PAUSES_MS = [5, 45, 150];

/**
 * Starts a process. Unless it needs the terminal it gets a session of its own, so that Ctrl-C reaches
 * only costep, which then stops each step in the way that lets its ranks tidy up.
 * Throws a system error when it can make no pipe.
 */
export function startChild([file = '', ...args]: string[], options: ChildOptions): Child {
  const detached = !options.needsTerminal;
  const fifos = takePipes(options.stdio);
  const stdio = options.stdio.map(
    (how, n) => fifos[how === 'stdout' ? 1 : n]?.writeEnd ?? how,
  ) as unknown as Options['stdio'];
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
  const pipes = (subprocess.stdio ?? []) as unknown as (Readable | null)[];
  const streams = options.stdio.map((how, descriptor) =>
    pid && how === 'pipe' && descriptor > 0 ? (pipes[descriptor] ?? undefined) : fifos[descriptor]?.reader,
  );
  const target = pid && (detached ? -pid : pid);
  const signal = (name: NodeJS.Signals) => void (target && signalIfThere(target, name));
  const exited = new Promise<Exit>((done) => {
    subprocess.once('exit', (code, name) => done({ code: name ? signalCode(name) : (code ?? 1) }));
    if (pid) return;
    void subprocess.then(({ code, originalMessage }) => {
      const fault = { reason: reasonOf(originalMessage), code };
      done({ code: code === 'ENOENT' ? EXIT.notFound : EXIT.notExecutable, fault });
    });
  });
  const drains = streams.flatMap((stream) => (stream ? [drainOf(stream)] : []));
  const drained = exited.then(async () => {
    // As Slurm does at the end of a step, end what the program left running.
    const hadLeftovers = detached && pid !== undefined && (await outlivesLeader(pid));
    if (hadLeftovers) signal('SIGTERM');
    const wereClosed = await Promise.all(drains.map((drain) => drain()));
    if (wereClosed.includes(false)) signal('SIGKILL');
    return { hadLeftovers };
  });
  const stdin = subprocess.stdin?.on('error', () => {});
  return { pid, target, stdin, streams, exited, drained, signal };
}

/** Whether a process group whose leader has ended still has a process at work a moment later. */
async function outlivesLeader(group: number): Promise<boolean> {
  const exists = () => orUndefined(() => process.kill(-group, 0)) ?? false;
  for (const pause of PAUSES_MS) {
    if (!exists()) return false;
    await sleep(pause);
  }
  // In a container, nothing may ever collect the zombies.
  const pids = exists() ? readdirSync('/proc').map(Number).filter(Boolean) : [];
  return pids.map(statOf).some((stat) => stat?.group === group && stat.state !== 'Z');
}

function takePipes(stdio: Stdio[]): (ReturnType<typeof takePipe> | undefined)[] {
  const fifos: ReturnType<typeof takePipes> = [];
  try {
    for (const how of stdio) fifos.push(how === 'fifo' ? takePipe() : undefined);
    return fifos;
  } catch (error) {
    for (const fifo of fifos) if (fifo) closeSync(fifo.writeEnd);
    throw error;
  }
}

/**
 * Returns the function that reads what is left in a finished child's stream, and says whether it then ended by itself.
 * That settles only after the `close` event, on which readers write out their last line.
 */
export function drainOf(stream: Readable): () => Promise<boolean> {
  // A socket's `closed` is true a moment before that event.
  const closeEvent = new Promise((done) => stream.once('close', done));
  return async () => {
    let [wasPaused, bytes, hasEnded] = [stream.isPaused(), 0, true];
    const giveUp = () => {
      hasEnded = false;
      stream.destroy();
    };
    // Time in which a slow reader keeps the stream paused does not count.
    const timer = setInterval(() => {
      // A timer can run before the pipe has been polled, as when costep itself was suspended.
      if (!wasPaused) setImmediate(() => stream.isPaused() || stream.closed || giveUp());
      wasPaused = stream.isPaused();
    }, LINGER_MS);
    stream.on('pause', () => {
      wasPaused = true;
    });
    stream.prependListener('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes > MOST_LEFT_BYTES) giveUp();
    });
    await closeEvent;
    clearInterval(timer);
    return hasEnded;
  };
}

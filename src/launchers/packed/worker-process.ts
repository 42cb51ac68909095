import { randomBytes } from 'node:crypto';
import { signalCode } from '../../base/signals.ts';
import { clipped, printable } from '../../base/words.ts';
import type { Child } from '../../process/child.ts';
import { Prefixer } from '../../process/lines.ts';
import { readSrunMessage } from '../../slurm/messages.ts';
import type { ExitReason } from '../blame.ts';
import { Children, faultIn } from '../children.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { OUT_OF_MEMORY, SrunMessageReader } from '../srun/message-reader.ts';
import { commandText, FrameReader, type Send, taskFraming, workerFraming } from './protocol.ts';
import { workerScript } from './script.ts';
import { workerCommand, workerEnvironment } from './worker-command.ts';

interface ProcessListener {
  frame: (words: string[]) => void;
  /** Bytes on standard output. Returns whether they were a task's. */
  bytes: (bytes: Buffer) => boolean;
  /** Slurm is ending the step, so no exit that follows is a task's own. */
  cancelled: () => void;
  /** Whether the worker may be the next to speak. */
  awaitsMore: () => boolean;
}

/** srun gets this long to end by itself. */
const PATIENCE_SECONDS = 10;
/** By then the rest of what the worker said at one moment is here, and costep has sent any answer to it. */
const ACK_MS = 2;
const MEMORY = /oom[-_]kill|out of memory|exceeded (job )?memory limit/i;

/** A worker's srun, or without Slurm its bash: what goes in, what comes out, and what Slurm says of it. */
export class WorkerProcess extends Children {
  readonly host: string;
  private readonly secret = randomBytes(8).toString('hex');
  /** Of the frames in its tasks' own streams. */
  readonly taskFraming = taskFraming(this.secret);
  /** Settles when srun has ended and all that it wrote has been heard. */
  readonly ended: Promise<void>;
  private readonly child: Child;
  private readonly srunMessages = new SrunMessageReader(1);
  private exit?: ExitReason;
  /** Slurm has said that the step ran out of memory. */
  private isOutOfMemory = false;
  /** The last thing said that was no frame and no known message, as by a worker that could not start. */
  private complaint?: string;
  private unsent = '';
  private isClosed = false;
  private ackTimer?: NodeJS.Timeout;

  /** Throws a system error when nothing could be started. */
  constructor(
    spec: RunSpec,
    context: RunContext,
    private readonly listener: ProcessListener,
  ) {
    super(context);
    this.host = spec.placement.hosts[0] ?? '';
    const [command, env] = [workerCommand(spec, context.runId), workerEnvironment(spec)];
    this.spawn([command], { env, stdio: ['pipe', 'fifo', 'fifo'] }, { files: 3, processes: 8 });
    this.child = this.children[0] as Child;
    this.child.stdin?.write(workerScript(this.secret, spec.allocation.kind !== 'local'));
    this.listen();
    if (spec.allocation.kind !== 'local' && spec.allocation.release.delaysShortWrites) this.acknowledgeSoon();
    this.ended = Promise.all([this.child.exited, this.child.drained]).then(([exit]) => {
      this.isClosed = true;
      this.exit = faultIn([exit]) ?? this.srunMessages.verdict(exit.code || 1);
      this.release();
    });
  }

  /** The commands of one moment go in one write. */
  readonly send: Send = (verb, text, lane) => {
    if (!this.unsent) process.nextTick(() => this.flush());
    this.unsent += commandText(verb, text, lane);
  };

  /** The worker kills all that it still runs, and exits. */
  close(): void {
    if (this.isClosed) return;
    this.send('leave');
    this.flush();
    this.isClosed = true;
    this.child.stdin?.end();
    this.later(PATIENCE_SECONDS, () => this.terminate());
  }

  /** How its tasks end, now that it has ended or is being ended. */
  failure(wasReady: boolean, isAlone: boolean): ExitReason {
    const { host, exit = this.srunMessages.verdict(signalCode('SIGTERM')) } = this;
    const { code, cause } = exit;
    const failed = (kind: 'interrupted' | 'not-executed', reason: string): ExitReason => ({
      code,
      cause: { kind, reason },
      suspectsNode: true,
    });
    if (cause.kind === 'node-failure') return failed('interrupted', cause.reason);
    if (cause.kind !== 'exited' && cause.kind !== 'scancel') return exit;
    if (!wasReady && cause.kind === 'exited' && cause.signal === undefined) {
      const why = this.complaint ?? `it exited with code ${code}`;
      return failed('not-executed', `its worker on ${host} did not start: ${why}`);
    }
    if (isAlone && this.isOutOfMemory) return OUT_OF_MEMORY;
    const ended = cause.kind === 'scancel' ? 'was cancelled' : 'was killed';
    const what = `its worker on ${host} ${this.isOutOfMemory ? 'ran out of memory' : ended}`;
    return failed('interrupted', isAlone ? `${what}, though nothing else ran in it` : what);
  }

  private flush(): void {
    clearTimeout(this.ackTimer);
    if (this.unsent && !this.isClosed) this.child.stdin?.write(this.unsent);
    this.unsent = '';
  }

  private listen(): void {
    const [, out, err] = this.child.streams;
    const { frame, bytes } = this.listener;
    const [framing, outRemarks] = [workerFraming(this.secret), this.remarks()];
    const ofOut = new FrameReader(framing, { frame, bytes: (some) => bytes(some) || outRemarks(some) });
    const ofErr = new FrameReader(framing, { frame, bytes: this.remarks() });
    out?.on('data', (chunk: Buffer) => ofOut.write(chunk));
    err?.on('data', (chunk: Buffer) => ofErr.write(chunk));
  }

  /** slurmstepd holds a task's end back until its start is acknowledged. With nothing to send, TCP does that after 40 ms. */
  private acknowledgeSoon(): void {
    const heard = () => {
      clearTimeout(this.ackTimer);
      this.ackTimer = setTimeout(() => this.listener.awaitsMore() && this.send('ack'), ACK_MS);
    };
    for (const stream of this.child.streams.slice(1)) stream?.on('data', heard);
  }

  /** Hears what srun, slurmstepd or a prolog writes between the frames. */
  private remarks(): (bytes: Buffer) => void {
    const lines = new Prefixer('');
    return (bytes) => {
      for (const line of lines.push(bytes).split('\n').slice(0, -1)) this.hearRemark(line);
    };
  }

  private hearRemark(line: string): void {
    const message = readSrunMessage(line);
    this.srunMessages.hear(message);
    if (message.type === 'cancelled' || message.type === 'aborted') this.listener.cancelled();
    if (MEMORY.test(line)) this.isOutOfMemory = true;
    else if (message.type === 'other') {
      this.complaint = clipped(printable(line), 200);
      this.context.sinks.err.write(`[worker on ${this.host}] ${line}\n`);
    }
  }
}

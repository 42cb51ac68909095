import { randomBytes } from 'node:crypto';
import { identify } from '../../base/processes.ts';
import { signalCode } from '../../base/signals.ts';
import { clipped, printable } from '../../base/words.ts';
import { type Child, type Exit, startChild } from '../../process/child.ts';
import { Prefixer } from '../../process/lines.ts';
import { removing } from '../../slurm/leaked-variables.ts';
import { readSrunMessage } from '../../slurm/messages.ts';
import type { ExitReason } from '../blame.ts';
import { underUsersFileLimit } from '../file-limit.ts';
import type { RunContext, RunSpec } from '../launcher.ts';
import { ulimitCause } from '../ranks.ts';
import { SrunMessageReader } from '../srun/message-reader.ts';
import {
  commandText,
  type FrameListener,
  FrameReader,
  type Framing,
  type Send,
  taskFraming,
  workerFraming,
} from './protocol.ts';
import { FOR_TASKS_ONLY, workerScript, workerWords } from './script.ts';
import type { WorkerSite } from './site.ts';

export interface ProcessListener {
  frame: FrameListener['frame'];
  /** Bytes on standard output. Returns whether they were a task's. */
  bytes: (bytes: Buffer) => boolean;
  /** Slurm is ending the step, so no exit that follows is a task's own. */
  cancelled: () => void;
}

/** srun gets this long to end by itself, and as long again to clear its step away. */
const PATIENCE_MS = 10_000;
const MEMORY = /oom[-_]kill|out of memory|exceeded (job )?memory limit/i;

/** A worker's srun, or without Slurm its bash: what goes in, what comes out, and what Slurm says of it. */
export class WorkerProcess {
  /** Of the frames in its tasks' own streams. */
  readonly taskFraming: Framing;
  readonly identity: string[];
  /** Settles when srun has ended and all that it wrote has been heard. */
  readonly ended: Promise<ExitReason>;
  /** Slurm has said that the step ran out of memory. */
  isOutOfMemory = false;
  /** The last thing said that was no frame and no known message, as by a worker that could not start. */
  complaint?: string;
  private readonly child: Child;
  private readonly srunMessages = new SrunMessageReader(1);
  private readonly timers: NodeJS.Timeout[] = [];
  private unsent = '';
  private isClosed = false;

  /** Throws a system error when nothing could be started. */
  constructor(
    spec: RunSpec,
    site: WorkerSite,
    private readonly context: RunContext,
    private readonly listener: ProcessListener,
  ) {
    const { reaper, headroom, runId } = context;
    const [secret, id] = [randomBytes(8).toString('hex'), randomBytes(6).toString('hex')];
    const command = [...underUsersFileLimit(), ...site.launcherWords(spec, runId), ...workerWords(id)];
    this.taskFraming = taskFraming(secret);
    const giveBack = headroom.reserve({ files: 3, processes: 8 });
    try {
      reaper.start();
      this.child = startChild(command, {
        env: { ...site.workerEnvironment(spec), ...removing(spec.env, FOR_TASKS_ONLY) },
        stdio: ['pipe', 'fifo', 'fifo'],
      });
    } catch (error) {
      giveBack();
      throw error;
    }
    const { child } = this;
    reaper.guard([child]);
    this.identity = child.pid ? [identify(child.pid)] : [];
    child.stdin?.on('error', () => {}).write(workerScript(secret, site.isSlurm));
    this.listen(workerFraming(secret), spec.placement.hosts[0] ?? '');
    this.ended = Promise.all([child.exited, child.drained]).then(([exit]) => {
      this.isClosed = true;
      for (const timer of this.timers) clearTimeout(timer);
      reaper.release([child]);
      giveBack();
      return this.reasonFor(exit);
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
    this.timers.push(setTimeout(() => this.kill(), PATIENCE_MS));
  }

  /** For a step that is being ended, and whose srun has yet to say how. */
  reasonSoFar(): ExitReason {
    return this.srunMessages.verdict(signalCode('SIGTERM'));
  }

  kill(): void {
    this.child.signal('SIGTERM');
    this.timers.push(setTimeout(() => this.child.signal('SIGKILL'), PATIENCE_MS).unref());
  }

  private flush(): void {
    if (this.unsent && !this.isClosed) this.child.stdin?.write(this.unsent);
    this.unsent = '';
  }

  private listen(framing: Framing, host: string): void {
    const [, out, err] = this.child.streams;
    const { frame, bytes } = this.listener;
    const [outRemarks, errRemarks] = [this.remarks(host), this.remarks(host)];
    const ofOut = new FrameReader(framing, { frame, bytes: (some) => bytes(some) || outRemarks(some) });
    const ofErr = new FrameReader(framing, { frame, bytes: errRemarks });
    out?.on('data', (chunk: Buffer) => ofOut.write(chunk));
    err?.on('data', (chunk: Buffer) => ofErr.write(chunk));
  }

  /** Hears what srun, slurmstepd or a prolog writes between the frames. */
  private remarks(host: string): (bytes: Buffer) => void {
    const lines = new Prefixer('');
    return (bytes) => {
      for (const line of lines.push(bytes).split('\n').slice(0, -1)) {
        if (this.isNews(line)) this.context.sinks.err.write(`[worker on ${host}] ${line}\n`);
      }
    };
  }

  private isNews(line: string): boolean {
    const message = readSrunMessage(line);
    this.srunMessages.hear(message);
    if (message.type === 'cancelled' || message.type === 'aborted') this.listener.cancelled();
    if (MEMORY.test(line)) this.isOutOfMemory = true;
    else if (message.type === 'other') this.complaint = clipped(printable(line), 200);
    return message.type === 'other' && !MEMORY.test(line);
  }

  private reasonFor({ code, fault }: Exit): ExitReason {
    if (!fault) return this.srunMessages.verdict(code || 1);
    return { code, cause: ulimitCause(fault.code) ?? { kind: 'not-executed', reason: fault.reason } };
  }
}

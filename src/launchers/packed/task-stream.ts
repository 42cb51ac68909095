import type { Writer } from '../../process/lines.ts';
import type { Source } from '../../process/sinks.ts';
import type { Stream } from '../../process/tail.ts';
import type { StepOutput } from '../step-output.ts';
import { FrameReader, type Framing } from './protocol.ts';

/** Each piece that dd copies costs the node a process, so a task that writes less than this is left to write more. */
const LARGE_PIECE_BYTES = 16_384;
const TRICKLE_MS = 25;

/** A process that outlived even its sweep keeps the pipe open, and is waited for no longer than this. */
const END_MARK_MS = 1200;

interface StreamListener {
  /** Gives the task's lane an order for this stream. */
  send: (verb: 'more' | 'end') => void;
  completed: () => void;
}

/**
 * One output stream of a task on a node. The worker's own pipes are never paused, since they carry every task's
 * output and its reports. A slow reader holds a task up by keeping its relay waiting.
 */
export class TaskStream implements Source {
  /** All that the task wrote has arrived. */
  isComplete = false;
  /** The lane has been told to write the end mark, which has yet to arrive. */
  private expectsEndMark = false;
  private timer?: NodeJS.Timeout;
  private isClosed = false;
  private reader?: FrameReader;
  private writer?: Writer;
  private paused = false;
  private isDropping = false;
  private isRelayWaiting = false;
  private bytesSinceWait = 0;

  constructor(
    private readonly name: Stream,
    private readonly output: StepOutput,
    private readonly framing: Framing,
    private readonly listener: StreamListener,
  ) {}

  /** The relay has seen the end of the pipe, and no end mark is still on its way there. */
  get isSpent(): boolean {
    return this.isClosed && !this.expectsEndMark;
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    this.paused = false;
    this.release();
  }

  isPaused(): boolean {
    return this.paused && !this.isDropping;
  }

  write(bytes: Buffer): void {
    if (bytes.length === 0) return;
    this.bytesSinceWait += bytes.length;
    this.reader ??= new FrameReader(this.framing, {
      bytes: (some) => this.pass(some),
      frame: ([type]) => type === 'end' && this.reachEndMark(),
    });
    this.reader.write(bytes);
  }

  relayWaits(): void {
    const isTrickle = this.bytesSinceWait < LARGE_PIECE_BYTES;
    this.bytesSinceWait = 0;
    this.isRelayWaiting = true;
    if (isTrickle) setTimeout(() => this.release(), TRICKLE_MS);
    else this.release();
  }

  /** The task has exited, so the rest is to be read. */
  drain(): void {
    this.release();
    if (this.isComplete) return;
    this.timer = setTimeout(() => {
      this.expectsEndMark = true;
      this.listener.send('end');
    }, END_MARK_MS);
  }

  /** Lets the relay go on, if it waits and the reader has room. */
  private release(): void {
    if (!this.isRelayWaiting || this.isPaused()) return;
    this.isRelayWaiting = false;
    this.listener.send('more');
  }

  /** The task is being killed, so a slow reader is not waited for. */
  drop(): void {
    this.isDropping = true;
    this.release();
  }

  close(): void {
    this.isClosed = true;
    this.complete();
  }

  /** No more is to come. */
  complete(): void {
    if (this.isComplete) return;
    clearTimeout(this.timer);
    this.reader?.end();
    this.isComplete = true;
    this.writer?.end();
    this.listener.completed();
  }

  private reachEndMark(): void {
    this.expectsEndMark = false;
    this.complete();
  }

  private pass(bytes: Buffer): void {
    if (this.isComplete || this.isDropping) return;
    this.writer ??= this.output.writer(this.name, this);
    this.writer.write(bytes);
  }
}

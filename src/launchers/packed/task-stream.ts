import { randomBytes } from 'node:crypto';
import type { Writer } from '../../process/line-writer.ts';
import type { Source } from '../../process/sinks.ts';
import type { StepOutput } from '../step-output.ts';

/** Each piece costs the node a process, so a task that writes a little at a time is read this often. */
const TRICKLE_MS = 25;
const LARGE_PIECE_BYTES = 16_384;

/**
 * One output stream of a packed task. The worker's own pipes are never paused, since they carry every task's
 * output and its reports. A slow reader holds a task up by keeping its relay waiting.
 */
export class TaskStream implements Source {
  /** All that the task wrote has arrived. */
  isComplete = false;
  private isClosed = false;
  private writer?: Writer;
  private paused = false;
  private isDropping = false;
  private relayWaits = false;
  private pieceBytes = 0;
  private flush?: { mark: Buffer; held: Buffer };

  constructor(
    private readonly name: 'out' | 'err',
    private readonly output: StepOutput,
    private readonly askForMore: () => void,
    private readonly onComplete: () => void,
  ) {}

  /** The relay has seen the end of the pipe, and no mark that was asked for is still on its way there. */
  get isSpent(): boolean {
    return this.isClosed && !this.flush;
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
    this.pieceBytes += bytes.length;
    if (this.flush) this.seekMark(this.flush, bytes);
    else this.pass(bytes);
  }

  pieceSent(relayWaits: boolean): void {
    const isTrickle = this.pieceBytes < LARGE_PIECE_BYTES;
    this.pieceBytes = 0;
    this.relayWaits = relayWaits;
    if (relayWaits && isTrickle) setTimeout(() => this.release(), TRICKLE_MS);
    else this.release();
  }

  /** Lets the relay go on, if it waits and the reader has room. */
  release(): void {
    if (!this.relayWaits || this.isPaused()) return;
    this.relayWaits = false;
    this.askForMore();
  }

  /** Returns the text that the lane is to write behind the task's own output. */
  expectMark(): string {
    const mark = randomBytes(16).toString('hex');
    this.flush = { mark: Buffer.from(mark), held: Buffer.alloc(0) };
    return mark;
  }

  drop(): void {
    this.isDropping = true;
    this.release();
  }

  close(): void {
    this.isClosed = true;
    this.complete();
  }

  complete(): void {
    if (this.isComplete) return;
    if (this.flush) this.pass(this.flush.held);
    this.isComplete = true;
    this.writer?.end();
    this.onComplete();
  }

  private seekMark(flush: { mark: Buffer; held: Buffer }, bytes: Buffer): void {
    const data = Buffer.concat([flush.held, bytes]);
    const at = data.indexOf(flush.mark);
    const end = at >= 0 ? at : Math.max(0, data.length - flush.mark.length);
    this.pass(data.subarray(0, end));
    flush.held = data.subarray(end);
    if (at < 0) return;
    this.flush = undefined;
    this.complete();
  }

  private pass(bytes: Buffer): void {
    if (this.isComplete || this.isDropping || bytes.length === 0) return;
    this.writer ??= this.output.writer(this.name, this);
    this.writer.write(bytes);
  }
}

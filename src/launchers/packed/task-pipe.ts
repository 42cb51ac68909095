import { closeSync } from 'node:fs';
import { drainOf } from '../../process/child.ts';
import type { Writer } from '../../process/lines.ts';
import { takePipe } from '../../process/pipes.ts';
import type { Stream } from '../../process/tail.ts';
import type { StepOutput } from '../step-output.ts';

interface PipeListener {
  /** Something that the task left running has kept the pipe open. */
  lingered: () => void;
  completed: () => void;
}

/** One output stream of a task on costep's own machine: a pipe of costep's, as a rank of the local launcher has. Its methods are those of `TaskStream`. */
export class TaskPipe {
  /** By which the task opens it. */
  readonly redirection: string;
  isComplete = false;
  private readonly pipe = takePipe();
  private writer?: Writer;
  private isWritable = true;

  constructor(
    name: Stream,
    output: StepOutput,
    private readonly listener: PipeListener,
  ) {
    const { reader, writeEnd } = this.pipe;
    this.redirection = `${name === 'out' ? 1 : 2}>/proc/${process.pid}/fd/${writeEnd}`;
    reader.on('data', (bytes: Buffer) => {
      this.writer ??= output.writer(name, reader);
      this.writer.write(bytes);
    });
    reader.on('close', () => this.complete());
  }

  drain(): void {
    this.closeWriteEnd();
    if (!this.isComplete)
      void drainOf(this.pipe.reader)().then((hasEnded) => hasEnded || this.listener.lingered());
  }

  drop(): void {
    this.pipe.reader.removeAllListeners('data').resume();
  }

  complete(): void {
    if (this.isComplete) return;
    this.isComplete = true;
    this.closeWriteEnd();
    this.pipe.reader.destroy();
    this.writer?.end();
    this.listener.completed();
  }

  private closeWriteEnd(): void {
    if (this.isWritable) closeSync(this.pipe.writeEnd);
    this.isWritable = false;
  }
}

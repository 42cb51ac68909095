import type { Readable } from 'node:stream';
import { now } from '../base/timers.ts';
import type { LaunchSpec } from '../launchers/launcher.ts';
import { type OutputFile, type Outputs, pathOf } from '../launchers/outputs.ts';
import { Prefixer, Tail } from './lines.ts';
import type { Sink, Sinks } from './sinks.ts';

export interface Writer {
  write: (bytes: Buffer) => void;
  end: () => void;
}

/** Carries one attempt's output to the console, under its prefix, or to its files. */
export class StepOutput {
  readonly tail = new Tail();
  private lastWrite = now();
  private readonly sources = new Set<Readable>();
  private readonly files = new Map<OutputFile, Sink>();
  /** Bytes for files that are named after a step number which is not known yet. */
  private early: (() => void)[] | undefined = [];

  constructor(
    private readonly sinks: Sinks,
    private readonly outputs: Outputs,
    private readonly prefix: string,
    private readonly onError: (path: string, error: unknown) => void,
  ) {}

  /** A step held up by a slow reader is not silent by its own fault. */
  get lastActive(): number {
    return [...this.sources].some((source) => source.isPaused()) ? now() : this.lastWrite;
  }

  /** Empties the files that several ranks will open by themselves. */
  prepare({ placement }: LaunchSpec): void {
    for (const file of [this.outputs.out, this.outputs.err]) {
      if (!file?.perRank || /%\d*[ts]/.test(file.pattern)) continue;
      placement.shares.forEach(({ host }, n) => {
        const path = pathOf(file, { n, N: host.replace(/\..*/, '') });
        this.guarded(path, () => this.sinks.prepare(path, this.outputs.append));
      });
    }
  }

  /** Opens the files that costep writes. */
  open(stepId?: string): void {
    if (!this.early) return;
    for (const file of new Set([this.outputs.out, this.outputs.err])) {
      if (!file || file.perRank) continue;
      const path = pathOf(file, { s: stepId });
      this.guarded(path, () =>
        this.files.set(
          file,
          this.sinks.openFile(path, this.outputs.append, (error) => this.onError(path, error)),
        ),
      );
    }
    const writes = this.early;
    this.early = undefined;
    for (const source of this.sources) source.resume();
    for (const write of writes) write();
  }

  writer(name: 'out' | 'err', source: Readable): Writer {
    const file = this.outputs[name]?.perRank ? undefined : this.outputs[name];
    const prefixer = this.prefix && !file ? new Prefixer(this.prefix) : undefined;
    this.sources.add(source);
    const write = (bytes: Buffer) => {
      this.lastWrite = now();
      this.tail.push(bytes);
      if (!file) return this.sinks[name].write(prefixer ? prefixer.push(bytes) : bytes, source);
      if (!this.early) return this.files.get(file)?.write(bytes, source);
      this.early.push(() => this.files.get(file)?.write(bytes, source));
      if (name === 'out') source.pause();
    };
    const end = () => {
      this.sources.delete(source);
      if (prefixer) this.sinks[name].write(prefixer.end());
    };
    return { write, end };
  }

  /** A line of the launcher's own. As with srun, it goes to the console even when the ranks' go to a file. */
  remark(line: string): void {
    this.sinks.err.write(Buffer.from(`${this.prefix}${line}\n`));
  }

  async close(): Promise<void> {
    if (this.early?.length) this.open();
    await Promise.all([...this.files.values()].map((sink) => sink.close()));
  }

  private guarded(path: string, action: () => void): void {
    try {
      action();
    } catch (error) {
      this.onError(path, error);
    }
  }
}

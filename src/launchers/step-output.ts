import { statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import { reasonOf } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import { unique } from '../base/lists.ts';
import type { OutputPattern } from '../base/output-pattern.ts';
import { now } from '../base/timers.ts';
import type { Placement } from '../placement/shape.ts';
import { lineWriter, type Writer } from '../process/line-writer.ts';
import { ResultScanner, type Results, resultsInFile, resultsInRanksFiles } from '../process/results.ts';
import type { Sink, Sinks, Source } from '../process/sinks.ts';
import { Tail } from '../process/tail.ts';
import type { ResultPattern } from '../request/options/values.ts';
import { type Outputs, rankFactsOf } from './outputs.ts';

/** Carries one attempt's output to the console, under its prefix, or to its files. */
export class StepOutput {
  readonly tail = new Tail();
  /** The first place that some of the output did not reach. */
  lost?: { path: string; reason: string };
  onOutput?: (bytes: Buffer, stream: 'out' | 'err') => void;
  /** The matches of `--result`, once it is closed. */
  results?: Results;
  private readonly scanner?: ResultScanner;
  private lastWrite = now();
  private readonly sources = new Set<Source>();
  private readonly files = new Map<OutputPattern, Sink>();
  private readonly consoles = new Set<Sink>();
  /** Bytes for files that are named after a step number which is not known yet. */
  private early: (() => void)[] | undefined = [];

  constructor(
    private readonly sinks: Sinks,
    private readonly outputs: Outputs,
    private readonly prefix: string,
    private readonly onLost: () => void,
    private readonly patterns: readonly ResultPattern[] = [],
  ) {
    if (patterns.length > 0) this.scanner = new ResultScanner(patterns);
  }

  /** A step held up by a slow reader is not silent by its own fault. */
  get lastActive(): number {
    return [...this.sources].some((source) => source.isPaused()) ? now() : this.lastWrite;
  }

  /** Empties the files that several ranks will open by themselves. */
  prepare({ shares }: Placement): void {
    for (const file of [this.outputs.out, this.outputs.err]) {
      if (!file?.perRank || file.has('ts')) continue;
      shares.forEach(({ host }, n) => {
        const path = file.path({ n, N: host.replace(/\..*/, '') });
        this.guarded(path, () => this.sinks.prepare(path, this.outputs.append));
      });
    }
  }

  /** Opens the files that costep writes. */
  open(stepId?: string): void {
    if (!this.early) return;
    for (const file of new Set([this.outputs.out, this.outputs.err])) {
      if (!file || file.perRank) continue;
      const path = file.path({ s: stepId });
      this.guarded(path, () =>
        this.files.set(file, this.sinks.openFile(path, this.outputs.append, this.lose)),
      );
    }
    const writes = this.early;
    this.early = undefined;
    for (const source of this.sources) source.resume();
    for (const write of writes) write();
  }

  /** `launcher` is for the launcher's own words. As with srun, they go to the console even when the ranks' go to a file. */
  writer(stream: 'out' | 'err' | 'launcher', source: Source): Writer {
    const file = stream === 'launcher' ? undefined : this.outputs[stream];
    const inner =
      file && !file.perRank ? this.toFile(file, source, stream === 'out') : this.toConsole(stream, source);
    const scanned = stream === 'launcher' ? undefined : this.scanner?.stream();
    this.sources.add(source);
    return {
      write: (bytes) => {
        this.lastWrite = now();
        if (stream !== 'launcher') this.tail.push(bytes, stream);
        inner.write(bytes);
        if (stream !== 'launcher') this.onOutput?.(bytes, stream);
        scanned?.write(bytes);
      },
      end: () => {
        this.sources.delete(source);
        inner.end();
        scanned?.end();
      },
    };
  }

  /** Settles once all the output is written, or `lost` says where it was not. */
  async close(placement: Placement, stepId?: string): Promise<void> {
    if (this.early?.length) this.open(stepId);
    await Promise.all([
      ...[...this.files.values()].map((sink) => sink.close()),
      ...[...this.consoles].map((sink) => sink.flushed()),
    ]);
    for (const { error, path } of this.consoles) if (error) this.lost ??= { path, reason: reasonOf(error) };
    this.results = this.scanner?.results;
    if (this.outputs.out?.perRank || this.outputs.err?.perRank) await this.closeRanksFiles(placement, stepId);
  }

  private async closeRanksFiles(placement: Placement, stepId?: string): Promise<void> {
    const files = unique([this.outputs.out, this.outputs.err]).flatMap((file) =>
      file?.perRank ? [file] : [],
    );
    const pathsOf = (rank: number) => files.map((file) => file.path(rankFactsOf(placement, rank, stepId)));
    for (const path of pathsOf(0)) await this.checkRoom(path);
    if (!this.scanner) return;
    const paths = unique(placement.hosts.flatMap((_, rank) => pathsOf(rank)));
    const found = await resultsInRanksFiles(paths, this.patterns, async (path, wanted) =>
      existsNow(path) ? resultsInFile(path, wanted).catch(() => ({})) : {},
    );
    this.results = { ...found, ...this.results };
  }

  private toFile(file: OutputPattern, source: Source, mayPause: boolean): Writer {
    const write = (bytes: Buffer) => {
      if (!this.early) return this.files.get(file)?.write(bytes, source);
      this.early.push(() => this.files.get(file)?.write(bytes, source));
      if (mayPause) source.pause();
    };
    return { write, end() {} };
  }

  private toConsole(stream: 'out' | 'err' | 'launcher', source: Source): Writer {
    const sink = stream === 'out' ? this.sinks.out : this.sinks.err;
    const lines = this.prefix ? lineWriter(sink, this.prefix, source) : undefined;
    const write = (bytes: Buffer) => {
      if (stream !== 'launcher') this.consoles.add(sink);
      if (lines) lines.write(bytes);
      else sink.write(bytes, source);
    };
    return { write, end: () => lines?.end() };
  }

  /** costep does not see a rank fail to write its own file, so a disk that is full as the step ends counts as that. */
  private async checkRoom(path: string): Promise<void> {
    // The folder is asked, since on this node a file that another has just written may seem to be missing.
    const disk = await statfs(dirname(path)).catch(() => undefined);
    const room = process.getuid?.() === 0 ? disk?.bfree : disk?.bavail;
    if (disk?.blocks && room === 0) this.lost ??= { path, reason: 'no space left on device' };
  }

  private readonly lose = (error: unknown, path: string): void => {
    if (this.lost) return;
    this.lost = { path, reason: reasonOf(error) };
    queueMicrotask(this.onLost);
  };

  private guarded(path: string, action: () => void): void {
    try {
      action();
    } catch (error) {
      this.lose(error, path);
    }
  }
}

import { statfs } from 'node:fs/promises';
import { dirname } from 'node:path';
import { reasonOf } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import { unique } from '../base/lists.ts';
import type { Facts, OutputPattern } from '../base/output-pattern.ts';
import { now } from '../base/timers.ts';
import { lineWriter, type Writer } from '../process/lines.ts';
import { ResultScanner, type Results, resultsInFile, resultsInRanksFiles } from '../process/results.ts';
import { fileSink, prepareFile, type Sink, type Source } from '../process/sinks.ts';
import { type Stream, Tail } from '../process/tail.ts';
import { LastLines } from './last-lines.ts';
import type { FileFault, LaunchedAttempt, OutputFiles } from './launcher.ts';

/** Carries one attempt's output to the console, under its prefix, or to its files. */
export class StepOutput {
  readonly tail = new Tail();
  readonly lastLines: LastLines;
  /** The files that the ranks open themselves. */
  readonly ranksFiles: OutputPattern[];
  /** The first place that some of the output did not reach. */
  lost?: FileFault;
  /** The matches of `--result`, once it is closed. */
  results?: Results;
  private readonly scanner?: ResultScanner;
  private lastWrite = now();
  private readonly sources = new Set<Source>();
  private readonly files = new Map<OutputPattern, Sink>();
  private readonly consoles = new Set<Sink>();
  /** Bytes for files that are named after a step number which is not known yet. */
  private early: (() => void)[] | undefined = [];
  private isWaiting = true;
  private onStopWaiting?: () => void;

  constructor(
    readonly attempt: LaunchedAttempt,
    readonly outputs: OutputFiles,
  ) {
    const { step } = attempt.spec;
    this.lastLines = new LastLines(step, this.tail, outputs);
    this.ranksFiles = unique([outputs.out, outputs.err]).flatMap((file) => (file?.perRank ? [file] : []));
    if (step.options.result?.length) this.scanner = new ResultScanner(step.options.result);
  }

  /** A step held up by a slow reader is not silent by its own fault. */
  get lastActive(): number {
    return [...this.sources].some((source) => source.isPaused()) ? now() : this.lastWrite;
  }

  /** What a rank puts into the name of a file. */
  factsOf(rank = 0): Facts {
    const { hosts, shares } = this.attempt.spec.placement;
    const host = hosts[rank] ?? '';
    const n = shares.findIndex((share) => share.host === host);
    return { t: rank, n, N: host.replace(/\..*/, ''), s: this.attempt.stepId };
  }

  /** The file that a rank's standard output goes to. */
  path(rank = 0): string | undefined {
    return this.outputs.out?.path(this.factsOf(rank));
  }

  /** Empties the files that several ranks will open by themselves. Call it before they start. */
  prepare(): void {
    const hosts = this.attempt.spec.placement.shares.map(({ host }) => host);
    for (const file of this.ranksFiles.filter((one) => !one.has('ts')))
      for (const path of file.paths(1, hosts))
        this.guarded(path, () => prepareFile(path, this.outputs.append));
  }

  /** Opens the files that costep writes. */
  open(): void {
    const { out, err, append } = this.outputs;
    const writes = this.early;
    if (!writes) return;
    for (const file of new Set([out, err])) {
      if (!file || file.perRank) continue;
      const path = file.path({ s: this.attempt.stepId });
      this.guarded(path, () => this.files.set(file, fileSink(path, append, this.lose)));
    }
    this.early = undefined;
    for (const source of this.sources) source.resume();
    for (const write of writes) write();
  }

  /** `launcher` is for the launcher's own words. As with srun, they go to the console even when the ranks' go to a file. */
  writer(stream: Stream | 'launcher', source: Source, rank?: number): Writer {
    const file = stream === 'launcher' ? undefined : this.outputs[stream];
    const inner =
      file && !file.perRank ? this.toFile(file, source, stream === 'out') : this.toConsole(stream, source);
    const scanned = stream === 'launcher' ? undefined : this.scanner?.stream();
    this.sources.add(source);
    return {
      write: (bytes) => {
        this.lastWrite = now();
        inner.write(bytes);
        if (stream === 'launcher') return;
        this.tail.push(bytes, stream);
        if (rank !== undefined) this.lastLines.hear(rank, bytes, stream);
        this.attempt.spec.watched.onOutput?.(bytes, stream);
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
  close(): Promise<void> {
    return new Promise((done) => {
      this.onStopWaiting = done;
      void this.flush().then(done);
      if (!this.isWaiting) done();
    });
  }

  /** The attempt was killed, so `close` does not wait for a slow reader. */
  stopWaiting(): void {
    this.isWaiting = false;
    this.onStopWaiting?.();
  }

  private async flush(): Promise<void> {
    if (this.early?.length) this.open();
    await Promise.all([
      ...[...this.files.values()].map((sink) => sink.close()),
      ...[...this.consoles].map((sink) => sink.flushed()),
    ]);
    for (const { error, path } of this.consoles) if (error) this.lost ??= { path, reason: reasonOf(error) };
    this.results = this.scanner?.results;
    if (this.ranksFiles.length > 0) await this.closeRanksFiles();
  }

  private async closeRanksFiles(): Promise<void> {
    const pathsOf = (rank: number) => this.ranksFiles.map((file) => file.path(this.factsOf(rank)));
    for (const path of pathsOf(0)) await this.checkRoom(path);
    if (!this.scanner) return;
    const paths = unique(this.attempt.spec.placement.hosts.flatMap((_, rank) => pathsOf(rank)));
    const found = await resultsInRanksFiles(paths, this.scanner.patterns, async (path, wanted) =>
      existsNow(path) ? resultsInFile(path, wanted).catch(() => ({})) : {},
    );
    this.results = { ...found, ...this.results };
  }

  private toFile(file: OutputPattern, source: Source, mayPause: boolean): Writer {
    const write = (bytes: Buffer) => {
      if (!this.early) return this.files.get(file)?.write(bytes, source);
      this.early.push(() => write(bytes));
      if (mayPause) source.pause();
    };
    return { write, end() {} };
  }

  private toConsole(stream: Stream | 'launcher', source: Source): Writer {
    const { context, spec } = this.attempt;
    const sink = stream === 'out' ? context.sinks.out : context.sinks.err;
    const prefix = context.lone ? '' : context.prefixOf(spec.step);
    const lines = prefix ? lineWriter(sink, prefix, source) : undefined;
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
    queueMicrotask(() => this.attempt.emit({ type: 'output-lost' }));
  };

  private guarded(path: string, action: () => void): void {
    try {
      action();
    } catch (error) {
      this.lose(error, path);
    }
  }
}

import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { orUndefined } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { listFolder } from '../base/fresh-files.ts';
import { quote } from '../base/shell.ts';
import type { Ranks } from './ranks.ts';

/** A larger step's ranks share one file a node, to spare the file system's server. */
const MOST_OWN_FILES = 256;
const FIRST_READ_SECONDS = 0.05;
const LAST_READ_SECONDS = 30;

/** The redirection by which a rank of a step with `ranks` ranks reports into `folder`. It needs $host and $COSTEP_RANK. */
export function reportRedirection(folder: string, ranks: number): string {
  return `2>/dev/null >>${quote(folder)}/"$host${ranks > MOST_OWN_FILES ? '' : '.$COSTEP_RANK'}"`;
}

/**
 * Carries the ranks' reports where their standard error does not come to costep as they wrote it. A node that does not
 * share the run's folder is not heard. NFS remembers a missing name and a file's size, so only listed files are
 * opened, and each has one writer.
 */
export class ReportFiles {
  private readonly stream = new PassThrough();
  private readonly lengths = new Map<string, number>();
  private readonly heard = new Set<string>();

  /** Call it before the ranks start. */
  constructor(private readonly folder: string) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  /** Reads ever more rarely, until all have reported. */
  feed(ranks: Ranks): void {
    ranks.listen(this.stream, 'err');
    const readAfter = (seconds: number) =>
      ranks.later(seconds, () => {
        this.read();
        if (this.heard.size < ranks.spec.step.shape.ranks && seconds < LAST_READ_SECONDS)
          readAfter(seconds * 1.5);
      });
    readAfter(FIRST_READ_SECONDS);
  }

  async close(): Promise<void> {
    this.read();
    // A file that this node cannot see yet keeps the folder.
    orUndefined(() => rmSync(this.folder, { recursive: true, force: true }));
    await new Promise((done) => this.stream.end().once('close', done));
  }

  private read(): void {
    for (const name of listFolder(this.folder)) {
      const text = readIfThere(join(this.folder, name)) ?? '';
      const [from, to] = [this.lengths.get(name) ?? 0, text.lastIndexOf('\n') + 1];
      this.lengths.set(name, Math.max(from, to));
      for (const line of text.slice(from, to).split('\n').slice(0, -1)) this.hear(line);
    }
  }

  /** A line of a list may run mpirun several times, and the first one speaks for it. */
  private hear(line: string): void {
    const rank = line.split('|')[2] ?? '';
    if (!this.heard.has(rank)) this.stream.write(`${line}\n`);
    this.heard.add(rank);
  }
}

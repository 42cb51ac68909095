import { rmSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { readIfThere } from '../base/files.ts';

/**
 * Carries the ranks' reports where `-o` or `-e` has taken their standard error: each node's go to a file
 * in the run's folder. A node that does not share that folder is not heard.
 */
export class ReportFiles {
  readonly stream = new PassThrough();
  private readonly lengths = new Map<string, number>();

  constructor(prefix: string, hosts: string[]) {
    for (const host of hosts) this.lengths.set(`${prefix}.${host}`, 0);
  }

  read(): void {
    for (const [path, length] of this.lengths) {
      const text = readIfThere(path) ?? '';
      const whole = text.lastIndexOf('\n') + 1;
      if (whole > length) this.stream.write(text.slice(length, whole));
      this.lengths.set(path, Math.max(whole, length));
    }
  }

  async close(): Promise<void> {
    this.read();
    for (const path of this.lengths.keys()) rmSync(path, { force: true });
    await new Promise((done) => this.stream.end().once('close', done));
  }
}

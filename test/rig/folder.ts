import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** What a script did. */
export interface Ran {
  code: number;
  out: string;
  err: string;
  folder: Folder;
  job?: string;
}

/** A scratch folder that a test's script runs in. */
export class Folder {
  readonly path: string;

  constructor(parent: string, files: Record<string, string> = {}) {
    this.path = mkdtempSync(join(parent, 'case-'));
    chmodSync(this.path, 0o777);
    for (const [name, text] of Object.entries(files)) this.write(name, text);
  }

  write(name: string, text: string | Buffer): void {
    mkdirSync(dirname(join(this.path, name)), { recursive: true });
    writeFileSync(join(this.path, name), text, { mode: 0o777 });
  }

  has(name: string): boolean {
    return existsSync(join(this.path, name));
  }

  read(name: string): string {
    return readFileSync(join(this.path, name), 'utf8');
  }

  lines(name: string): string[] {
    return this.read(name).split('\n').filter(Boolean);
  }

  json<T>(name: string): T {
    return JSON.parse(this.read(name));
  }
}

import {
  accessSync,
  constants,
  createReadStream,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { resolve } from 'node:path';
import { orUndefined, Refusal, reasonOf } from './errors.ts';
import { remembered } from './lists.ts';
import { sayIfSlow } from './voice.ts';

/** Reads a user's text file, or standard input for "-". */
export async function readText(path: string, limitBytes: number): Promise<string> {
  const name = sourceName(path);
  const tooLarge = () =>
    new Refusal(`${name} is larger than the limit of ${limitBytes / 2 ** 20} MiB. Split it.`);
  const chunks: Buffer[] = [];
  const read = async () => {
    if (path !== '-' && statSync(path).size > limitBytes) throw tooLarge();
    let bytes = 0;
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      bytes += chunk.length;
      if (bytes > limitBytes) throw tooLarge();
      chunks.push(chunk);
    }
  };
  await sayIfSlow(`waiting for the end of ${name}`, read()).catch((error) => {
    throw error instanceof Refusal ? error : new Refusal(`cannot read ${name}: ${reasonOf(error)}.`);
  });
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw new Refusal(`${name} is not UTF-8 text. Save it as UTF-8.`);
  }
}

export function sourceName(path: string): string {
  return path === '-' ? 'standard input' : path;
}

export function splitLines(text: string): string[] {
  return text.split(/\r\n?|\n/);
}

/** What a file holds, or nothing when it cannot be read: /proc entries vanish at any moment. */
export function readIfThere(path: string): string | undefined {
  return orUndefined(() => readFileSync(path, 'utf8'));
}

/** One for the process, so that writes that fail again and again leave one draft. */
const DRAFT = `${process.pid}-${Math.random().toString(36).slice(2)}`;

/** No reader sees a part of the file, even while processes on many nodes write it at once. */
export function writeAtomically(path: string, text: string, mode: number): void {
  const draft = `${path}.${DRAFT}`;
  writeFileSync(draft, text, { mode });
  renameSync(draft, path);
}

export function isAllowed(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

export function isFolder(path: string): boolean {
  return isAllowed(path, constants.F_OK) && statSync(path).isDirectory();
}

/** Whether `path` is `folder` or lies in it, by their text alone. */
export function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(folder.replace(/\/*$/, '/'));
}

export function isProgram(path: string): boolean {
  return isAllowed(path, constants.X_OK) && statSync(path).isFile();
}

export function findProgram(name: string, path = process.env.PATH ?? '', from = '.'): string | undefined {
  const folders = name.includes('/') ? [''] : path.split(':');
  return folders.map((folder) => resolve(from, folder, name)).find(isProgram);
}

/** A `findProgram` that searches once for all folders, unless the name or a part of PATH is relative. */
export function programFinder(): typeof findProgram {
  const found = new Map<string, string | undefined>();
  return (name, path = process.env.PATH ?? '', from = '.') => {
    const isRelative = name.includes('/') ? !name.startsWith('/') : /(^|:)(?!\/)/.test(path);
    const key = `${name}\0${path}\0${isRelative ? from : ''}`;
    return remembered(found, key, () => findProgram(name, path, from));
  };
}

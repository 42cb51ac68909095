import { hash } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  realpathSync,
  type Stats,
} from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { errorCode, isSystemError, Refusal, reasonOf } from '../../base/errors.ts';
import { isFolder } from '../../base/files.ts';
import { LIMITS } from '../../base/limits.ts';
import { unique } from '../../base/lists.ts';
import { didYouMean } from '../../base/suggest.ts';
import { number, shown } from '../../base/words.ts';
import type { Problems } from '../problems.ts';

/** A `--template` as it was when the run began. */
export interface TemplateSource {
  /** As the user wrote it, with its values filled in. */
  path: string;
  /** Its whole path, with and without links resolved. */
  places: string[];
  /** A folder comes before what it holds. */
  entries: TemplateEntry[];
  /** All that stands in braces in its text. */
  names: string[];
  digest: string;
}

export type TemplateEntry = {
  /** From the template's top, so empty for the template itself. */
  path: string;
} & (
  | { type: 'folder'; mode: number }
  | { type: 'link'; to: string }
  | {
      type: 'file';
      source: string;
      mode: number;
      digest: string;
      /** Text, one character a byte, where it has something in braces. Other files are copied from `source`. */
      text?: string;
      /** What stands in braces in `text`. */
      names: string[];
    }
);

/** `{name}`, but not `${name}`, in text with one character a byte. */
export const TEMPLATE_PLACEHOLDER = /(?<!\$)\{([^{}\n]{1,200})\}/g;

export function nameInBytes(bytes: string): string {
  return /[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, 'latin1').toString() : bytes;
}

/** Reads templates. Each is read once, however many steps copy it. */
export class TemplateFiles {
  private readonly sources = new Map<string, TemplateSource>();

  read(path: string, problems: Problems): TemplateSource {
    const source = this.sources.get(path) ?? readSource(path, problems);
    this.sources.set(path, source);
    return source;
  }
}

function isInside(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith('/') ? folder : `${folder}/`);
}

function readSource(path: string, problems: Problems): TemplateSource {
  try {
    const top = realpathSync(path);
    const entries: TemplateEntry[] = [];
    for (const entry of entriesUnder(top, '', (name, warning) =>
      problems.warn(`${join(path, name)} ${warning}`),
    )) {
      if (entries.push(entry) > LIMITS.templateFiles)
        throw new Refusal(
          `${shown(path)} holds more than the limit of ${number(LIMITS.templateFiles)} files. Name only what a step needs.`,
        );
    }
    const names = unique(entries.flatMap((entry) => (entry.type === 'file' ? entry.names : [])));
    const digest = hash(
      'sha256',
      JSON.stringify(entries.map((entry) => [entry.path, contentOf(entry)])),
      'base64url',
    );
    return { path, places: unique([resolve(path), top]), entries, names, digest };
  } catch (error) {
    if (!isSystemError(error)) throw error;
    const isMissing = errorCode(error) === 'ENOENT';
    const siblings = isMissing && isFolder(dirname(path)) ? readdirSync(dirname(path)) : [];
    const repair =
      didYouMean(basename(path), siblings) || ` Its path counts from ${process.cwd()}, not from -D.`;
    throw new Refusal(
      `cannot read ${shown(isMissing ? path : (error.path ?? path))}: ${reasonOf(error)}.${isMissing ? repair : ''}`,
    );
  }
}

/** What tells an entry from another at the same path, before any value is filled in. */
export function contentOf(entry: TemplateEntry): string {
  if (entry.type === 'folder') return 'folder';
  return entry.type === 'link' ? `link ${entry.to}` : entry.digest;
}

type Warn = (name: string, warning: string) => void;

function* entriesUnder(top: string, path: string, warn: Warn): Generator<TemplateEntry> {
  const source = join(top, path);
  const stats = lstatSync(source);
  if (stats.isSymbolicLink()) yield { type: 'link', path, to: linkFromCopy(source, top) };
  else if (stats.isFile()) yield fileEntry(path, source, stats, warn);
  else if (!stats.isDirectory())
    throw new Refusal(`${shown(source)} is a pipe or a device. A template is made of files and folders.`);
  else {
    yield { type: 'folder', path, mode: stats.mode & 0o7777 };
    for (const name of readdirSync(source).sort()) yield* entriesUnder(top, join(path, name), warn);
  }
}

/** A link within the template stays within the copy. One that leaves it still leads to the same place. */
function linkFromCopy(link: string, top: string): string {
  const written = readlinkSync(link);
  const whole = resolve(dirname(link), written);
  if (isAbsolute(written)) return written;
  return isInside(whole, top) ? relative(dirname(link), whole) || '.' : whole;
}

function fileEntry(path: string, source: string, { mode, size, mtimeMs }: Stats, warn: Warn): TemplateEntry {
  accessSync(source, constants.R_OK);
  const entry = { type: 'file' as const, path, source, mode: mode & 0o7777, names: [] };
  if (size > LIMITS.templateTextBytes) {
    if (!startOf(source).includes(0))
      warn(
        path,
        `is over ${LIMITS.templateTextBytes / 2 ** 20} MiB, so it is copied with nothing filled in.`,
      );
    return { ...entry, digest: `${size} ${mtimeMs}` };
  }
  const bytes = readFileSync(source);
  const digest = hash('sha256', bytes, 'base64url');
  if (bytes[0] === 0xff && bytes[1] === 0xfe && bytes.includes('{\0'))
    warn(path, 'is UTF-16, so it is copied with nothing filled in. Save it as UTF-8.');
  if (bytes.includes(0)) return { ...entry, digest };
  // One character a byte keeps every encoding as it is.
  const text = bytes.toString('latin1');
  const names = unique(Array.from(text.matchAll(TEMPLATE_PLACEHOLDER), ([, name = '']) => name)).map(
    nameInBytes,
  );
  return { ...entry, digest, names, text: names.length > 0 ? text : undefined };
}

function startOf(path: string): Buffer {
  const [fd, bytes] = [openSync(path, 'r'), Buffer.alloc(8192)];
  try {
    return bytes.subarray(0, readSync(fd, bytes));
  } finally {
    closeSync(fd);
  }
}

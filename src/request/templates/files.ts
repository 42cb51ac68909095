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
import { isSystemError, Refusal, reasonOf } from '../../base/errors.ts';
import { isWithin } from '../../base/files.ts';
import { listFolder } from '../../base/fresh-files.ts';
import { LIMITS } from '../../base/limits.ts';
import { remembered, unique } from '../../base/lists.ts';
import { didYouMean } from '../../base/suggest.ts';
import { number, shown } from '../../base/words.ts';
import {
  contentOf,
  namesInTemplate,
  type TemplateEntry,
  type TemplateReader,
  type TemplateSource,
} from './source.ts';

const PIECE_BYTES = 2 ** 22;

/** Each template is read once, however many steps copy it. */
export function templateReader(): TemplateReader {
  const sources = new Map<string, TemplateSource>();
  return (path) => remembered(sources, path, () => readSource(path));
}

function readSource(path: string): TemplateSource {
  try {
    const top = realpathSync(path);
    const entries: TemplateEntry[] = [];
    for (const entry of entriesUnder(top, '')) {
      if (entries.push(entry) > LIMITS.templateFiles)
        throw new Refusal(
          `${shown(path)} holds more than the limit of ${number(LIMITS.templateFiles)} files. Name only what a step needs.`,
        );
    }
    const names = unique(entries.flatMap((entry) => (entry.type === 'file' ? entry.names : [])));
    const contents = entries.map((entry) => [entry.path, contentOf(entry)]);
    const digest = hash('sha256', JSON.stringify(contents), 'base64url');
    return { path, places: unique([resolve(path), top]), entries, names, digest };
  } catch (error) {
    if (!isSystemError(error)) throw error;
    if (error.code !== 'ENOENT')
      throw new Refusal(`cannot read ${shown(error.path ?? path)}: ${reasonOf(error)}.`);
    const near = didYouMean(basename(path), listFolder(dirname(path)));
    const repair = near || ` Its path counts from ${process.cwd()}, not from -D.`;
    throw new Refusal(`cannot read ${shown(path)}: ${reasonOf(error)}.${repair}`);
  }
}

function* entriesUnder(top: string, path: string): Generator<TemplateEntry> {
  const source = join(top, path);
  const stats = lstatSync(source);
  if (stats.isSymbolicLink()) yield { type: 'link', path, to: linkFromCopy(source, top) };
  else if (stats.isFile()) yield fileEntry(path, source, stats);
  else if (!stats.isDirectory())
    throw new Refusal(`${shown(source)} is a pipe or a device. A template is made of files and folders.`);
  else {
    yield { type: 'folder', path, mode: stats.mode & 0o7777 };
    for (const name of readdirSync(source).sort()) yield* entriesUnder(top, join(path, name));
  }
}

/** A link within the template stays within the copy. One that leaves it still leads to the same place. */
function linkFromCopy(link: string, top: string): string {
  const written = readlinkSync(link);
  const whole = resolve(dirname(link), written);
  if (isAbsolute(written)) return written;
  return isWithin(whole, top) ? relative(dirname(link), whole) || '.' : whole;
}

function fileEntry(path: string, source: string, { mode, size, mtimeMs }: Stats): TemplateEntry {
  accessSync(source, constants.R_OK);
  const entry = { type: 'file' as const, path, source, mode: mode & 0o7777, names: [] };
  if (size > LIMITS.templateTextBytes) {
    const why = `the file is over ${LIMITS.templateTextBytes / 2 ** 20} MiB. Move the values into a small file that it includes`;
    const find = (names: string[]) => nameInLargeText(source, names);
    return { ...entry, digest: `${size} ${mtimeMs}`, unfillable: { why, find } };
  }
  const bytes = readFileSync(source);
  const digest = hash('sha256', bytes, 'base64url');
  if (/^(fffe|feff)$/.test(bytes.toString('hex', 0, 2))) {
    const find = (names: string[]) =>
      names.find((name) => bytes.includes(Buffer.from(`{${name}}`, 'utf16le').subarray(0, -1)));
    return { ...entry, digest, unfillable: { why: 'the file is UTF-16. Save it as UTF-8', find } };
  }
  if (bytes.includes(0) || !bytes.includes('{')) return { ...entry, digest };
  // One character a byte keeps every encoding as it is.
  const text = bytes.toString('latin1');
  return { ...entry, digest, names: namesInTemplate(text), text };
}

function nameInLargeText(path: string, names: string[]): string | undefined {
  const [fd, buffer] = [openSync(path, 'r'), Buffer.alloc(PIECE_BYTES)];
  try {
    // The pieces overlap, so that none cuts a name.
    for (let at = 0; ; at += PIECE_BYTES - 1024) {
      const piece = buffer.subarray(0, readSync(fd, buffer, 0, PIECE_BYTES, at));
      if (piece.length === 0 || piece.includes(0)) return undefined;
      const braced = piece.includes('{') ? namesInTemplate(piece.toString('latin1')) : [];
      const found = names.find((name) => braced.includes(name));
      if (found !== undefined) return found;
    }
  } finally {
    closeSync(fd);
  }
}

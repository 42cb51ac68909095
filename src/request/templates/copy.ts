import { randomUUID } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { chmod, copyFile, mkdir, realpath, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { isSystemError, reasonOf } from '../../base/errors.ts';
import { existsNow } from '../../base/fresh-files.ts';
import { smallHash } from '../../base/hash.ts';
import type { StepRequest } from '../step-request.ts';
import { contentOf, filledTemplate, type TemplateEntry, type TemplateSource } from './source.ts';

/** One `--template` of one step. */
export interface TemplateCopy {
  /** The whole path of the copy. */
  target: string;
  source: TemplateSource;
  values: ReadonlyMap<string, string>;
}

/** Copies the step's templates into its folder, filled in. Returns what stopped that, if anything. */
export async function copyTemplates(
  step: StepRequest,
  keepsCopies = false,
): Promise<{ path: string; reason: string } | undefined> {
  for (const { target, source, values } of step.templates ?? []) {
    let path = target;
    try {
      await mkdir(dirname(target), { recursive: true });
      for (const entry of source.entries.filter(
        (one) => !keepsCopies || !existsNow(join(target, one.path)),
      )) {
        path = join(target, entry.path);
        if (await isSource(path, entry))
          return { path, reason: 'a link leads from there to the template itself' };
        await copyEntry(entry, path, values);
      }
    } catch (error) {
      if (!isSystemError(error)) throw error;
      return { path, reason: reasonOf(error) };
    }
  }
  return undefined;
}

/** Whether the file at `path`, seen from the step's folder, is one that `copyTemplates` will write. */
export function comesFromTemplate({ templates = [], options }: StepRequest, path: string): boolean {
  const whole = resolve(options.chdir ?? '.', path);
  return templates.some(({ target, source }) =>
    source.entries.some((entry) => join(target, entry.path) === whole),
  );
}

/** The whole path of each file and link that the step's templates give it, with a hash of what it holds. */
export function copiedFiles(step: StepRequest): Map<string, string> {
  const tagOf = (entry: TemplateEntry, values: TemplateCopy['values']) => {
    const used =
      entry.type === 'file'
        ? entry.names.map((name) => values.get(name) ?? values.get(name.slice(0, -1)))
        : [];
    return smallHash([contentOf(entry), ...used].join('\0')).toString(36);
  };
  return new Map(entriesOf(step).map(({ path, entry, values }) => [path, tagOf(entry, values)]));
}

/** Whether the file at this whole path is already as the step's template would make it. */
export function holdsCopy(step: StepRequest, whole: string): boolean {
  const { entry, values = new Map() } = entriesOf(step).findLast(({ path }) => path === whole) ?? {};
  try {
    if (entry?.type !== 'file') return entry?.type === 'link' && readlinkSync(whole) === entry.to;
    const copy =
      entry.text === undefined
        ? readFileSync(entry.source)
        : Buffer.from(filledTemplate(entry.text, values), 'latin1');
    return readFileSync(whole).equals(copy);
  } catch (error) {
    if (!isSystemError(error)) throw error;
    return false;
  }
}

function entriesOf({ templates = [] }: StepRequest) {
  return templates.flatMap(({ target, source, values }) =>
    source.entries.flatMap((entry) =>
      entry.type === 'folder'
        ? []
        : [{ path: entry.path ? `${target}/${entry.path}` : target, entry, values }],
    ),
  );
}

async function isSource(path: string, entry: TemplateEntry): Promise<boolean> {
  if (entry.type !== 'file') return false;
  const folder = await realpath(dirname(path));
  return join(folder, basename(path)) === entry.source;
}

async function copyEntry(entry: TemplateEntry, path: string, values: TemplateCopy['values']): Promise<void> {
  if (entry.type === 'folder') {
    // The next attempt must be able to write into it again.
    if (await mkdir(path, { recursive: true })) await chmod(path, entry.mode | 0o700);
    return;
  }
  // Steps that share a folder write the same text, and one may be reading it. A rename also replaces a link, where a write would follow it.
  const draft = join(dirname(path), `.costep-${randomUUID()}`);
  try {
    if (entry.type === 'link') await symlink(entry.to, draft);
    else if (entry.text === undefined) await copyFile(entry.source, draft);
    else {
      await writeFile(draft, filledTemplate(entry.text, values), { encoding: 'latin1', mode: entry.mode });
      await chmod(draft, entry.mode);
    }
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

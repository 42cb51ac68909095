import { randomUUID } from 'node:crypto';
import { chmod, copyFile, mkdir, realpath, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { isSystemError, reasonOf } from '../../base/errors.ts';
import type { StepRequest } from '../step-request.ts';
import { filledTemplate, type TemplateEntry, type TemplateSource } from './source.ts';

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
): Promise<{ path: string; reason: string } | undefined> {
  for (const { target, source, values } of step.templates ?? []) {
    let path = target;
    try {
      await mkdir(dirname(target), { recursive: true });
      for (const entry of source.entries) {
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

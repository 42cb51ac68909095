import { randomUUID } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { chmod, copyFile, mkdir, realpath, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { isSystemError, orUndefined, reasonOf } from '../../base/errors.ts';
import { existsNow } from '../../base/fresh-files.ts';
import { smallHash } from '../../base/hash.ts';
import type { Swept } from '../filling/placeholders.ts';
import type { StepRequest } from '../step-request.ts';
import { contentOf, filledTemplate, type TemplateEntry } from './source.ts';

/** Copies the step's templates into its folder, filled in. Returns what stopped that, if anything. */
export async function copyTemplates(
  step: StepRequest,
  keepsCopies = false,
): Promise<{ path: string; reason: string } | undefined> {
  for (const { path, entry, values } of entriesOf(step)) {
    if (keepsCopies && existsNow(path)) continue;
    try {
      if (entry.path === '') await mkdir(dirname(path), { recursive: true });
      if (entry.type === 'file' && join(await realpath(dirname(path)), basename(path)) === entry.source)
        return { path, reason: 'a link leads from there to the template itself' };
      await copyEntry(entry, path, values);
    } catch (error) {
      if (!isSystemError(error)) throw error;
      return { path, reason: reasonOf(error) };
    }
  }
  return undefined;
}

/** Whether the file at `path`, seen from the step's folder, is one that `copyTemplates` will write. */
export function comesFromTemplate(step: StepRequest, path: string): boolean {
  const whole = resolve(step.options.chdir ?? '.', path);
  return entriesOf(step).some((one) => one.path === whole);
}

/** The whole path of each file and link that the step's templates give it, with a hash of what it holds. */
export function copiedFiles(step: StepRequest): Map<string, string> {
  const files = new Map<string, string>();
  for (const { path, entry, values } of entriesOf(step)) {
    const names = entry.type === 'file' ? entry.names : [];
    const used = names.map((name) => values.get(name) ?? values.get(name.slice(0, -1)));
    if (entry.type !== 'folder')
      files.set(path, smallHash([contentOf(entry), ...used].join('\0')).toString(36));
  }
  return files;
}

/** Whether the file at this whole path is already as the step's template would make it. */
export function holdsCopy(step: StepRequest, whole: string): boolean {
  const { entry, values = new Map() } = entriesOf(step).findLast(({ path }) => path === whole) ?? {};
  if (entry?.type !== 'file')
    return entry?.type === 'link' && orUndefined(() => readlinkSync(whole)) === entry.to;
  const { text, source } = entry;
  const copy = () =>
    text === undefined ? readFileSync(source) : Buffer.from(filledTemplate(text, values), 'latin1');
  return orUndefined(() => readFileSync(whole).equals(copy())) ?? false;
}

/** All that the step's templates hold, each with the whole path of its copy. */
function entriesOf({ templates = [] }: StepRequest) {
  return templates.flatMap(({ target, source, values }) =>
    source.entries.map((entry) => ({ path: entry.path ? `${target}/${entry.path}` : target, entry, values })),
  );
}

async function copyEntry(entry: TemplateEntry, path: string, values: Swept): Promise<void> {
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

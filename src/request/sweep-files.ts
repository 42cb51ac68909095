import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { at, Refusal } from '../base/errors.ts';
import { shown } from '../base/words.ts';
import type { Problems } from './problems.ts';
import type { RawOption } from './raw-options.ts';
import { sweepAssignment } from './values.ts';
import { placeholdersOf, type WrittenStep } from './written-step.ts';

/** Gives each `--table` its `rows` and each `--each-file` its `list`, so that expanding steps needs no file. */
export async function readSweepFiles(
  writtenSteps: WrittenStep[],
  flags: RawOption[],
  problems: Problems,
): Promise<void> {
  const layers = [
    flags,
    ...new Set(writtenSteps.flatMap(({ defaults = [], options }) => [defaults, options])),
  ];
  const named = (wanted: string) => layers.flatMap((layer) => layer.filter(({ name }) => name === wanted));
  for (const raw of named('each-file')) {
    const { globSync } = await import('tinyglobby');
    raw.list = problems.collect(() => at(raw.place, () => matchingPaths(raw.text, globSync))) ?? [''];
  }
  const tables = named('table').filter(({ rows }) => !rows);
  if (tables.length === 0) return;
  const { readTable } = await import('./table-file.ts');
  const wanted = new Set(
    writtenSteps.flatMap((one) => placeholdersOf(one, [...(one.defaults ?? []), ...flags, ...one.options])),
  );
  const read = new Map<string, RawOption['rows']>();
  for (const raw of tables) {
    if (raw.text === '') throw new Refusal(`${raw.place}: the value is empty. Give a FILE.`);
    raw.rows = read.get(raw.text) ?? (await readTable(raw.text, wanted, problems));
    read.set(raw.text, raw.rows);
  }
}

function matchingPaths(text: string, glob: typeof import('tinyglobby').globSync): string[] {
  const [, pattern] = sweepAssignment(text);
  const options = {
    onlyFiles: false,
    onlyDirectories: pattern.endsWith('/'),
    expandDirectories: false,
    absolute: isAbsolute(pattern),
  };
  const paths = pattern === '' ? [] : glob(pattern, options);
  if (paths.length === 0)
    throw new Refusal(`no path matches ${shown(pattern)}, seen from ${process.cwd()}. Correct the pattern.`);
  // Node.js has put U+FFFD for bytes that are not UTF-8.
  const spoilt = paths.find((path) => path.includes('\ufffd') && !existsSync(path));
  if (spoilt)
    throw new Refusal(`the name of ${shown(spoilt)} is not UTF-8. Rename it, or narrow the pattern.`);
  return paths.map((path) => path.replace(/(?<=.)\/$/, '')).sort();
}

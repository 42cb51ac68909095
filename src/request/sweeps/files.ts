import { lstatSync } from 'node:fs';
import { at, Refusal } from '../../base/errors.ts';
import { isSpoilt } from '../../base/spoilt-bytes.ts';
import { listed, shown } from '../../base/words.ts';
import type { RawOption } from '../options/raw.ts';
import { SWEEP_OPTIONS } from '../options/table.ts';
import { sweepAssignment } from '../options/values.ts';
import { matchPaths } from '../path-globs.ts';
import type { Problems } from '../problems.ts';
import { mentionsOf, type WrittenStep } from '../written-step.ts';
import type { SetValues } from './set-values.ts';

/** Fills `--set` values into the sweep options, and gives each `--table` its `rows` and each `--each-file` its `list`. */
export async function readSweepFiles(
  writtenSteps: WrittenStep[],
  flags: RawOption[],
  set: SetValues,
  problems: Problems,
): Promise<void> {
  const layers = [
    flags,
    ...new Set(writtenSteps.flatMap(({ defaults = [], options }) => [defaults, options])),
  ];
  const sweeps = layers.flatMap((layer) => layer.filter(({ name }) => SWEEP_OPTIONS.has(name)));
  for (const raw of sweeps) {
    raw.text = set.fill(raw.text);
    raw.list &&= raw.list.map((value) => set.fill(value));
    if (raw.name === 'each-file')
      raw.list = problems.collect(() => at(raw.place, () => matchingPaths(raw, problems))) ?? [''];
  }
  const tables = sweeps.filter(({ name, rows }) => name === 'table' && !rows);
  if (tables.length === 0) return;
  const { readTable } = await import('./table-file.ts');
  const wanted = new Set(
    writtenSteps.flatMap(
      (one) => mentionsOf(one, [...(one.defaults ?? []), ...flags, ...one.options]).placeholders,
    ),
  );
  const read = new Map<string, RawOption['rows']>();
  for (const raw of tables) {
    if (raw.text === '') throw new Refusal(`${raw.place}: the value is empty. Give a FILE.`);
    raw.rows = read.get(raw.text) ?? (await readTable(raw.text, wanted, problems));
    read.set(raw.text, raw.rows);
  }
}

function matchingPaths({ text, place }: RawOption, problems: Problems): string[] {
  const [, pattern] = sweepAssignment(text);
  const { paths, unfollowed } = matchPaths(pattern);
  const note =
    unfollowed.length > 0
      ? `As in bash, ** does not go down into a link to a folder: ${listed(unfollowed)}. To look there, name the link or write */ for it.`
      : undefined;
  if (paths.length === 0)
    throw new Refusal(
      `no path matches ${shown(pattern)}, seen from ${process.cwd()}. ${note ?? 'Correct the pattern.'}`,
    );
  if (note) problems.warn(`${place}: ${note}`);
  const spoilt = paths.find((path) => isSpoilt(path) && !lstatSync(path, { throwIfNoEntry: false }));
  if (spoilt)
    throw new Refusal(`the name of ${shown(spoilt)} is not UTF-8. Rename it, or narrow the pattern.`);
  return paths;
}

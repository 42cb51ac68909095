import { lstatSync } from 'node:fs';
import { at, Refusal } from '../../base/errors.ts';
import { sourceName } from '../../base/files.ts';
import { groupBy } from '../../base/lists.ts';
import { isSpoilt } from '../../base/spoilt-bytes.ts';
import { shown } from '../../base/words.ts';
import type { ExpansionContext } from '../expansion.ts';
import { readInput } from '../input.ts';
import type { RawOption } from '../options/raw.ts';
import { SWEEP_OPTIONS } from '../options/table.ts';
import { sweepAssignment } from '../options/values.ts';
import { namesAskedBy, type WrittenStep } from '../written-step.ts';

/** Fills `--set` values into the sweep options, and gives each `--table` its `rows` and each `--each-file` its `list`. */
export async function readSweepFiles(
  written: WrittenStep[],
  { flags, set, problems }: ExpansionContext,
): Promise<void> {
  const layers = [flags, ...new Set(written.flatMap(({ defaults = [], options }) => [defaults, options]))];
  const sweeps = layers.flatMap((layer) => layer.filter(({ name }) => SWEEP_OPTIONS.has(name)));
  for (const raw of sweeps) {
    raw.text = at(raw.place, () => set.fill(raw.text));
    raw.list &&= raw.list.map((value) => at(raw.place, () => set.fill(value)));
    if (raw.name !== 'each-file') continue;
    const { matchPaths } = await import('../path-globs.ts');
    raw.list = problems.collect(() => at(raw.place, () => matchingPaths(raw, matchPaths))) ?? ['none'];
  }
  const tables = sweeps.filter(({ name, rows }) => name === 'table' && !rows);
  if (tables.length === 0) return;
  const askedBy = (one: WrittenStep) =>
    namesAskedBy(one, [...(one.defaults ?? []), ...flags, ...one.options]);
  const wanted = new Set(written.flatMap((one) => askedBy(one).placeholders));
  const { parseSweepTable } = await import('./table.ts');
  for (const [path, alike] of groupBy(tables, ({ text }) => text)) {
    if (path === '') throw new Refusal(`${alike[0]?.place}: the value is empty. Give a FILE.`);
    if (/\.(xls[xmb]?|ods|numbers|parquet)$/i.test(path))
      throw new Refusal(`${path} is not a text table. Save it as CSV (UTF-8).`);
    const rows = parseSweepTable(await readInput(path, 'data'), sourceName(path), wanted, problems);
    for (const raw of alike) raw.rows = rows;
  }
}

function matchingPaths({ text }: RawOption, matchPaths: (glob: string) => string[]): string[] {
  const [, pattern] = sweepAssignment(text);
  const paths = matchPaths(pattern);
  const links = pattern.includes('**') ? ' As in bash, ** does not go down into a link to a folder.' : '';
  if (paths.length === 0)
    throw new Refusal(
      `no path matches ${shown(pattern)}, seen from ${process.cwd()}.${links} Correct the pattern.`,
    );
  const spoilt = paths.find((path) => isSpoilt(path) && !lstatSync(path, { throwIfNoEntry: false }));
  if (spoilt)
    throw new Refusal(`the name of ${shown(spoilt)} is not UTF-8. Rename it, or narrow the pattern.`);
  return paths;
}

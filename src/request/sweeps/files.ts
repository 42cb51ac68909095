import { lstatSync } from 'node:fs';
import { at, Refusal } from '../../base/errors.ts';
import { sourceName } from '../../base/files.ts';
import { isSpoilt } from '../../base/spoilt-bytes.ts';
import { shown } from '../../base/words.ts';
import { isJsonOrEndsWithLine, readInput } from '../input.ts';
import type { RawOption } from '../options/raw.ts';
import { SWEEP_OPTIONS } from '../options/table.ts';
import { sweepAssignment } from '../options/values.ts';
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
    raw.text = at(raw.place, () => set.fill(raw.text));
    raw.list &&= raw.list.map((value) => at(raw.place, () => set.fill(value)));
    if (raw.name !== 'each-file') continue;
    const { matchPaths } = await import('../path-globs.ts');
    raw.list = problems.collect(() => at(raw.place, () => matchingPaths(raw, matchPaths))) ?? ['none'];
  }
  const tables = sweeps.filter(({ name, rows }) => name === 'table' && !rows);
  if (tables.length === 0) return;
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

async function readTable(
  path: string,
  wanted: ReadonlySet<string>,
  problems: Problems,
): Promise<RawOption['rows']> {
  if (/\.(xls[xmb]?|ods|numbers|parquet)$/i.test(path))
    throw new Refusal(`${path} is not a text table. Save it as CSV (UTF-8).`);
  const { parseTable } = await import('./table.ts');
  return parseTable(await readInput(path, isJsonOrEndsWithLine), sourceName(path), wanted, problems);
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

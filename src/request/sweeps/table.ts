import { at, Refusal } from '../../base/errors.ts';
import { splitLines } from '../../base/files.ts';
import { LIMITS } from '../../base/limits.ts';
import { number, shown } from '../../base/words.ts';
import { jsonMembers } from '../json-text.ts';
import type { Problems } from '../problems.ts';
import { parseCsvTable } from './csv-table.ts';
import { rowsOfMaps, type SweepTable } from './rows.ts';

/** Reads CSV, TSV, JSON Lines or a JSON list. `wanted` holds the names that the steps have in braces, which tell where the header is. */
export function parseSweepTable(
  text: string,
  file: string,
  wanted: ReadonlySet<string>,
  problems: Problems,
): SweepTable {
  const lines = splitLines(text);
  const items = /^\s*\[\s*\{/.test(text) ? jsonMembers(text, '[') : undefined;
  const table =
    items || /^\s*(\[\s*)?\{/.test(text) || /\.(jsonl|ndjson)$/i.test(file)
      ? parseObjects(items ?? lines, file, items ? ': item ' : ':', problems)
      : parseCsvTable(lines, file, wanted, problems);
  problems.refuseIfAny();
  if (table.rows.length === 0)
    throw new Refusal(`${file} has no rows. Write the columns' names, then one line for each step.`);
  if (table.rows.length > LIMITS.steps)
    throw new Refusal(`${file} has more rows than the limit of ${number(LIMITS.steps)} steps. Split it.`);
  return table;
}

function parseObjects(lines: string[], file: string, beforeNumber: string, problems: Problems): SweepTable {
  const maps: Parameters<typeof rowsOfMaps>[1] = [];
  for (const [index, line] of lines.entries()) {
    if (problems.plenty || maps.length > LIMITS.steps) break;
    if (line.trim() === '') continue;
    const place = `${file}${beforeNumber}${index + 1}`;
    const values = problems.collect(() => at(place, () => objectOn(line)));
    if (values) maps.push({ place, values });
  }
  return rowsOfMaps(file, maps);
}

function objectOn(line: string): Map<string, string> {
  const members = jsonMembers(line, '{', '');
  if (!members)
    throw new Refusal(`${shown(line)} is not a JSON object. Write one whole object on each line.`);
  const values = new Map<string, string>();
  for (let i = 0; i < members.length; i += 2) {
    const [key = '', value = ''] = [members[i], members[i + 1]];
    if (values.has(key)) throw new Refusal(`the key ${shown(key)} is given twice. Keep one.`);
    values.set(key, value);
  }
  return values;
}

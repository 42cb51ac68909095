import { naturalOrder } from '../../base/words.ts';
import type { StepResult } from '../../campaign/results.ts';
import type { Cell, Column } from './columns.ts';

export interface SortKey {
  column: Column;
  isDescending: boolean;
}

/** Fortran writes a double's exponent with D. */
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)([ed][+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(inity)?$/i;

/** In either direction numbers come first, then text, then empty cells. Equal rows keep their order. */
export function sortedRows(rows: readonly StepResult[], keys: SortKey[]): readonly StepResult[] {
  return keys.reduceRight(sortedByOne, rows);
}

function sortedByOne(rows: readonly StepResult[], { column, isDescending }: SortKey): StepResult[] {
  const numbers: { row: StepResult; value: number }[] = [];
  const texts: { row: StepResult; value: string }[] = [];
  const empty: { row: StepResult }[] = [];
  for (const row of rows) {
    const cell = column.of(row) ?? '';
    const value = numberIn(cell);
    if (value !== undefined) numbers.push({ row, value });
    else if (cell === '') empty.push({ row });
    else texts.push({ row, value: String(cell) });
  }
  const sign = isDescending ? -1 : 1;
  // The difference of two equal infinities is no number.
  numbers.sort((a, b) => sign * (a.value - b.value || 0));
  texts.sort((a, b) => sign * naturalOrder(a.value, b.value));
  return [...numbers, ...texts, ...empty].map(({ row }) => row);
}

/** Nothing for text, and for `nan`, which has no place among numbers. */
export function numberIn(cell: Cell): number | undefined {
  if (typeof cell !== 'string') return typeof cell === 'number' ? cell : undefined;
  const text = cell.trim();
  if (NUMBER.test(text)) return Number(text.replace(/d/i, 'e'));
  if (!INFINITY.test(text)) return undefined;
  return text.startsWith('-') ? -Infinity : Infinity;
}

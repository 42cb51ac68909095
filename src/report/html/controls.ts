import type { StepResult } from '../../campaign/results.ts';
import type { Column } from '../results/columns.ts';
import { numberIn } from '../results/sort.ts';
import { escaped } from './text.ts';

const MEASURED = ['seconds', 'max_rss_mib', 'cpu_efficiency', 'gpu_utilization', 'max_gpu_mib'];
/** As many as the plot has colours. */
const FEW_VALUES = 8;

/** The script shows these controls, so a page that is read without it has none. */
export function filterControls(columns: Column[]): string {
  return `<div class="controls" hidden><span id="filters"><span class="filter">${select('column', 'Filter', columns, 'any column')}
<input type="search" autocomplete="off" aria-label="Filter text" placeholder="text, 4, > 50%, depth=4"></span></span>
<span id="matching" role="status"></span> <span class="note">Click a heading to sort.</span></div>`;
}

/** A result, or else the time, against a swept value. There is no plot of a campaign that has neither. */
export function plotSection(columns: Column[], rows: readonly StepResult[]): string {
  const hasNumbers = ({ of }: Column) => rows.filter((row) => numberIn(of(row)) !== undefined).length > 1;
  const distinct = new Map(columns.map((column) => [column, distinctCells(column, rows)]));
  const varying = columns.filter((column) => (distinct.get(column) ?? 0) > 1);
  const own = (headings: string[]) =>
    headings.flatMap((name) => varying.filter(({ heading }) => heading === name));
  const values = varying.filter(({ kind }) => kind === 'value');
  const results = columns.filter(({ kind }) => kind === 'result');
  const ys = [...results, ...own(MEASURED)].filter(hasNumbers);
  if (ys.length === 0 || values.length + results.length === 0) return '';

  const byVariety = values.filter(hasNumbers).sort((a, b) => (distinct.get(b) ?? 0) - (distinct.get(a) ?? 0));
  const xs = new Set([...byVariety, ...values, ...own(['name', 'ranks', 'job', 'nodes']), ...ys]);
  const [x] = xs;
  const colours = [...values, ...own(['state', 'ranks', 'job', 'nodes'])];
  const colour = values.find(
    (column) => column !== x && (distinct.get(column) ?? 0) <= Math.min(FEW_VALUES, rows.length / 2),
  );
  const scale = (axis: string) =>
    `<label><input type="checkbox" autocomplete="off" name="log-${axis}"> log</label>`;
  return `<figure id="plot" class="controls" hidden>
${select('y', 'Plot', ys)} ${scale('y')} ${select('x', 'against', [...xs])} ${scale('x')} ${select('colour', 'coloured by', colours, 'nothing', colour)}
<svg role="img" aria-label="A point for each step"></svg>
<figcaption class="legend"></figcaption></figure>`;
}

/** The script knows a column by its heading. Without `autocomplete`, Back would restore a choice but not its effect. */
function select(name: string, label: string, columns: Column[], none?: string, chosen?: Column): string {
  const options = columns.map(
    (column) =>
      `<option value="${escaped(column.heading)}" data-title="${escaped(column.title)}"${column === chosen ? ' selected' : ''}>${escaped(column.title)}${column.unit ? ` (${column.unit})` : ''}</option>`,
  );
  return `<label>${label} <select autocomplete="off" name="${name}">${none ? `<option value="">${none}</option>` : ''}${options.join('')}</select></label>`;
}

function distinctCells({ of }: Column, rows: readonly StepResult[]): number {
  return new Set(rows.flatMap((row) => of(row) ?? [])).size;
}

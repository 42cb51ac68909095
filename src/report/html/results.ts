import { maxOf, sum } from '../../base/lists.ts';
import { number, printable } from '../../base/words.ts';
import { hasGoneWrong, isDone, type StepResult } from '../../campaign/results.ts';
import { type Column, whyNotDone } from '../results/columns.ts';
import { jobRows } from '../results/jobs.ts';
import { MORE_STEPS, type Report } from '../results/report.ts';
import { numberIn } from '../results/sort.ts';
import { type ShownColumn, shownColumns } from '../results/table.ts';
import { filterControls, plotSection } from './controls.ts';
import { escaped, inGroups } from './text.ts';

/** Past this a browser slows down, so further rows are only data, which the script sorts and filters with the rest. */
const MOST_ROWS = 10_000;
const MOST_ADVICE = 200;
const WIDEST_CELL = 60;

const GROUPS: [string, (result: StepResult) => boolean][] = [
  ['Failed', hasGoneWrong],
  ['Unfinished', (result) => !isDone(result) && !hasGoneWrong(result)],
  ['Succeeded', isDone],
];

/** Every step of the campaign, with those that need attention first. Paths under `folder` are given from there. */
export function resultsSection(report: Report, folder: string): string {
  const groups = GROUPS.flatMap(([title, belongs]) => {
    const rows = report.rows.filter(belongs);
    return rows.length > 0 ? [{ title, rows, columns: shownColumns({ ...report, rows }, folder) }] : [];
  });
  const onPage = new Set(groups.flatMap(({ columns }) => columns.map(({ column }) => column)));
  const columns = report.columns.filter((column) => onPage.has(column));
  const paragraphs = (texts: string[]) => texts.map((text) => `<p class="legend">${escaped(text)}</p>`);
  const advice = report.advice.slice(0, MOST_ADVICE).map(({ text }) => `<li>${escaped(text)}</li>`);
  return [
    `<section class="results">\n<h1>${escaped(report.summary)}</h1>`,
    ...paragraphs([...(report.hasOthers ? [MORE_STEPS] : []), ...report.unmatched]),
    filterControls(columns),
    plotSection(
      columns,
      groups.flatMap(({ rows }) => rows),
    ),
    ...groups.map(({ title, rows, columns }) => stepsTable(title, rows, columns)),
    ...paragraphs(report.gaps.map(({ text }) => text)),
    ...(report.jobs.length > 1 ? [jobsTable(jobRows(report.jobs))] : []),
    ...(advice.length > 0
      ? [`<h2>What the steps used</h2>\n<ul class="advice">${advice.join('')}</ul>`]
      : []),
    '</section>',
  ].join('\n');
}

function stepsTable(title: string, results: StepResult[], columns: ShownColumn[]): string {
  // A heading leaves space for the arrow that marks the sorted column.
  const widths = columns.map(({ column, cells }) => widthOf([`${column.title} `, ...cells]));
  const headings = columns.map(
    ({ column }) =>
      `<span role="columnheader" data-column="${escaped(column.heading)}"><button>${escaped(column.title)}</button></span>`,
  );
  const rows = results.slice(0, MOST_ROWS).map((result, index) => {
    const cells = columns.map(({ column, cells }) => cell(cells[index] ?? '', column, result));
    return `<div role="row">${cells.join('')}${why(result)}</div>`;
  });
  const undrawn = results
    .slice(MOST_ROWS)
    .map((result, index) => [
      columns.map(({ cells }) => printable(cells[MOST_ROWS + index] ?? '')),
      columns.map(
        ({ column, cells }) => numberBehind(cells[MOST_ROWS + index] ?? '', column, result) ?? null,
      ),
      [whyNotDone(result) ?? '', ...quotedLines(result)].map(printable).join('\n').trim(),
    ]);
  const cut = undrawn.length > 0 ? ` <small>The first ${number(MOST_ROWS)} are drawn.</small>` : '';
  return `<h2>${title} (<span>${number(results.length)}</span>)${cut}</h2>
${table(`steps ${title.toLowerCase()}-steps`, widths, headings, rows)}
<script type="application/json">${JSON.stringify(undrawn).replaceAll('<', '\\u003c')}</script>`;
}

/** The script sorts, filters and plots by the number, since "2m" and "45s" cannot be compared as text. */
function numberBehind(text: string, column: Column, result: StepResult): string | undefined {
  return text === '' ? undefined : numberIn(column.of(result))?.toString();
}

function cell(text: string, column: Column, result: StepResult): string {
  const value = numberBehind(text, column, result);
  return `<span role="cell"${value === undefined ? '' : ` data-number="${value}"`}>${escaped(text)}</span>`;
}

function quotedLines(result: StepResult): readonly string[] {
  return hasGoneWrong(result) ? (result.last?.lastLines ?? []) : [];
}

function why(result: StepResult): string {
  const reason = whyNotDone(result);
  const lines = quotedLines(result);
  const quoted = lines.length > 0 ? `<pre>${lines.map(escaped).join('\n')}</pre>` : '';
  return reason || quoted ? `<div role="cell" class="why">${escaped(reason ?? '')}${quoted}</div>` : '';
}

function jobsTable([titles = [], ...jobs]: string[][]): string {
  const spans = (texts: string[], role: string) =>
    texts.map((text) => `<span role="${role}">${escaped(text)}</span>`);
  const widths = titles.map((title, index) => widthOf([title, ...jobs.map((row) => row[index] ?? '')]));
  const rows = jobs.map((row) => `<div role="row">${spans(row, 'cell').join('')}</div>`);
  return `<h2>Jobs (${number(jobs.length)})</h2>\n${table('jobs', widths, spans(titles, 'columnheader'), rows)}`;
}

function widthOf(texts: string[]): number {
  return (
    2 +
    Math.min(
      WIDEST_CELL,
      maxOf(texts, ({ length }) => length),
    )
  );
}

function table(classes: string, widths: number[], headings: string[], rows: string[]): string {
  const style = `--columns:${widths.map((width) => `${width}ch`).join(' ')};--width:${1 + sum(widths, (width) => width)}ch`;
  return `<div role="table" class="${classes}" tabindex="0" style="${style}"><div role="row" class="heading">${headings.join('')}</div>
${inGroups(rows, ' role="rowgroup"')}</div>`;
}

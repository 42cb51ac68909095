import { maxOf, present, sum } from '../../base/lists.ts';
import { number, printable } from '../../base/words.ts';
import { hasGoneWrong, isDone, type StepResult } from '../../campaign/results.ts';
import { jobRows } from '../results/jobs.ts';
import { MORE_STEPS, type Report } from '../results/report.ts';
import { numberIn } from '../results/sort.ts';
import { type ShownColumn, shownColumns } from '../results/table.ts';
import { whyNotDone } from '../step-facts.ts';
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
  const rows = groups.flatMap((group) => group.rows);
  return present([
    `<section class="results">\n<h1>${escaped(report.summary)}</h1>`,
    ...paragraphs(present([report.hasOthers && MORE_STEPS, ...report.unmatched])),
    filterControls(columns),
    plotSection(columns, rows),
    ...groups.map(({ title, rows, columns }) => stepsTable(title, rows, columns)),
    ...paragraphs(report.gaps.map(({ text }) => text)),
    report.jobs.length > 1 && jobsTable(jobRows(report.jobs)),
    advice.length > 0 && `<h2>What the steps used</h2>\n<ul class="advice">${advice.join('')}</ul>`,
    '</section>',
  ]).join('\n');
}

function stepsTable(title: string, results: StepResult[], columns: ShownColumn[]): string {
  // A heading leaves space for the arrow that marks the sorted column.
  const widths = columns.map(({ column, cells }) => widthOf([`${column.title} `, ...cells]));
  const headings = columns.map(
    ({ column }) =>
      `<span role="columnheader" data-column="${escaped(column.heading)}"><button>${escaped(column.title)}</button></span>`,
  );
  const rows: string[] = [];
  const undrawn: unknown[] = [];
  for (const [index, result] of results.entries()) {
    const texts = columns.map(({ cells }) => cells[index] ?? '');
    // The script sorts, filters and plots by the number, since "2m" and "45s" cannot be compared as text.
    const numbers = columns.map(({ column }, at) =>
      texts[at] ? numberIn(column.of(result))?.toString() : undefined,
    );
    const reason = whyNotDone(result) ?? '';
    const lines = (hasGoneWrong(result) && result.last?.lastLines) || [];
    if (index < MOST_ROWS)
      rows.push(
        `<div role="row">${texts.map((text, at) => cell(text, numbers[at])).join('')}${why(reason, lines)}</div>`,
      );
    else undrawn.push([texts.map(printable), numbers, [reason, ...lines].map(printable).join('\n').trim()]);
  }
  const cut = undrawn.length > 0 ? ` <small>The first ${number(MOST_ROWS)} are drawn.</small>` : '';
  return `<h2>${title} (<span>${number(results.length)}</span>)${cut}</h2>
${table(`steps ${title.toLowerCase()}-steps`, widths, headings, rows)}
<script type="application/json">${JSON.stringify(undrawn).replaceAll('<', '\\u003c')}</script>`;
}

function cell(text: string, value?: string): string {
  return `<span role="cell"${value === undefined ? '' : ` data-number="${value}"`}>${escaped(text)}</span>`;
}

function why(reason: string, lastLines: string[]): string {
  const quoted = lastLines.length > 0 ? `<pre>${lastLines.map(escaped).join('\n')}</pre>` : '';
  return reason || quoted ? `<div role="cell" class="why">${escaped(reason)}${quoted}</div>` : '';
}

function jobsTable([titles = [], ...jobs]: string[][]): string {
  const headings = titles.map((title) => `<span role="columnheader">${escaped(title)}</span>`);
  const widths = titles.map((title, index) => widthOf([title, ...jobs.map((row) => row[index] ?? '')]));
  const rows = jobs.map((row) => `<div role="row">${row.map((text) => cell(text)).join('')}</div>`);
  return `<h2>Jobs (${number(jobs.length)})</h2>\n${table('jobs', widths, headings, rows)}`;
}

function widthOf(texts: string[]): number {
  const widest = maxOf(texts, ({ length }) => length);
  return 2 + Math.min(WIDEST_CELL, widest);
}

function table(classes: string, widths: number[], headings: string[], rows: string[]): string {
  const style = `--columns:${widths.map((width) => `${width}ch`).join(' ')};--width:${1 + sum(widths, (width) => width)}ch`;
  return `<div role="table" class="${classes}" tabindex="0" style="${style}"><div role="row" class="heading">${headings.join('')}</div>
${inGroups(rows, ' role="rowgroup"')}</div>`;
}

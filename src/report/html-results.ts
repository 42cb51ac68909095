import { count, number } from '../base/words.ts';
import { isDone, type StepResult } from '../campaign/results.ts';
import { escaped, inGroups } from './html-text.ts';
import { hasGoneWrong, reasonOf, summaryOf } from './results.ts';
import { shownColumns } from './results-table.ts';

/** Past this a browser slows down, and the page says what it left out. */
const MOST_ROWS = 10_000;
const WIDEST_CELL = 60;

/** Every step of the campaign, with those that need attention first. Paths under `folder` are given from there. */
export function resultsSection(
  results: readonly StepResult[],
  folder: string,
  summary = summaryOf(results),
): string {
  const groups: [string, StepResult[]][] = [
    ['Failed', results.filter(hasGoneWrong)],
    ['Unfinished', results.filter((result) => !isDone(result) && !hasGoneWrong(result))],
    ['Succeeded', results.filter(isDone)],
  ];
  const tables = groups.flatMap(([title, some]) => (some.length > 0 ? [table(title, some, folder)] : []));
  return `<section class="results">\n<h1>${escaped(summary)}</h1>\n${tables.join('\n')}\n</section>`;
}

function table(title: string, all: StepResult[], folder: string): string {
  const results = all.slice(0, MOST_ROWS);
  const columns = shownColumns(results, folder);
  const widths = columns.map(({ heading, cells }) =>
    Math.min(
      WIDEST_CELL,
      cells.reduce((widest, { length }) => Math.max(widest, length), heading.length),
    ),
  );
  const heading = columns.map((column) => `<span role="columnheader">${escaped(column.heading)}</span>`);
  const rows = results.map((result, index) => {
    const cells = columns.map((column) => `<span role="cell">${escaped(column.cells[index] ?? '')}</span>`);
    return `<div role="row">${cells.join('')}${why(result)}</div>`;
  });
  const omitted = all.length - results.length;
  const style = `--columns:${widths.map((width) => `${width + 2}ch`).join(' ')};--width:${widths.reduce((total, width) => total + width + 2, 1)}ch`;
  return `<h2>${title} (${number(all.length)})</h2>
<div role="table" class="${title.toLowerCase()}-steps" tabindex="0" style="${style}"><div role="row" class="heading">${heading.join('')}</div>
${inGroups(rows, ' role="rowgroup"')}</div>${omitted > 0 ? `<p>${count(omitted, 'more step is', 'more steps are')} left out; costep report --csv has them all.</p>` : ''}`;
}

function why(result: StepResult): string {
  const reason = reasonOf(result);
  const lines = hasGoneWrong(result) ? (result.last?.lastLines ?? []) : [];
  const quoted = lines.length > 0 ? `<pre>${lines.map(escaped).join('\n')}</pre>` : '';
  return reason || quoted ? `<div role="cell" class="why">${escaped(reason ?? '')}${quoted}</div>` : '';
}

// Sorts and filters the page's tables. It follows filters.js in the same script, and makes no markup of any text.

const ROWS_A_GROUP = 100;
const naturally = new Intl.Collator('en', { numeric: true }).compare;
const EMPTY = { text: '' };

const tables = [...document.querySelectorAll('.steps[role=table]')].map(readTable);
const filters = document.getElementById('filters');
const choices = [...filters.querySelector('select').options].map(({ value, dataset }) => ({
  heading: value,
  title: dataset.title ?? '',
}));
const formatted = (number) => number.toLocaleString('en');
let sorting;

function readTable(element) {
  const headings = [...element.querySelectorAll('[role=columnheader]')];
  const columns = headings.map(({ dataset }) => dataset.column);
  const hasFailed = element.classList.contains('failed-steps');
  const groups = [...element.querySelectorAll('[role=rowgroup]')];
  const rows = groups.flatMap(({ children }) =>
    Array.from(children, (row) => ({ element: row, columns, cells: [], hasFailed })),
  );
  // The rows that the page has no room to draw are there as data, since any of them may sort first.
  for (const [texts, numbers, why] of JSON.parse(element.nextElementSibling.textContent)) {
    const cells = texts.map((text, index) => ({ text, number: numberOf(numbers[index]) }));
    rows.push({ columns, cells, hasFailed, why });
  }
  return { element, title: element.previousElementSibling, headings, groups, rows, shown: rows };
}

function numberOf(text) {
  return text === null ? undefined : Number(text);
}

function elementOf(row) {
  if (row.element) return row.element;
  const part = (tag, role, textContent) => Object.assign(document.createElement(tag), { role, textContent });
  row.element = part('div', 'row', '');
  row.element.append(...row.cells.map(({ text }) => part('span', 'cell', text)));
  if (row.why) row.element.append(Object.assign(part('div', 'cell', row.why), { className: 'why' }));
  return row.element;
}

/** Its text, and the number behind that where there is one. Reading all cells at the start would take seconds. */
function cellOf(row, column) {
  const index = row.columns.indexOf(column);
  if (index < 0) return EMPTY;
  if (!row.cells[index]) {
    const element = row.element.children[index];
    row.cells[index] = { text: element.textContent, number: numberOf(element.getAttribute('data-number')) };
  }
  return row.cells[index];
}

/** As `costep report --sort`: numbers, then text, then empty cells, in either direction. */
function compareCells(a, b, sign) {
  const classOf = ({ text, number }) => Number(number === undefined) + Number(text === '');
  if (classOf(a) !== classOf(b)) return classOf(a) - classOf(b);
  return sign * (a.number === undefined ? naturally(a.text, b.text) : a.number - b.number || 0);
}

/** Each filter's column and text. */
function typedFilters() {
  return [...filters.children]
    .map((filter) => [filter.querySelector('select').value, filter.querySelector('input').value.trim()])
    .filter(([, query]) => query !== '');
}

function passes(row, { column, test, isNegated = false }) {
  if (column !== '') return Boolean(test(cellOf(row, column))) !== isNegated;
  row.why ??= row.element?.querySelector('.why')?.textContent ?? '';
  return (row.columns.some((one) => test(cellOf(row, one))) || test({ text: row.why })) !== isNegated;
}

/** Why a filter leaves no row by itself, if it does. */
function hintOn(filter) {
  const rows = tables.flatMap(({ rows }) => rows);
  if (rows.some((row) => passes(row, filter))) return [];
  if (filter.problem) return filter.problem;
  const cells = rows.map((row) => cellOf(row, filter.column)).filter(({ text }) => text !== '');
  if (cells.length === 0) return 'No cell matches. To compare one column, choose it, or type its name first.';
  cells.sort((a, b) => compareCells(a, b, 1));
  const { title } = choices.find(({ heading }) => heading === filter.column);
  return `${title} runs from ${cells[0].text} to ${cells.at(-1).text}.`;
}

function showRows() {
  const active = typedFilters().map(([column, query]) => readFilter(query, column, choices));
  for (const table of tables) {
    table.shown = table.rows.filter((row) => active.every((filter) => passes(row, filter)));
    if (sorting)
      table.shown.sort((a, b) =>
        compareCells(cellOf(a, sorting.column), cellOf(b, sorting.column), sorting.sign),
      );
    drawTable(table, active.length > 0);
  }
  const total = (list) => tables.reduce((sum, table) => sum + table[list].length, 0);
  const hints = total('shown') === 0 ? active.flatMap(hintOn) : [];
  const count = `Showing ${formatted(total('shown'))} of ${formatted(total('rows'))} rows.`;
  document.getElementById('matching').textContent = active.length > 0 ? [count, ...hints].join(' ') : '';
}

function drawTable({ element, title, groups, rows, shown }, isFiltered) {
  for (const [index, group] of groups.entries()) {
    const part = shown.slice(index * ROWS_A_GROUP, (index + 1) * ROWS_A_GROUP);
    group.replaceChildren(...part.map(elementOf));
    group.hidden = part.length === 0;
  }
  element.scrollTop = 0;
  const [count, cut] = title.children;
  count.textContent = (isFiltered ? [shown, rows] : [rows])
    .map(({ length }) => formatted(length))
    .join(' of ');
  if (cut) cut.hidden = shown.length <= groups.length * ROWS_A_GROUP;
}

/** A first click sorts upwards, a second downwards, and a third restores the order of the steps. */
function sortBy(column) {
  if (sorting?.column !== column) sorting = { column, sign: 1 };
  else sorting = sorting.sign > 0 ? { column, sign: -1 } : undefined;
  const direction = sorting?.sign > 0 ? 'ascending' : 'descending';
  for (const heading of tables.flatMap(({ headings }) => headings))
    heading.ariaSort = heading.dataset.column === sorting?.column ? direction : null;
  showRows();
}

/** There is always one empty filter to fill in. */
function offerFilter() {
  const last = filters.lastElementChild;
  if (last.querySelector('input').value === '') return;
  const next = last.cloneNode(true);
  next.querySelector('input').value = '';
  filters.append(next);
}

for (const heading of tables.flatMap(({ headings }) => headings))
  heading.addEventListener('click', () => sortBy(heading.dataset.column));
filters.addEventListener('input', () => {
  offerFilter();
  showRows();
  document.dispatchEvent(new Event('filterchange'));
  history.replaceState(typedFilters(), '');
});
// After Back or a reload, the filters are as they were left.
for (const [column, query] of history.state ?? []) {
  const last = filters.lastElementChild;
  if (!choices.some(({ heading }) => heading === column)) continue;
  last.querySelector('select').value = column;
  last.querySelector('input').value = query;
  offerFilter();
}
if (filters.children.length > 1) showRows();
for (const controls of document.querySelectorAll('.controls')) controls.hidden = false;

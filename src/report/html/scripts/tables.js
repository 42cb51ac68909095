// Sorts and filters the page's tables. It moves the rows that are there, and makes no markup of any text.

const ROWS_A_GROUP = 100;
const naturally = new Intl.Collator('en', { numeric: true }).compare;
const EMPTY = { text: '' };
const COMPARISONS = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};

const tables = [...document.querySelectorAll('.steps[role=table]')].map(readTable);
const filters = document.getElementById('filters');
let sorting;

function readTable(element) {
  const headings = [...element.querySelectorAll('[role=columnheader]')];
  const columns = headings.map(({ dataset }) => dataset.column);
  const hasFailed = element.classList.contains('failed-steps');
  const groups = [...element.querySelectorAll('[role=rowgroup]')];
  const rows = groups.flatMap(({ children }) =>
    Array.from(children, (row) => ({ element: row, columns, cells: [], hasFailed })),
  );
  return { element, headings, groups, rows, shown: rows };
}

/** Its text, and the number behind that where there is one. Reading all cells at the start would take seconds. */
function cellOf(row, column) {
  const index = row.columns.indexOf(column);
  if (index < 0) return EMPTY;
  if (!row.cells[index]) {
    const element = row.element.children[index];
    const number = element.getAttribute('data-number');
    row.cells[index] = { text: element.textContent, number: number === null ? undefined : Number(number) };
  }
  return row.cells[index];
}

/** As `costep report --sort`: numbers, then text, then empty cells, in either direction. */
function compareCells(a, b, sign) {
  const classOf = ({ text, number }) => Number(number === undefined) + Number(text === '');
  if (classOf(a) !== classOf(b)) return classOf(a) - classOf(b);
  return sign * (a.number === undefined ? naturally(a.text, b.text) : a.number - b.number || 0);
}

/** "> 0.5" compares numbers, "= 4" and "!= 4" the whole cell, and anything else is looked for in the text. */
function testOf(query) {
  const [, operator, operand] = /^([<>]=?|!?=|)\s*(.*)$/.exec(query);
  const number = operand === '' ? Number.NaN : Number(operand);
  if (operator.endsWith('=') && !(operator in COMPARISONS))
    return (cell) => (cell.text === operand || cell.number === number) === (operator === '=');
  if (operator && !Number.isNaN(number)) return (cell) => COMPARISONS[operator](cell.number, number);
  return ({ text }) => text.toLowerCase().includes(query.toLowerCase());
}

function rowTests() {
  return [...filters.children].flatMap((filter) => {
    const column = filter.querySelector('select').value;
    const query = filter.querySelector('input').value.trim();
    if (query === '') return [];
    const test = testOf(query);
    if (column !== '') return (row) => test(cellOf(row, column));
    const why = (row) => ({ text: row.element.querySelector('.why')?.textContent ?? '' });
    return (row) =>
      [...row.columns.map((one) => cellOf(row, one)), why(row)][query.startsWith('!=') ? 'every' : 'some'](
        test,
      );
  });
}

function showRows() {
  const tests = rowTests();
  for (const table of tables) {
    table.shown = table.rows.filter((row) => tests.every((test) => test(row)));
    if (sorting)
      table.shown.sort((a, b) =>
        compareCells(cellOf(a, sorting.column), cellOf(b, sorting.column), sorting.sign),
      );
    for (const [index, group] of table.groups.entries()) {
      const rows = table.shown.slice(index * ROWS_A_GROUP, (index + 1) * ROWS_A_GROUP);
      group.replaceChildren(...rows.map(({ element }) => element));
      group.hidden = rows.length === 0;
    }
    table.element.scrollTop = 0;
  }
  const total = (list) => tables.reduce((sum, table) => sum + table[list].length, 0).toLocaleString('en');
  document.getElementById('matching').textContent =
    tests.length > 0 ? `Showing ${total('shown')} of ${total('rows')} rows.` : '';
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
});
for (const controls of document.querySelectorAll('.controls')) controls.hidden = false;

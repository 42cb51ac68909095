// Reads what is typed into a filter: "deep", "2", "> 50%", "<= 1m30s", "depth=4" or "!= 0".

const COMPARISONS = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};
/** In what stands behind the report's cells: seconds, MiB, and 1 for 100%. */
const UNITS = {
  time: { ms: 0.001, s: 1, m: 60, min: 60, h: 3600, d: 86_400 },
  memory: { K: 1 / 1024, M: 1, G: 1024, T: 1024 ** 2 },
  part: { '%': 0.01 },
};

/** `columns` are the filter's choices, as headings and titles. `problem` says what cannot be understood. */
// biome-ignore lint/correctness/noUnusedVariables: tables.js follows in the same script, and calls it.
function readFilter(query, chosen, columns) {
  const [, before, operator = '', after] = /^(.*?)\s*(?:([<>]=?|!=|==?)\s*(.*))?$/.exec(query);
  const isNamed = ({ heading, title }) => [heading, title].includes(before);
  const isNearlyNamed = ({ heading, title }) => [heading, title].some((name) => sameText(name, before));
  const named = before && (columns.find(isNamed) ?? columns.find(isNearlyNamed));
  if (!operator) return { column: chosen, test: searchFor(query) };
  if (before && !named)
    return { column: chosen, test: searchFor(query), problem: `There is no column ${before}.` };

  const column = named ? named.heading : chosen;
  const quantity = quantityIn(after);
  if (!(operator in COMPARISONS)) {
    const isEqual = (cell) =>
      cell.text === after || (quantity && measureOf(cell, quantity) === quantity.value);
    const isNegated = operator === '!=';
    return { column, isNegated, test: isEqual };
  }
  if (!quantity)
    return {
      column,
      test: searchFor(query),
      problem: `${operator} needs a number, such as 0.5, 50%, 90s or 2G.`,
    };
  return { column, test: (cell) => COMPARISONS[operator](measureOf(cell, quantity), quantity.value) };
}

function sameText(a, b) {
  return a.toLowerCase() === b.toLowerCase();
}

/** A number is looked for whole, so 2 finds "sim-2" and 2.0, but not 12. */
function searchFor(query) {
  const quantity = quantityIn(query);
  if (!quantity) return ({ text }) => text.toLowerCase().includes(query.toLowerCase());
  return (cell) =>
    cell.text === query ||
    measureOf(cell, quantity) === quantity.value ||
    (cell.number === undefined && Boolean(cell.text.match(/\d+(\.\d+)?/g)?.includes(query)));
}

/** A plain number, or one with units, as in "2m05s" and "8GiB". */
function quantityIn(text) {
  if (text !== '' && !Number.isNaN(Number(text))) return { value: Number(text) };
  if (!/^(\d*\.?\d+\s*[a-z%]+\s*)+$/i.test(text)) return undefined;
  const terms = [...text.matchAll(/([\d.]+)\s*([a-z%]+?)(?:i?B)?(?![a-z%])/gi)];
  const kind = Object.keys(UNITS).find((kind) =>
    terms.every(([, , unit]) => Object.hasOwn(UNITS[kind], unit)),
  );
  if (!kind) return undefined;
  const value = terms.reduce((total, [, number, unit]) => total + number * UNITS[kind][unit], 0);
  return { kind, value: Number(value.toPrecision(12)) };
}

/** Nothing for a cell of another kind: "> 50%" says nothing about a time. */
function measureOf(cell, { kind }) {
  if (!kind) return cell.number;
  const shown = quantityIn(cell.text);
  return shown?.kind === kind ? (cell.number ?? shown.value) : undefined;
}

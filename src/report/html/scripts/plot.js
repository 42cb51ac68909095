// Plots one column against another, for the rows that the filters leave. It follows tables.js in the same script.

const [WIDTH, HEIGHT] = [900, 340];
const MARGIN = { left: 84, right: 24, top: 14, bottom: 46 };
const MOST_TICKS = 8;
const MOST_COLOURS = 8;
const MOST_POINTS = 10_000;
/** Values that span this factor, as learning rates do, start on a logarithmic axis. */
const LOGARITHMIC_SPAN = 100;

const plot = document.getElementById('plot');
const svg = plot?.querySelector('svg');
const control = (name) => plot.querySelector(`[name=${name}]`);
const titleOf = (name) => control(name).selectedOptions[0].textContent;

function svgElement(tag, attributes, text) {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

function rangeOf(numbers) {
  return [
    numbers.reduce((a, b) => Math.min(a, b), Infinity),
    numbers.reduce((a, b) => Math.max(a, b), -Infinity),
  ];
}

function distinctTexts(cells) {
  const byText = new Map(cells.map((cell) => [cell.text, cell]));
  return [...byText.values()].sort((a, b) => compareCells(a, b, 1)).map(({ text }) => text);
}

function thinned(ticks, most) {
  return ticks.filter((_, index) => index % Math.ceil(ticks.length / most) === 0);
}

/** Multiples of 1, 2 or 5 times a power of ten. */
function roundNumbersIn(low, high) {
  const rough = (high - low) / MOST_TICKS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function numberLabel(value) {
  const rounded = Number(value.toPrecision(12));
  const isExtreme = rounded !== 0 && (Math.abs(rounded) >= 1e7 || Math.abs(rounded) < 1e-4);
  return isExtreme ? rounded.toExponential() : String(rounded);
}

/** Logarithmic on both sides of 0, which lies a decade short of the least other value. */
function logarithmicScale(numbers) {
  const [least] = rangeOf(numbers.filter(Boolean).map(Math.abs));
  return (value) => value && Math.sign(value) * Math.max(0, 1 + Math.log10(Math.abs(value) / least));
}

/** The roundest first: 0, powers of ten, then twice and five times those, then any round number. */
function logarithmicTicks(numbers) {
  const [least, most] = rangeOf(numbers.filter(Boolean).map(Math.abs));
  const powers = [];
  for (let power = Math.floor(Math.log10(least)); power <= Math.log10(most) + 1; power++)
    powers.push(Number(`1e${power}`));
  const times = (factor) =>
    powers
      .filter((power) => power * factor > least / 2)
      .flatMap((power) => [power * factor, -power * factor]);
  if (most >= least * 1000) return [0, ...times(1)];
  const others = most > least && most < least * 10 ? roundNumbersIn(...rangeOf(numbers)) : [];
  return [0, ...[1, 2, 5].flatMap(times), ...others];
}

/** An axis places a cell between 0 and 1, and has ticks that are placed likewise. */
function numberAxis(cells, isLogarithmic) {
  const numbers = cells.map(({ number }) => number);
  const scaled = isLogarithmic ? logarithmicScale(numbers) : (value) => value;
  const [least, most] = rangeOf(numbers.map(scaled));
  const margin = (most - least) / 25 || Math.abs(most) / 10 || 1;
  const [low, high] = [least - margin, most + margin];
  const place = ({ number }) => (scaled(number) - low) / (high - low);
  const ticks = [];
  for (const number of isLogarithmic ? logarithmicTicks(numbers) : roundNumbersIn(low, high)) {
    const at = place({ number });
    const hasRoom = ticks.every((tick) => Math.abs(tick.at - at) > 0.6 / MOST_TICKS);
    if (at >= 0 && at <= 1 && hasRoom) ticks.push({ at, text: numberLabel(number) });
  }
  return { place, ticks };
}

function textAxis(cells) {
  const texts = distinctTexts(cells);
  const places = new Map(texts.map((text, index) => [text, (index + 0.5) / texts.length]));
  const ticks = texts.map((text) => ({
    at: places.get(text),
    text: text.length > 14 ? `${text.slice(0, 13)}…` : text,
  }));
  return { place: ({ text }) => places.get(text), ticks: thinned(ticks, MOST_TICKS) };
}

function axisOf(name, cells) {
  const isNumeric = cells.every(({ number }) => Number.isFinite(number));
  const logarithmic = control(`log-${name}`);
  logarithmic.disabled = !isNumeric || cells.every(({ number }) => number === 0);
  return isNumeric ? numberAxis(cells, logarithmic.checked && !logarithmic.disabled) : textAxis(cells);
}

const across = (part) => MARGIN.left + part * (WIDTH - MARGIN.left - MARGIN.right);
const up = (part) => HEIGHT - MARGIN.bottom - part * (HEIGHT - MARGIN.top - MARGIN.bottom);

function frameOf(xAxis, yAxis) {
  return [
    ...xAxis.ticks.flatMap(({ at, text }) => [
      svgElement('line', { x1: across(at), x2: across(at), y1: up(0), y2: up(1) }),
      svgElement('text', { x: across(at), y: up(0) + 16, class: 'x' }, text),
    ]),
    ...yAxis.ticks.flatMap(({ at, text }) => [
      svgElement('line', { x1: across(0), x2: across(1), y1: up(at), y2: up(at) }),
      svgElement('text', { x: across(0) - 6, y: up(at) + 4, class: 'y' }, text),
    ]),
    svgElement('text', { x: across(0.5), y: HEIGHT - 6, class: 'x title' }, titleOf('x')),
    svgElement('text', { transform: `translate(12 ${up(0.5)}) rotate(-90)`, class: 'x title' }, titleOf('y')),
  ];
}

function legendOf(colours, notes) {
  const keys = colours.map((text, index) => {
    const key = document.createElement('span');
    key.className = `colour${index}`;
    key.textContent = text || '(empty)';
    return key;
  });
  return [keys.length > 0 ? `${titleOf('colour')}: ` : '', ...keys, notes.filter(Boolean).join(' ')];
}

function unfilteredCells(column) {
  return tables.flatMap(({ rows }) => rows.map((row) => cellOf(row, column)));
}

/** Of very many points, those that another hides are not drawn. */
function visiblePoints(points) {
  if (points.length <= MOST_POINTS) return points;
  const spotOf = ({ cx, cy, kind }) => `${Math.round(cx / 3)} ${Math.round(cy / 3)} ${kind}`;
  return new Map(points.map((point) => [spotOf(point), point])).values();
}

function drawPlot() {
  const [x, y, colour] = ['x', 'y', 'colour'].map((name) => control(name).value);
  const all = tables.flatMap(({ shown }) => shown);
  const rows = all.filter((row) => cellOf(row, x).text !== '' && Number.isFinite(cellOf(row, y).number));
  const cellsOf = (column) => rows.map((row) => cellOf(row, column));
  // A value keeps its colour whatever the filters leave.
  const texts = colour === '' ? [] : distinctTexts(unfilteredCells(colour));
  const colours = texts.length > MOST_COLOURS ? [] : texts;
  plot
    .querySelector('.legend')
    .replaceChildren(
      ...legendOf(colours, [
        texts.length > MOST_COLOURS && `${titleOf('colour')} has too many values to colour by.`,
        rows.some(({ hasFailed }) => hasFailed) && 'Rings are steps that failed.',
        rows.length < all.length &&
          `Rows that lack one of the two values, and are left out: ${all.length - rows.length}.`,
      ]),
    );
  svg.setAttribute('viewBox', `0 0 ${WIDTH} ${HEIGHT}`);
  svg.replaceChildren();
  if (rows.length === 0) return;
  const [xAxis, yAxis] = [axisOf('x', cellsOf(x)), axisOf('y', cellsOf(y))];
  svg.append(...frameOf(xAxis, yAxis));
  const [xTitle, yTitle] = ['x', 'y'].map(titleOf);
  const points = rows.map((row) => ({
    row,
    cx: across(xAxis.place(cellOf(row, x))),
    cy: up(yAxis.place(cellOf(row, y))),
    kind: `colour${Math.max(0, colours.indexOf(cellOf(row, colour).text))}${row.hasFailed ? ' ring' : ''}`,
  }));
  for (const { row, cx, cy, kind } of visiblePoints(points)) {
    const point = svgElement('circle', { cx, cy, r: rows.length > 500 ? 2 : 4.5, class: kind });
    const facts = `${xTitle} ${cellOf(row, x).text}, ${yTitle} ${cellOf(row, y).text}`;
    point.append(svgElement('title', {}, `${cellOf(row, row.columns[0]).text}: ${facts}`));
    svg.append(point);
  }
}

/** A count such as 1..10000 spans much too, but has no more than a small part of its values in the lowest tenth. */
function chooseScale(name) {
  const cells = unfilteredCells(control(name).value);
  const numbers = [
    ...new Set(cells.map(({ number }) => number).filter((n) => Number.isFinite(n) && n !== 0)),
  ];
  const [least, most] = rangeOf(numbers);
  const isCrowded = numbers.filter((number) => number <= most / 10).length > numbers.length / 3;
  control(`log-${name}`).checked = least > 0 && most >= least * LOGARITHMIC_SPAN && isCrowded;
}

if (plot) {
  plot.addEventListener('change', ({ target: { name } }) => {
    if (name === 'x' || name === 'y') chooseScale(name);
    drawPlot();
  });
  document.addEventListener('filterchange', drawPlot);
  for (const name of ['x', 'y']) chooseScale(name);
  drawPlot();
}

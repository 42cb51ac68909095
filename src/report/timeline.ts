import { maxOf, minOf, present } from '../base/lists.ts';
import { clipped, duration, number, printable } from '../base/words.ts';
import { endedBadly, intervalOf, type Span } from '../verify/spans.ts';
import { columns, padded, type Screen, timestamp, widthOf } from './layout.ts';

const LEAST_BAR = 12;
const LONGEST_BAR = 60;

/** From the first moment that a step was asked for to the last end. */
export function windowOf(steps: readonly Span[]): { from: number; to: number } {
  const timed = steps.filter(intervalOf);
  const from = minOf(timed, (span) => (span.start ?? 0) - waitOf(span));
  const first = minOf(timed, ({ start = 0 }) => start);
  // sacct rounds a start down, which would make a wait seem to begin before the run.
  return { from: first - from < 2 ? first : from, to: maxOf(timed, ({ start = 0, end = start }) => end) };
}

/** A row for each step, with a bar: "#" while it ran, "." while it waited. Of many steps, the failed and the longest are shown. */
export function timeline(steps: readonly Span[], screen: Screen, mostRows: number): string[] {
  const shown = chosen(steps, mostRows);
  const table = fitted(shown, screen.width - LEAST_BAR - 4);
  const tableWidth = maxOf(table, widthOf);
  const barWidth = Math.min(LONGEST_BAR, screen.width - tableWidth - 4);
  const { from, to } = windowOf(steps);
  const hasBars = to >= from && barWidth >= 4;
  const cell = (time: number) =>
    Math.max(0, Math.min(barWidth, Math.round(((time - from) / (to - from || 1)) * barWidth)));
  const bar = (span: Span) => {
    const [interval, wait] = [intervalOf(span), waitOf(span)];
    if (!hasBars || !interval) return '';
    const first = Math.min(barWidth - 1, cell(interval.start));
    const length = Math.max(1, cell(interval.running ? to : interval.end) - first);
    const waited = Math.max(0, first - cell(interval.start - wait));
    const [colour, tip] = endedBadly(span) ? [screen.paint.red, 'x'] : [screen.paint.green, '#'];
    const ran = colour(`${'#'.repeat(length - 1)}${interval.running ? '>' : tip}`);
    return `  |${' '.repeat(first - waited)}${'.'.repeat(waited)}${ran}${' '.repeat(barWidth - first - length)}|`;
  };
  const axis = hasBars && barWidth >= 10 ? `  0${duration(to - from).padStart(barWidth + 1)}` : '';
  const row = (index: number, tail: string) => (padded(table[index] ?? '', tableWidth) + tail).trimEnd();
  const more = steps.length - shown.length;
  return present([
    screen.paint.dim(row(0, axis)),
    ...shown.map((span, index) => row(index + 1, bar(span))),
    more > 0 && clipped(`... and ${number(more)} more; --html and --json show them all`, screen.width),
  ]);
}

/** A shorter wait is not drawn. */
export function waitOf({ waitSeconds = 0 }: Span): number {
  return waitSeconds >= 1 ? waitSeconds : 0;
}

export function describeExit({ running, state, exitCode }: Span): string {
  if (running) return 'running';
  const isPlain = /^(COMPLETED|FAILED|)$/.test(state ?? '') && exitCode !== undefined;
  if (isPlain) return String(exitCode);
  return present([exitCode, state?.toLowerCase().replaceAll('_', ' ')]).join(' ');
}

function chosen(steps: readonly Span[], mostRows: number): Span[] {
  const seconds = ({ start = 0, end = start }: Span) => end - start;
  const byInterest = steps.toSorted(
    (a, b) => Number(endedBadly(b)) - Number(endedBadly(a)) || seconds(b) - seconds(a),
  );
  const picked = new Set(byInterest.slice(0, mostRows));
  return steps.filter((span) => picked.has(span));
}

function timeOfDay(seconds?: number): string {
  return seconds === undefined ? '' : timestamp(seconds).slice(11, 19);
}

const COLUMNS: Record<string, (span: Span) => string> = {
  ID: ({ id, name, attempt }) => (id === name || id === attempt?.claim ? '' : id),
  START: ({ start }) => timeOfDay(start),
  END: ({ end, running }) => (running ? '' : timeOfDay(end)),
  WAIT: ({ waitSeconds }) => (waitSeconds === undefined ? '' : duration(waitSeconds)),
  TIME: ({ start, end }) => (start === undefined || end === undefined ? '' : duration(end - start)),
  EXIT: describeExit,
};

/** Drops columns, and then shortens names, until the table fits. */
function fitted(steps: Span[], width: number): string[] {
  let table: string[] = [];
  const ladder: [dropped: string[], nameWidth: number][] = [
    [[], 32],
    [['TIME'], 24],
    [['TIME', 'ID'], 18],
    [['END', 'ID'], 14],
    [['END', 'ID', 'START', 'WAIT'], 12],
    [Object.keys(COLUMNS), 12],
  ];
  for (const [dropped, nameWidth] of ladder) {
    const kept = Object.entries(COLUMNS).filter(([heading]) => !dropped.includes(heading));
    const rows = steps.map((span) => [
      clipped(printable(span.name), nameWidth),
      ...kept.map(([, cellOf]) => cellOf(span)),
    ]);
    table = columns([['STEP', ...kept.map(([heading]) => heading)], ...rows]);
    if (maxOf(table, widthOf) <= width) break;
  }
  return table;
}

import { maxOf, minOf } from '../base/lists.ts';
import { clipped, duration, number, printable } from '../base/words.ts';
import { endedBadly, intervalOf, type Span } from '../verify/spans.ts';
import { columns, type Screen, timeOfDay } from './layout.ts';

const LEAST_BAR = 12;
const LONGEST_BAR = 60;

/** From the first moment that a step was asked for to the last end. */
export function windowOf(steps: readonly Span[]): { from: number; to: number } {
  const timed = steps.filter(intervalOf);
  const from = minOf(timed, ({ start = 0, waitSeconds = 0 }) => start - (waitSeconds >= 1 ? waitSeconds : 0));
  const first = minOf(timed, ({ start = 0 }) => start);
  // sacct rounds a start down, which would make a wait seem to begin before the run.
  return { from: first - from < 2 ? first : from, to: maxOf(timed, ({ start = 0, end = start }) => end) };
}

/** A row for each step, with a bar: "#" while it ran, "." while it waited. Of many steps, the failed and the longest are shown. */
export function timeline(steps: readonly Span[], screen: Screen, mostRows: number): string[] {
  const shown = chosen(steps, mostRows);
  const table = fitted(shown, screen.width - LEAST_BAR - 4);
  const barWidth = Math.min(LONGEST_BAR, screen.width - (table[0]?.length ?? 0) - 4);
  const { from, to } = windowOf(steps);
  const hasBars = to >= from && barWidth >= 4;
  const cell = (time: number) =>
    Math.max(0, Math.min(barWidth, Math.round(((time - from) / (to - from || 1)) * barWidth)));
  const bar = (span: Span) => {
    const interval = intervalOf(span);
    if (!hasBars || !interval) return '';
    const first = Math.min(barWidth - 1, cell(interval.start));
    const length = Math.max(1, cell(interval.running ? to : interval.end) - first);
    const waited =
      (span.waitSeconds ?? 0) >= 1 ? Math.max(0, first - cell(interval.start - (span.waitSeconds ?? 0))) : 0;
    const [colour, tip] = endedBadly(span) ? [screen.paint.red, 'x'] : [screen.paint.green, '#'];
    const ran = colour(`${'#'.repeat(length - 1)}${interval.running ? '>' : tip}`);
    return `  |${' '.repeat(first - waited)}${'.'.repeat(waited)}${ran}${' '.repeat(barWidth - first - length)}|`;
  };
  const axis = hasBars && barWidth >= 10 ? `  0${duration(to - from).padStart(barWidth + 1)}` : '';
  return [
    screen.paint.dim(`${table[0]}${axis}`.trimEnd()),
    ...shown.map((span, index) => `${table[index + 1]}${bar(span)}`.trimEnd()),
    ...(steps.length > shown.length
      ? [
          clipped(
            `... and ${number(steps.length - shown.length)} more; --html and --json show them all`,
            screen.width,
          ),
        ]
      : []),
  ];
}

export function describeExit({ running, state, exitCode }: Span): string {
  if (running) return 'running';
  const word =
    /^(COMPLETED|FAILED|)$/.test(state ?? '') && exitCode !== undefined
      ? ''
      : (state?.toLowerCase().replaceAll('_', ' ') ?? '');
  return [...(exitCode === undefined || (exitCode === 0 && word) ? [] : [exitCode]), word].join(' ').trim();
}

function chosen(steps: readonly Span[], mostRows: number): Span[] {
  const seconds = ({ start = 0, end = start }: Span) => end - start;
  const picked = new Set(
    steps
      .toSorted((a, b) => Number(endedBadly(b)) - Number(endedBadly(a)) || seconds(b) - seconds(a))
      .slice(0, mostRows),
  );
  return steps.filter((span) => picked.has(span));
}

const COLUMNS: Record<string, (span: Span) => string> = {
  ID: ({ id, attempt }) => (id === attempt?.claim ? '' : id),
  START: ({ start }) => (start === undefined ? '' : timeOfDay(start)),
  END: ({ end, running }) => (end === undefined || running ? '' : timeOfDay(end)),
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
      ...kept.map(([heading, cellOf]) => (heading === 'ID' && span.name === span.id ? '' : cellOf(span))),
    ]);
    table = columns([['STEP', ...kept.map(([heading]) => heading)], ...rows]);
    if ((table[0]?.length ?? 0) <= width) break;
  }
  return table;
}

import { expandHosts } from '../../base/hostlist.ts';
import { addTo, present, range, unique } from '../../base/lists.ts';
import { count, duration, naturalOrder } from '../../base/words.ts';
import { endedBadly, type Span } from '../../verify/spans.ts';
import { timestamp } from '../layout.ts';
import { describeExit, waitOf, windowOf } from '../timeline.ts';
import { escaped, inGroups } from './text.ts';

/** Past these a browser slows down, and the page says what it left out. */
const MOST_ROWS = 5000;
const MOST_BARS = 30_000;
const LEAST_ROWS = 200;
const TICKS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200,
  86_400,
];

/** A job's timelines, of steps that have times. `part` is the job's share of the rows and bars that a page may have. */
export function charts(steps: Span[], part: number): string {
  const [mostRows, mostBars] = [
    Math.max(LEAST_ROWS, MOST_ROWS * part),
    Math.max(LEAST_ROWS, MOST_BARS * part),
  ];
  const { from, to } = windowOf(steps);
  const length = to - from || 1;
  const percent = (seconds: number) => `${Number(((100 * seconds) / length).toFixed(3))}%`;
  const box = (start: number, end: number) =>
    `left:${percent(Math.max(0, start - from))};width:${percent(end - Math.max(from, start))}`;
  const shades = new Map(steps.map((span, index) => [span, index % 4]));
  const bar = (span: Span, isLabelled: boolean) => {
    const { start = 0, end = start, running } = span;
    const kind = kindOf(span, isLabelled ? shades.get(span) : 0);
    const label = isLabelled && (end - start) / length > 0.025 ? escaped(span.name) : '';
    return `<span class="bar ${kind}" style="${box(start, running ? to : end)}" title="${escaped(tooltip(span))}">${label}</span>`;
  };
  const wait = ({ start = 0 }: Span, seconds: number) =>
    seconds
      ? `<span class="wait" style="${box(start - seconds, start)}" title="waited ${duration(seconds)}"></span>`
      : '';

  const tick = TICKS.find((seconds) => length / seconds <= 10) ?? Math.ceil(length / 864_000) * 86_400;
  const axis = range(Math.floor(length / tick) + 1).map(
    (n) => `<span style="left:${percent(n * tick)}">${duration(n * tick)}</span>`,
  );
  const chart = (title: string, rows: string[], total: number) =>
    `<h2>${title}</h2><div class="chart" tabindex="0" style="--tick:${percent(tick)}">${row('', axis.join(''), '', 'axis')}\n${inGroups(rows)}</div>${total > rows.length ? `<p>${count(total - rows.length, 'more row is', 'more rows are')} left out; the JSON has all the steps.</p>` : ''}`;
  const stepRow = (span: Span) =>
    row(span.name, wait(span, waitOf(span)) + bar(span, false), noteOf(span), endedBadly(span) ? 'bad' : '');
  const stepChart = (title: string, spans: Span[]) =>
    chart(title, spans.slice(0, mostRows).map(stepRow), spans.length);

  const tracks = tracksOf(steps);
  const trackRows: string[] = [];
  let bars = 0;
  for (const [index, { label, spans }] of tracks.entries()) {
    bars += spans.length;
    if (bars > mostBars || index >= mostRows) break;
    const track = spans.map((span) => bar(span, true)).join('');
    trackRows.push(row(label === tracks[index - 1]?.label ? '' : label, track, ''));
  }
  const failed = steps.filter(endedBadly);
  const key = ['ran', 'wait', 'failed', 'running'].map(
    (kind) => `<span class="key ${kind}"></span>${kind === 'wait' ? 'waited' : kind}`,
  );
  return present([
    `<p class="legend">From ${timestamp(from).replace('T', ' ').slice(0, 19)}. ${key.join(' ')}</p>`,
    steps.length > 25 && failed.length > 0 && stepChart(`Failures (${failed.length})`, failed),
    stepChart('By step', steps),
    tracks.length > 0 && chart('By node and GPU', trackRows, tracks.length),
  ]).join('\n');
}

function row(label: string, track: string, note: string, kind = ''): string {
  return `<div class="row ${kind}"><div class="label" title="${escaped(label)}">${escaped(label)}</div><div class="track">${track}</div><div class="note">${escaped(note)}</div></div>`;
}

function kindOf(span: Span, shade = 0): string {
  if (endedBadly(span)) return 'failed';
  return span.running ? 'running' : `ran shade${shade}`;
}

function noteOf(span: Span): string {
  const time = duration((span.end ?? 0) - (span.start ?? 0));
  if (endedBadly(span)) return `${time}, exit ${describeExit(span)}`;
  return span.running ? `${time}, running` : time;
}

function tooltip(span: Span): string {
  const { name, id, start = 0, end = start, hosts } = span;
  const [when, exit] = [`${timestamp(start)} for ${duration(end - start)}`, describeExit(span)];
  return present([`${name} (${id})`, when, hosts, exit && `exit ${exit}`]).join('; ');
}

/** The steps by node, and by GPU where the ranks told which they had. Steps that overlap there get a track each. */
function tracksOf(steps: Span[]): { label: string; spans: Span[] }[] {
  const places = new Map<string, Span[][]>();
  for (const span of steps)
    for (const place of placesOf(span)) {
      const isFree = (last?: Span) => !last?.running && (last?.end ?? 0) <= (span.start ?? 0);
      const free = places.get(place)?.find((track) => isFree(track.at(-1)));
      if (free) free.push(span);
      else addTo(places, place, [span]);
    }
  return [...places]
    .sort(([a], [b]) => naturalOrder(a, b))
    .flatMap(([label, tracks]) => tracks.map((spans) => ({ label, spans })));
}

function placesOf({ attempt, hosts }: Span): string[] {
  const witnessed = attempt?.ranks.flatMap(({ host, gpus }) =>
    gpus?.length ? gpus.map((gpu) => `${host} ${gpu.replace(/^(nvidia|gpu)/, 'GPU ')}`) : [host],
  );
  if (witnessed?.length) return unique(witnessed);
  try {
    return hosts ? expandHosts(hosts) : [];
  } catch {
    // A saved table's NodeList may have been mangled. The timeline by step needs none.
    return [];
  }
}

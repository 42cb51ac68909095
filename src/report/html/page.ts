import { range, sum } from '../../base/lists.ts';
import { count, duration } from '../../base/words.ts';
import type { StepResult } from '../../campaign/results.ts';
import { endedBadly, intervalOf, type Span } from '../../verify/spans.ts';
import type { JobVerdict } from '../../verify/verdict.ts';
import { timestamp } from '../layout.ts';
import { type Report, reportOf } from '../results/report.ts';
import { describeExit, windowOf } from '../timeline.ts';
import { describeClock, describeIdle, describePlanHeld, headline } from '../verdict.ts';
import { resultsSection } from './results.ts';
import { SCRIPT, SECURITY_POLICY } from './script.ts';
import { STYLE } from './style.ts';
import { escaped, inGroups } from './text.ts';
import { tracksOf } from './tracks.ts';

/** Past these a browser slows down, and the page says what it left out. */
const MOST_ROWS = 5000;
const MOST_BARS = 30_000;
const LEAST_ROWS = 200;
const TICKS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200,
  86_400,
];

export interface Page {
  /** One a step, where there is a run record. */
  results?: StepResult[];
  /** In their place, a report whose rows or columns were chosen. */
  report?: Report;
  jobs: JobVerdict[];
  /** How many runs had too many steps to be among `jobs`. */
  undrawnRuns?: number;
}

/** How many more rows and bars the page may have. Many jobs share what one could have had. */
interface ChartLimits {
  rows: number;
  bars: number;
}

/** One page that loads nothing, and can be read without its script. Paths under `folder` are given from there. */
export function htmlOf(
  { results, report = results && reportOf({ results }), jobs, undrawnRuns }: Page,
  folder: string,
): string {
  const title =
    report?.summary ?? (jobs.length === 1 && jobs[0] ? headline(jobs[0]) : count(jobs.length, 'job'));
  const steps = sum(jobs, (job) => job.steps.length);
  const limitsOf = (job: JobVerdict): ChartLimits => {
    const part = job.steps.length / steps;
    return { rows: Math.max(LEAST_ROWS, MOST_ROWS * part), bars: Math.max(LEAST_ROWS, MOST_BARS * part) };
  };
  const sections = [
    ...(report ? [resultsSection(report, folder)] : []),
    ...jobs.map((job) => jobSection(job, limitsOf(job))),
    ...(undrawnRuns
      ? [
          `<p>There is no room for the timeline of ${count(undrawnRuns, 'run')}; costep verify JOB_ID --html draws one job.</p>`,
        ]
      : []),
  ];
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${SECURITY_POLICY}">
<title>costep: ${escaped(title)}</title>
<style>${STYLE}</style>
<body>
${sections.join('\n') || '<p>There is no job to show.</p>'}
${report ? `<script type="module">${SCRIPT}</script>` : ''}
</body>
</html>
`;
}

function jobSection(job: JobVerdict, limits: ChartLimits): string {
  const facts = [
    describePlanHeld(job),
    describeIdle(job),
    describeClock(job),
    job.command && `This would settle it: ${job.command}`,
  ];
  const findings = job.findings.map(({ code, message }) => `<li><b>${code}</b> ${escaped(message)}</li>`);
  return `<section>
<h1>${escaped(headline(job))}</h1>
<p>${escaped(facts.filter(Boolean).join(' '))}</p>
${findings.length > 0 ? `<ul class="findings">${findings.join('')}</ul>` : ''}
${job.steps.some(intervalOf) ? charts(job.steps.filter(intervalOf), limits) : ''}
</section>`;
}

function charts(steps: Span[], limits: ChartLimits): string {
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
  const wait = ({ start = 0, waitSeconds = 0 }: Span) =>
    waitSeconds >= 1
      ? `<span class="wait" style="${box(start - waitSeconds, start)}" title="waited ${duration(waitSeconds)}"></span>`
      : '';

  const tick = TICKS.find((seconds) => length / seconds <= 10) ?? Math.ceil(length / 864_000) * 86_400;
  const axis = range(Math.floor(length / tick) + 1).map(
    (n) => `<span style="left:${percent(n * tick)}">${duration(n * tick)}</span>`,
  );
  const row = (label: string, track: string, note: string, kind = '') =>
    `<div class="row ${kind}"><div class="label" title="${escaped(label)}">${escaped(label)}</div><div class="track">${track}</div><div class="note">${escaped(note)}</div></div>`;
  const chart = (title: string, rows: string[], omitted: number) =>
    `<h2>${title}</h2><div class="chart" tabindex="0" style="--tick:${percent(tick)}">${row('', axis.join(''), '', 'axis')}\n${inGroups(rows)}</div>${omitted > 0 ? `<p>${count(omitted, 'more row is', 'more rows are')} left out; the JSON has all the steps.</p>` : ''}`;
  const stepChart = (title: string, spans: Span[]) => {
    const rows = spans
      .slice(0, limits.rows)
      .map((span) =>
        row(span.name, wait(span) + bar(span, false), noteOf(span), endedBadly(span) ? 'bad' : ''),
      );
    return chart(title, rows, spans.length - rows.length);
  };

  const tracks = tracksOf(steps);
  let bars = 0;
  const shownTracks = tracks.filter(({ spans }, index) => {
    bars += spans.length;
    return bars <= limits.bars && index < limits.rows;
  });
  const trackRows = shownTracks.map(({ label, spans }, index) =>
    row(
      label === shownTracks[index - 1]?.label ? '' : label,
      spans.map((span) => bar(span, true)).join(''),
      '',
    ),
  );
  const failed = steps.filter(endedBadly);
  const key = ['ran', 'wait', 'failed', 'running'].map(
    (kind) => `<span class="key ${kind}"></span>${kind === 'wait' ? 'waited' : kind}`,
  );
  return [
    `<p class="legend">From ${timestamp(from).replace('T', ' ').slice(0, 19)}. ${key.join(' ')}</p>`,
    ...(steps.length > 25 && failed.length > 0 ? [stepChart(`Failures (${failed.length})`, failed)] : []),
    stepChart('By step', steps),
    ...(tracks.length > 0 ? [chart('By node and GPU', trackRows, tracks.length - trackRows.length)] : []),
  ].join('\n');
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
  return [
    `${name} (${id})`,
    `${timestamp(start)} for ${duration(end - start)}`,
    hosts,
    describeExit(span) && `exit ${describeExit(span)}`,
  ]
    .filter(Boolean)
    .join('; ');
}

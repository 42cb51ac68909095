import { createHash } from 'node:crypto';
import { present, sum } from '../../base/lists.ts';
import { count } from '../../base/words.ts';
import type { StepResult } from '../../campaign/results.ts';
import { intervalOf } from '../../verify/spans.ts';
import type { JobVerdict } from '../../verify/verdict.ts';
import { type Report, reportOf } from '../results/report.ts';
import { describeClock, describeIdle, describePlanHeld, headline } from '../verdict.ts';
import { charts } from './charts.ts';
import { resultsSection } from './results.ts';
import FILTERS from './scripts/filters.js?raw' with { type: 'text' };
import PLOT from './scripts/plot.js?raw' with { type: 'text' };
import TABLES from './scripts/tables.js?raw' with { type: 'text' };
import { STYLE } from './style.ts';
import { escaped } from './text.ts';

const SCRIPT = [FILTERS, TABLES, PLOT].join('\n');
/** The page may load nothing, and run no script but this one. */
const SECURITY_POLICY = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${createHash('sha256').update(SCRIPT).digest('base64')}'`;

export interface Page {
  /** One a step, where there is a run record. */
  results?: StepResult[];
  /** In their place, a report whose rows or columns were chosen. */
  report?: Report;
  jobs: JobVerdict[];
  /** How many runs had too many steps to be among `jobs`. */
  undrawnRuns?: number;
}

/** One page that loads nothing, and can be read without its script. Paths under `folder` are given from there. */
export function htmlOf(
  { results, report = results && reportOf({ results }), jobs, undrawnRuns }: Page,
  folder: string,
): string {
  const title =
    report?.summary ?? (jobs.length === 1 && jobs[0] ? headline(jobs[0]) : count(jobs.length, 'job'));
  const steps = sum(jobs, (job) => job.steps.length);
  const sections = present([
    report && resultsSection(report, folder),
    ...jobs.map((job) => jobSection(job, job.steps.length / steps)),
    undrawnRuns &&
      `<p>There is no room for the timeline of ${count(undrawnRuns, 'run')}; costep verify JOB_ID --html draws one job.</p>`,
  ]);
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

function jobSection(job: JobVerdict, part: number): string {
  const facts = [
    describePlanHeld(job),
    describeIdle(job),
    describeClock(job),
    job.command && `This would settle it: ${job.command}`,
  ];
  const findings = job.findings.map(({ code, message }) => `<li><b>${code}</b> ${escaped(message)}</li>`);
  return `<section>
<h1>${escaped(headline(job))}</h1>
<p>${escaped(present(facts).join(' '))}</p>
${findings.length > 0 ? `<ul class="findings">${findings.join('')}</ul>` : ''}
${job.steps.some(intervalOf) ? charts(job.steps.filter(intervalOf), part) : ''}
</section>`;
}

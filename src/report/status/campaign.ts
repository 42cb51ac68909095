import { groupBy, present, sum, unique } from '../../base/lists.ts';
import { clipped, count, duration, listed, number, printable } from '../../base/words.ts';
import type { StepResult } from '../../campaign/results.ts';
import type { CampaignStatus, LiveJob } from '../../control/campaign-status.ts';
import { columns, type Screen } from '../layout.ts';
import { errorOf, stateWordOf, whyNotDone } from '../step-facts.ts';
import {
  type Counts,
  progressOf,
  type Stage,
  stageCounts,
  stageOf,
  timeLeft,
  type WrittenCounts,
} from './progress.ts';
import { firstOf, fixed, type Section } from './screen.ts';

const BAR_WIDTH = 24;
const MOST = { bars: 30, jobs: 20, failures: 10 };
const MARKS = [
  ['done', '#', 'green'],
  ['running', '>', 'cyan'],
  ['failed', 'x', 'red'],
  ['skipped', '-', 'yellow'],
  ['left', '.', 'dim'],
] as const;

export function campaignSections(status: CampaignStatus, screen: Screen, withFailures: boolean): Section[] {
  const { submitted, results, otherSteps } = status;
  return [
    fixed([headline(status)]),
    barsSection(status, screen),
    jobsSection(status),
    fixed([
      describePending(status),
      submitted &&
        results.length > 0 &&
        `The newest submission has yet to begin. It had ${count(submitted.steps, 'step')} to do.`,
    ]),
    ...(withFailures ? [failuresSection(status, screen)] : []),
    fixed([
      ...outlookLines(status),
      otherSteps > 0 &&
        `Other runs here had ${count(otherSteps, 'other step')}; costep report --all lists them.`,
    ]),
  ];
}

/** A bar for each written step. */
function barsSection({ results }: CampaignStatus, screen: Screen): Section {
  const all = progressOf(results);
  const heading = ['STEP', ' ', 'DONE', 'RUNNING', 'FAILED', 'SKIPPED', 'LEFT', 'EACH'];
  const lines = (shown: number) =>
    columns([heading, ...folded(all, shown).map(barRow)]).map((line) => painted(line, screen));
  return { rows: all.length, most: MOST.bars, lines };
}

function failuresSection({ results }: CampaignStatus, { width }: Screen): Section {
  const failed = results.filter((result) => stageOf(result) === 'failed');
  return firstOf(failed, MOST.failures, 'failed, which costep report --failed lists', (shown) => [
    `${count(failed.length, 'step')} failed:`,
    ...shown.map((result) => clipped(failureLine(result), width)),
  ]);
}

/** The time left, or why the campaign will get no further. */
function outlookLines(status: CampaignStatus): string[] {
  const { results, jobs, pending, at, fault } = status;
  if (fault) return [];
  const { left, failed } = totalsOf(status);
  if (jobs.length + pending.length === 0 && left + failed > 0)
    return present([
      whyStopped(status),
      `Nothing is running or queued. To ${left > 0 ? 'go on' : 'try again'}, repeat the submit, or run with --resume.`,
    ]);
  const estimate = timeLeft(results, at);
  if (!estimate) return [];
  const { seconds, untimed } = estimate;
  const apart = untimed.length > 0 ? `, not counting ${clipped(listed(untimed), 30)}` : '';
  return [`About ${duration(rounded(seconds))} left at this pace${apart}.`];
}

export function whyStopped({ notRequeued, results }: CampaignStatus): string | undefined {
  if (notRequeued) return `Job ${notRequeued.job} was not requeued: ${notRequeued.why}`;
  const unfinished = results.filter((result) => stageOf(result) === 'left' && result.outcome);
  const step = unfinished.find(({ last }) => last) ?? unfinished[0];
  return step && printable(`${step.name} is unfinished: ${whyNotDone(step) ?? stateWordOf(step)}.`);
}

/** By the submission until it has a run. */
export function totalsOf({ results, submitted }: CampaignStatus): Counts {
  if (!submitted || results.length > 0) return stageCounts(results);
  const { steps: left, done = 0, leftOut: skipped = 0 } = submitted;
  return { total: left + done + skipped, done, running: 0, failed: 0, skipped, left };
}

function headline(status: CampaignStatus): string {
  const { folder, arrayId, cluster, results } = status;
  const title = `${arrayId ? `Array ${arrayId}` : `Campaign in ${printable(folder)}`}${cluster ? ` on ${cluster}` : ''}`;
  const counts = totalsOf(status);
  if (results.length === 0 && counts.done === 0)
    return `${title}: no run has begun${counts.left > 0 ? `; ${count(counts.left, 'step')} to do` : ''}.`;
  const others = MARKS.slice(1).flatMap(([stage]) =>
    counts[stage] > 0 ? [`${number(counts[stage])} ${stage}`] : [],
  );
  return `${title}: ${[`${number(counts.done)} of ${count(counts.total, 'step')} done`, ...others].join(', ')}.`;
}

/** At most `rows` rows. The last then stands for the rest, and those with something going on keep their own. */
function folded(all: WrittenCounts[], rows: number): WrittenCounts[] {
  if (all.length <= rows) return all;
  const interest = ({ running, failed, left }: Counts) => Math.sign(running + failed) * 2 + Math.sign(left);
  const kept = new Set(
    all.toSorted((a, b) => interest(b) - interest(a) || b.total - a.total).slice(0, rows - 1),
  );
  const rest = all.filter((progress) => !kept.has(progress));
  const stages = ['total', ...MARKS.map(([stage]) => stage)] as const;
  const counts = Object.fromEntries(stages.map((stage) => [stage, sum(rest, (one) => one[stage])])) as Counts;
  const name = `(${number(rest.length)} ${kept.size > 0 ? 'others' : 'steps'})`;
  return [...all.filter((progress) => kept.has(progress)), { name, ...counts }];
}

function barRow(progress: WrittenCounts): string[] {
  const { name, done, total, secondsEach } = progress;
  return [
    clipped(printable(name), 24),
    `[${barOf(progress)}]`,
    `${number(done)}/${number(total)}`,
    ...MARKS.slice(1).map(([stage]) => (progress[stage] > 0 ? number(progress[stage]) : '')),
    secondsEach === undefined ? '' : duration(secondsEach),
  ];
}

/** Every stage that has a step gets a mark, so one failure in 100,000 shows, and a full bar means that all are done. */
function barOf(counts: Counts): string {
  const widthOf = (stage: Stage) =>
    counts[stage] > 0 ? Math.max(1, Math.round((BAR_WIDTH * counts[stage]) / counts.total)) : 0;
  const parts = MARKS.map(([stage, mark]) => ({ mark, width: widthOf(stage) }));
  const widest = parts.reduce((a, b) => (b.width > a.width ? b : a));
  widest.width += BAR_WIDTH - sum(parts, ({ width }) => width);
  return parts.map(({ mark, width }) => mark.repeat(width)).join('');
}

/** Colour comes after the columns are measured. */
function painted(line: string, { paint }: Screen): string {
  return line.replace(/(?<= \[)[-#>x.]+(?=\] +\d)/, (bar) =>
    MARKS.map(([, mark, colour]) => paint[colour](mark.repeat(bar.split(mark).length - 1))).join(''),
  );
}

function jobsSection({ jobs, results }: CampaignStatus): Section {
  const byJob = countsByJob(results);
  const row = (job: LiveJob) => [
    job.label ?? '',
    job.state,
    clipped(job.nodes, 30),
    number(byJob(job).running),
    number(byJob(job).done),
    job.secondsLeft === undefined ? '' : duration(job.secondsLeft),
  ];
  // Without Slurm, one machine's runs are no news.
  return firstOf(jobs.length === 1 && !jobs[0]?.label ? [] : jobs, MOST.jobs, 'jobs', (shown) =>
    columns([['JOB', 'STATE', 'NODES', 'RUNNING', 'DONE', 'ENDS IN'], ...shown.map(row)]),
  );
}

/** The steps whose newest attempt was in that job. */
export function countsByJob(results: StepResult[]): (job: LiveJob) => Counts {
  const groups = groupBy(results, ({ last }) => last && (last.job ?? last.nodes));
  const counts = new Map([...groups].map(([job, own]) => [job, stageCounts(own)]));
  return ({ label, nodes }) => counts.get(label ?? nodes) ?? stageCounts([]);
}

function describePending({ pending }: CampaignStatus): string | undefined {
  if (pending.length === 0) return undefined;
  const reasons = unique(pending.map(({ reason }) => reason)).filter((reason) => reason !== 'None');
  const why = reasons.length > 0 ? ` (${clipped(listed(reasons, 3), 60)})` : '';
  const labels = listed(pending.map(({ label }) => label));
  return `${count(pending.length, 'job is', 'jobs are')} pending${why}: ${labels}.`;
}

function failureLine(result: StepResult): string {
  const { name, last } = result;
  const why = present([whyNotDone(result) ?? stateWordOf(result), errorOf(result)]).join(': ');
  return printable(`  ${name}${last?.job ? ` (job ${last.job})` : ''}: ${why}`);
}

/** No more exact than it is: whole minutes from ten of them on. */
function rounded(seconds: number): number {
  const unit = [60, 10].find((one) => seconds >= 10 * one) ?? 1;
  return Math.max(1, Math.round(seconds / unit) * unit);
}

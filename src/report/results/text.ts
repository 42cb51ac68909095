import { count } from '../../base/words.ts';
import type { Advice } from '../advice/resources.ts';
import { columns, type Screen, wrapped } from '../layout.ts';
import { jobRows } from './jobs.ts';
import { MORE_STEPS, type Report } from './report.ts';
import { resultsTable } from './table.ts';

const MOST_JOBS = 12;
const MOST_ADVICE = 12;

/** The report for people, a line at a time. Paths under `folder` are given from there. */
export function* resultsText(report: Report, folder: string, screen: Screen, isTerminal: boolean) {
  const table = report.rows.length > 0 ? resultsTable(report, folder, screen, isTerminal) : [];
  const summary = screen.paint.bold(report.summary) + (report.hasOthers ? ` ${MORE_STEPS}` : '');
  for (const lines of [table, jobLines(report, screen), [summary], adviceLines(report, screen)])
    for (const line of lines) yield `${line}\n`;
}

function jobLines({ jobs }: Report, { paint }: Screen): string[] {
  if (jobs.length < 2) return [];
  const [heading = '', ...rows] = columns(jobRows(jobs.slice(-MOST_JOBS)));
  return ['', paint.dim(heading), ...rows, ...leftOut(jobs.length - MOST_JOBS, 'earlier job'), ''];
}

function adviceLines({ advice }: Report, screen: Screen): string[] {
  if (advice.length === 0) return [];
  const linesOf = (some: Advice[]) => some.flatMap(({ text }) => wrapped(text, screen));
  const onSteps = advice.filter(({ step }) => step !== undefined);
  return [
    '',
    ...linesOf(onSteps.slice(0, MOST_ADVICE)),
    ...leftOut(onSteps.length - MOST_ADVICE, 'more such line'),
    ...linesOf(advice.filter(({ step }) => step === undefined)),
  ];
}

function leftOut(number: number, noun: string): string[] {
  return number > 0 ? [`--json and --html have ${count(number, noun)}.`] : [];
}

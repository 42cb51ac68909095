import { count } from '../../base/words.ts';
import type { Advice } from '../advice/resources.ts';
import { columns, type Screen, wrapped } from '../layout.ts';
import { jobRows } from './jobs.ts';
import { MORE_STEPS, type Report } from './report.ts';
import { resultsTable } from './table.ts';

const LINES_A_PIECE = 1000;
const MOST_JOBS = 12;
const MOST_ADVICE = 12;

/** The report for people, in pieces that are whole lines. Paths under `folder` are given from there. */
export function* resultsText(
  report: Report,
  folder: string,
  screen: Screen,
  isTerminal: boolean,
): Generator<string> {
  let lines: string[] = [];
  for (const line of report.rows.length > 0 ? resultsTable(report, folder, screen, isTerminal) : []) {
    if (lines.push(line) < LINES_A_PIECE) continue;
    yield `${lines.join('\n')}\n`;
    lines = [];
  }
  lines.push(
    ...jobLines(report, screen),
    screen.paint.bold(report.summary) + (report.hasOthers ? ` ${MORE_STEPS}` : ''),
    ...adviceLines(report, screen),
  );
  yield `${lines.join('\n')}\n`;
}

function jobLines({ jobs }: Report, { paint }: Screen): string[] {
  if (jobs.length < 2) return [];
  const [heading = '', ...rows] = columns(jobRows(jobs.slice(-MOST_JOBS))).map((line) => line.trimEnd());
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

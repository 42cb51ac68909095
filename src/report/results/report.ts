import { Refusal } from '../../base/errors.ts';
import { isDone, type StepResult } from '../../campaign/results.ts';
import { adviceOn } from '../advice/advice.ts';
import type { Advice } from '../advice/resources.ts';
import { summaryOf } from '../step-facts.ts';
import { casesOf, NOT_OF_A_CASE } from './cases.ts';
import { chosenColumns, sortKeysOf } from './choice.ts';
import { type Column, columnsOf } from './columns.ts';
import { type Gap, gapsIn } from './gaps.ts';
import { type JobWork, workByJob } from './jobs.ts';
import { unmatchedPatterns } from './patterns.ts';
import { sortedRows } from './sort.ts';

/** What the table, the CSV, the JSON and the page are all made from. */
export interface Report {
  rows: readonly StepResult[];
  columns: Column[];
  /** `--columns` named them. */
  areChosen: boolean;
  sortedBy: Column[];
  /** Why those columns have empty cells. */
  gaps: Gap[];
  /** This and what follows cover all the steps, also where `rows` has only some. */
  summary: string;
  jobs: JobWork[];
  advice: Advice[];
  /** A line for each `--result` that matched in no step. */
  unmatched: string[];
  /** Other runs had steps that are not listed. */
  hasOthers: boolean;
}

interface ReportChoices {
  by?: string;
  failed?: boolean;
  sort?: string;
  columns?: string;
}

interface ReportedSteps {
  results: readonly StepResult[];
  hasOthers?: boolean;
  /** The names of those whose output `report --result` could not search. */
  unsearched?: ReadonlySet<string>;
}

export const MORE_STEPS = 'Other runs had other steps; --all shows those too.';

/** Refuses a column that there is not. */
export function reportOf(
  { results, hasOthers = false, unsearched }: ReportedSteps,
  choices: ReportChoices = {},
): Report {
  const listed = choices.by === undefined ? results : casesOf(results, choices.by);
  const all = columnsOf(listed).filter(
    ({ kind, heading }) => listed === results || kind !== 'own' || !NOT_OF_A_CASE.includes(heading),
  );
  const { columns, keys } = chosen(choices, all, hasOthers);
  const sortedBy = keys.map(({ column }) => column);
  const rows = sortedRows(choices.failed ? listed.filter(hasFallenShort) : listed, keys);
  const headings = [...columns, ...sortedBy].map(({ heading }) => heading);
  return {
    rows,
    columns,
    areChosen: columns !== all,
    sortedBy,
    gaps: gapsIn(listed === results ? rows : results).filter(({ column }) => headings.includes(column)),
    summary: summaryOf(results),
    jobs: workByJob(results),
    advice: adviceOn(results),
    unmatched: unmatchedPatterns(results, unsearched),
    hasOthers,
  };
}

/** For standard error. An empty column is explained only if it was asked for. */
export function gapNotes({ gaps, areChosen, sortedBy }: Report): string[] {
  const wanted = gaps.filter(({ column }) => areChosen || sortedBy.some(({ heading }) => heading === column));
  return wanted.map(({ text }) => text);
}

function chosen({ columns, sort }: ReportChoices, all: Column[], hasOthers: boolean) {
  try {
    return {
      columns: columns === undefined ? all : chosenColumns(columns, all),
      keys: sort === undefined ? [] : sortKeysOf(sort, all),
    };
  } catch (error) {
    // The column may belong to a campaign that a small run in the same folder hides.
    throw hasOthers && error instanceof Refusal ? new Refusal(`${error.message}\n${MORE_STEPS}`) : error;
  }
}

function hasFallenShort(result: StepResult): boolean {
  return !isDone(result) && result.state !== 'running' && result.state !== 'waiting';
}

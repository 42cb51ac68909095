import type { REPORT_COLUMNS } from '../../base/report-columns.ts';
import { toThousandths } from '../../base/units.ts';
import { duration, percent, size } from '../../base/words.ts';
import type { StepResult } from '../../campaign/results.ts';
import { timestamp } from '../layout.ts';
import { efficiencyOf, errorOf, secondsOf, stateWordOf, whyNotDone } from '../step-facts.ts';

/** `undefined` where the value is not known. */
export type Cell = string | number | boolean | undefined;

export interface Column {
  /** In the CSV and the JSON. */
  heading: string;
  /** In the table and on the page. */
  title: string;
  /** A `value` was swept or is a column of a table, and a `result` was picked out of the step's output. */
  kind: 'own' | 'value' | 'result';
  of: (result: StepResult) => Cell;
  /** The cell as people read it, where that differs. */
  shown?: (result: StepResult) => string | undefined;
  /** The unit of the numbers that `of` gives. */
  unit?: string;
}

type OwnColumn = Omit<Column, 'heading' | 'kind'>;

const OWN_COLUMNS: Record<(typeof REPORT_COLUMNS)[number], OwnColumn> = {
  name: { title: 'STEP', of: ({ name }) => name },
  state: { title: 'STATE', of: ({ state }) => state, shown: stateWordOf },
  exit_code: { title: 'EXIT', of: exitCodeOf },
  attempts: {
    title: 'TRIES',
    of: ({ attempts }) => attempts,
    shown: ({ attempts }) => String(attempts || ''),
  },
  job: {
    title: 'JOB',
    of: ({ last }) => last?.job,
    shown: ({ last }) => ifKnown(last?.job, (job) => (last?.stepId ? `${job}.${last.stepId}` : job)),
  },
  step_id: { title: 'STEP_ID', of: ({ last }) => last?.stepId },
  nodes: { title: 'NODES', of: ({ last }) => last?.nodes },
  ranks: { title: 'RANKS', of: ({ last }) => last?.ranks },
  start: { title: 'START', of: ({ last }) => wholeSeconds(last?.start) },
  end: { title: 'END', of: ({ last }) => wholeSeconds(last?.end) },
  seconds: measure('TIME', secondsOf, duration, 'seconds', toThousandths),
  cpu_efficiency: measure('CPU', efficiencyOf, percent, '1 is 100%', toThousandths),
  max_rss_mib: measure('MEMORY', ({ last }) => last?.maxRssMiB, size, 'MiB'),
  output: { title: 'OUTPUT', of: ({ last }) => last?.output },
  error: { title: 'ERROR', of: errorOf },
  reason: { title: 'REASON', of: whyNotDone },
  doubtful: { title: 'DOUBTFUL', of: ({ outcome }) => outcome?.doubtful },
  // Scripts cut the CSV by position, so later columns come last.
  gpu_utilization: measure('GPU', ({ last }) => last?.gpuUtilization, percent, '1 is 100%'),
  max_gpu_mib: measure('GPU_MEM', ({ last }) => last?.maxGpuMiB, size, 'MiB'),
};

/** All the columns: the name, the swept values, the `--result`s, and the rest of the report's own. */
export function columnsOf(results: readonly StepResult[]): Column[] {
  const own = Object.entries(OWN_COLUMNS).map(
    ([heading, column]): Column => ({ heading, kind: 'own', ...column }),
  );
  const taken = new Set(Object.keys(OWN_COLUMNS));
  const named = (kind: 'value' | 'result'): Column[] => {
    const prefix = kind === 'value' ? 'each' : 'result';
    const names = keysIn(results, kind === 'value' ? 'values' : 'resultPatterns');
    const cellsOf = ({ values, last }: StepResult) => (kind === 'value' ? values : last?.results);
    return [...names].map((name) => {
      let heading = name;
      while (taken.has(heading) || (heading !== name && names.has(heading))) heading = `${prefix}.${heading}`;
      taken.add(heading);
      return { heading, title: heading, kind, of: (result) => cellIn(cellsOf(result), name) };
    });
  };
  return [...own.slice(0, 1), ...named('value'), ...named('result'), ...own.slice(1)];
}

/** The names of the values, or of the results, that any of the steps has. */
export function keysIn(results: readonly StepResult[], field: 'values' | 'resultPatterns'): Set<string> {
  const names = new Set<string>();
  for (const result of results) for (const name in result[field]) names.add(name);
  return names;
}

/** A name such as `constructor` is the user's to choose. */
export function cellIn(cells: Record<string, string> | undefined, name: string): string | undefined {
  return cells && Object.hasOwn(cells, name) ? cells[name] : undefined;
}

/** A step that never ran has none, and nor has one whose end was not recorded. */
function exitCodeOf({ outcome, last }: StepResult): number | undefined {
  return last?.end !== undefined || outcome?.state === 'succeeded' ? outcome?.code : undefined;
}

/** A `Date` for each of 100,000 rows is slow. */
const minuteTexts = new Map<number, string>();

/** As sacct prints it. Readers of CSV expect one format in a column. */
export function wholeSeconds(time?: number): string | undefined {
  if (time === undefined) return undefined;
  const second = Math.floor(toThousandths(time));
  const minute = Math.floor(second / 60);
  const upToMinute = minuteTexts.get(minute) ?? timestamp(minute * 60).slice(0, 17);
  minuteTexts.set(minute, upToMinute);
  return upToMinute + String(second - minute * 60).padStart(2, '0');
}

function measure(
  title: string,
  amountOf: (result: StepResult) => number | undefined,
  show: (amount: number) => string,
  unit: string,
  round = (amount: number) => amount,
): OwnColumn {
  const of = (result: StepResult) => ifKnown(amountOf(result), round);
  return { title, unit, of, shown: (result) => ifKnown(amountOf(result), show) };
}

function ifKnown<T, R>(value: T | undefined, convert: (value: T) => R): R | undefined {
  return value === undefined ? undefined : convert(value);
}

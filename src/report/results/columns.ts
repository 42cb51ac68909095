import { errorLineOf } from '../../base/error-line.ts';
import type { maxOf } from '../../base/lists.ts';
import type { REPORT_COLUMNS } from '../../base/report-columns.ts';
import { toThousandths } from '../../base/units.ts';
import { count, duration, listed, number, percent, size } from '../../base/words.ts';
import { hasGoneWrong, type StepResult } from '../../campaign/results.ts';
import { timestamp } from '../layout.ts';

/** Nothing where it is not known. */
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
  /** Of the numbers behind what is shown. */
  unit?: string;
}

/** A step's CPU time includes its start-up, which comes before its clock starts and would swamp a shorter step. */
export const LEAST_MEASURED_SECONDS = 1;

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
  seconds: measure('TIME', secondsOf, duration, 'seconds'),
  cpu_efficiency: measure('CPU', efficiencyOf, percent, '1 is 100%'),
  max_rss_mib: measure('MEMORY', ({ last }) => last?.maxRssMiB, size, 'MiB'),
  output: { title: 'OUTPUT', of: ({ last }) => last?.output },
  error: { title: 'ERROR', of: errorOf },
  reason: { title: 'REASON', of: whyNotDone },
  doubtful: { title: 'DOUBTFUL', of: ({ outcome }) => outcome?.doubtful },
  // Scripts cut the CSV by position, so later columns come last.
  gpu_utilization: measure('GPU', ({ last }) => last?.gpuUtilization, percent, '1 is 100%'),
  max_gpu_mib: measure('GPU_MEM', ({ last }) => last?.maxGpuMiB, size, 'MiB'),
};

export const STATE_WORDS: Record<StepResult['state'], string> = {
  succeeded: 'succeeded',
  failed: 'failed',
  'timed-out': 'timed out',
  stalled: 'stalled',
  stopped: 'stopped',
  skipped: 'skipped',
  'not-started': 'not started',
  running: 'running',
  waiting: 'waiting',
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

/** "24 steps: 22 succeeded, 1 failed and 1 skipped." */
export function summaryOf(results: readonly StepResult[]): string {
  const counts = new Map([...Object.values(STATE_WORDS), 'cancelled'].map((word) => [word, 0]));
  for (const word of results.map(stateWordOf)) counts.set(word, (counts.get(word) ?? 0) + 1);
  return describeCounts(results.length, counts);
}

/** `counts` says how many steps each phrase holds for. */
export function describeCounts(total: number, counts: Iterable<readonly [string, number]>): string {
  const parts = [...counts].flatMap(([words, n]) => (n > 0 ? [`${number(n)} ${words}`] : []));
  return `${count(total, 'step')}${parts.length > 0 ? ': ' : ''}${listed(parts, Infinity)}.`;
}

export function stateWordOf({ state, outcome }: Pick<StepResult, 'state' | 'outcome'>): string {
  return outcome?.cause?.kind === 'cancelled' ? 'cancelled' : (STATE_WORDS[state] ?? state);
}

/** A step that never ran has none, and nor has one whose end was not recorded. */
function exitCodeOf({ outcome, last }: StepResult): number | undefined {
  return last?.end !== undefined || outcome?.state === 'succeeded' ? outcome?.code : undefined;
}

/** With that of the earlier attempts whose saved work it continued. */
export function secondsOf(result: StepResult): number | undefined {
  const own = lastSecondsOf(result);
  return result.caseSeconds ?? (own === undefined ? undefined : own + (result.last?.earlierSeconds ?? 0));
}

export function heldCpuSecondsOf(result: StepResult): number {
  return (result.last?.cpus ?? 0) * (secondsOf(result) ?? 0);
}

/** What a step used is known of its last attempt only. */
export function lastSecondsOf({ last }: StepResult): number | undefined {
  return last?.start === undefined || last.end === undefined ? undefined : Math.max(0, last.end - last.start);
}

/** The least or the greatest figure of the steps' last attempts, if any has one. */
export function extremeOf(
  pick: typeof maxOf,
  steps: StepResult[],
  field: 'start' | 'end' | 'maxRssMiB' | 'maxGpuMiB',
): number | undefined {
  const known = steps.flatMap(({ last }) => last?.[field] ?? []);
  return known.length > 0 ? pick(known, Number) : undefined;
}

/** The part of its CPUs' time that the step used. */
export function efficiencyOf(result: StepResult): number | undefined {
  const { cpuSeconds, cpus = 0 } = result.last ?? {};
  const seconds = lastSecondsOf(result) ?? 0;
  if (cpuSeconds === undefined || cpus === 0 || seconds < LEAST_MEASURED_SECONDS) return undefined;
  return cpuSeconds / (cpus * seconds);
}

export function errorOf(result: StepResult): string | undefined {
  return hasGoneWrong(result) ? errorLineOf(result.last?.lastLines ?? []) : undefined;
}

export function whyNotDone({ outcome }: StepResult): string | undefined {
  if (outcome?.cause?.kind === 'unrecorded') return 'its run ended without recording what became of it';
  return (
    outcome?.detail?.split('\n')[0] ?? (outcome?.state === 'stopped' ? 'the run was stopped' : undefined)
  );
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
): OwnColumn {
  const of = (result: StepResult) => ifKnown(amountOf(result), toThousandths);
  return { title, unit, of, shown: (result) => ifKnown(amountOf(result), show) };
}

function ifKnown<T, R>(value: T | undefined, convert: (value: T) => R): R | undefined {
  return value === undefined ? undefined : convert(value);
}

import { unique } from '../base/lists.ts';
import { count, listed, number } from '../base/words.ts';
import type { StepResult } from '../campaign/results.ts';
import { timestamp } from './layout.ts';

/** Nothing where it is not known. */
export type Cell = string | number | boolean | undefined;

export interface Column {
  heading: string;
  of: (result: StepResult) => Cell;
}

const FIXED = {
  state: ({ state }) => state,
  exit_code: exitCodeOf,
  attempts: ({ attempts }) => attempts,
  job: ({ last }) => last?.job,
  step_id: ({ last }) => last?.stepId,
  nodes: ({ last }) => last?.nodes,
  ranks: ({ last }) => last?.ranks,
  start: ({ last }) => wholeSeconds(last?.start),
  end: ({ last }) => wholeSeconds(last?.end),
  seconds: (result) => thousandths(secondsOf(result)),
  cpu_efficiency: (result) => thousandths(efficiencyOf(result)),
  max_rss_mib: ({ last }) => last?.maxRssMiB,
  output: ({ last }) => last?.output,
  error: errorOf,
  reason: reasonOf,
  doubtful: ({ outcome }) => outcome?.doubtful,
} satisfies Record<string, Column['of']>;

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

/** The columns of the CSV and the JSON. */
export function columnsOf(results: readonly StepResult[]): Column[] {
  return [
    { heading: 'name', of: ({ name }) => name },
    ...valueColumns(results),
    ...Object.entries(FIXED).map(([heading, of]) => ({ heading, of })),
  ];
}

/** One for each name that was swept or is a column of a table. */
export function valueColumns(results: readonly StepResult[]): Column[] {
  const names = unique(results.flatMap(({ values }) => (values ? Object.keys(values) : [])));
  const taken = new Set(['name', ...Object.keys(FIXED)]);
  return names.map((name) => {
    let heading = name;
    while (taken.has(heading) || (heading !== name && names.includes(heading))) heading = `each.${heading}`;
    taken.add(heading);
    return {
      heading,
      of: ({ values }) => (values && Object.hasOwn(values, name) ? values[name] : undefined),
    };
  });
}

/** "24 steps: 22 succeeded, 1 failed and 1 skipped." */
export function summaryOf(results: readonly StepResult[]): string {
  const counts = new Map([...Object.values(STATE_WORDS), 'doubtful', 'cancelled'].map((word) => [word, 0]));
  for (const word of results.map(stateWordOf)) counts.set(word, (counts.get(word) ?? 0) + 1);
  const parts = [...counts].flatMap(([word, n]) => (n > 0 ? [`${number(n)} ${word}`] : []));
  return `${count(results.length, 'step')}${parts.length > 0 ? ': ' : ''}${listed(parts, 11)}.`;
}

/** For people, who should not take a doubtful step for a finished one. */
export function stateWordOf({ state, outcome }: StepResult): string {
  if (outcome?.doubtful) return 'doubtful';
  return outcome?.cause?.kind === 'cancelled' ? 'cancelled' : (STATE_WORDS[state] ?? state);
}

export function hasGoneWrong({ state }: StepResult): boolean {
  return state === 'failed' || state === 'timed-out' || state === 'stalled';
}

/** A step that never ran has none, and nor has one whose end was not recorded. */
export function exitCodeOf({ outcome, last }: StepResult): number | undefined {
  return last?.end !== undefined || outcome?.state === 'succeeded' ? outcome?.code : undefined;
}

export function secondsOf({ last }: StepResult): number | undefined {
  return last?.start === undefined || last.end === undefined ? undefined : Math.max(0, last.end - last.start);
}

/** The part of its CPUs' time that the step used. */
export function efficiencyOf(result: StepResult): number | undefined {
  const { cpuSeconds, cpus = 0 } = result.last ?? {};
  const held = cpus * (secondsOf(result) ?? 0);
  return cpuSeconds === undefined || held === 0 ? undefined : cpuSeconds / held;
}

export function errorOf(result: StepResult): string | undefined {
  return hasGoneWrong(result) ? result.last?.lastLines?.at(-1) : undefined;
}

export function reasonOf({ outcome }: StepResult): string | undefined {
  if (outcome?.doubtful) return 'it exited 0 soon after a signal, so it may only have saved its work';
  if (outcome?.cause?.kind === 'unrecorded') return 'its run ended without recording what became of it';
  return (
    outcome?.detail?.split('\n')[0] ?? (outcome?.state === 'stopped' ? 'the run was stopped' : undefined)
  );
}

/** As sacct prints it. Readers of CSV expect one format in a column. */
export function wholeSeconds(time?: number): string | undefined {
  return time === undefined ? undefined : timestamp(time).slice(0, 19);
}

function thousandths(value?: number): number | undefined {
  return value === undefined ? undefined : Math.round(value * 1000) / 1000;
}

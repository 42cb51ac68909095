import { Refusal } from '../../base/errors.ts';
import { parseClock, readSize } from '../../base/units.ts';
import { shown } from '../../base/words.ts';
import { type Holding, parseTres } from '../tres.ts';

/** One record of sacct, whichever form it was printed in. What the columns do not give is absent. */
export interface Row {
  /** As printed, and so perhaps cut: "7", "7_2.0", "7+1.0", "7.ba+". */
  id: string;
  rawId?: string;
  name?: string;
  state?: string;
  exitCode?: number;
  start?: number;
  /** For a running step, the time up to which it is known to have run. */
  end?: number;
  running: boolean;
  hosts?: string;
  ranks?: number;
  holding: Holding;
  /** The srun or sbatch that started it, from Slurm 21.08 on. */
  submitLine?: string;
  /** Of all its ranks, and the most memory that one of them had. */
  cpuSeconds?: number;
  maxRssMiB?: number;
  /** Where the site gathers it, from 23.02. */
  gpuUsage?: { gpuUtilization: number; maxGpuMiB: number };
  /** Its TRES has the billing that belongs to a job. Absent without that column. */
  isBilled?: boolean;
  /** Slurm gives a step of mpirun's daemons the job's own start and TRES (`--external-launcher`, from 23.11). */
  hasJobsStart?: true;
  /** The step was running when the job lost a node. sacct ends the record there, and never hears of the true end. */
  isCutAtResize?: true;
}

export type Field = keyof typeof COLUMNS;
export type Cells = Partial<Record<Field, string>>;

/** sacct's names for the columns that matter, in lower case. */
const COLUMNS = {
  id: ['jobid'],
  rawId: ['jobidraw'],
  name: ['jobname'],
  state: ['state'],
  exit: ['exitcode'],
  start: ['start'],
  end: ['end'],
  elapsed: ['elapsed'],
  seconds: ['elapsedraw'],
  hosts: ['nodelist'],
  nodes: ['nnodes', 'allocnodes'],
  ranks: ['ntasks'],
  cpus: ['alloccpus', 'ncpus'],
  askedCpus: ['reqcpus'],
  tres: ['alloctres'],
  submitLine: ['submitline'],
  cpuTime: ['totalcpu'],
  maxRss: ['maxrss'],
  meanUsage: ['tresusageinave'],
  peakUsage: ['tresusageinmax'],
};

const FIELDS = new Map(
  Object.entries(COLUMNS).flatMap(([field, names]) => names.map((name) => [name, field as Field] as const)),
);

/** The field of a column. A narrow column cuts its own heading, and `--format` may give a width: "JobID%20". */
export function fieldOf(heading: string): Field | undefined {
  const name = heading
    .trim()
    .toLowerCase()
    .replace(/%-?\d*$|\+$/, '');
  const [only, other] = name.length < 4 ? [] : [...FIELDS].filter(([whole]) => whole.startsWith(name));
  // Submit is a column of its own.
  if (name === 'submit') return undefined;
  return FIELDS.get(name) ?? (other ? undefined : only?.[1]);
}

export const JOB_ID = /^\d+(?:_(?:\d+|\[[\d,:%-]*\]?))?(?:\+\d+)?(?:\.[a-zA-Z]*\d*(?:\+\d+)?)?(?:_?\+)?$/;

/** What SLURM_TIME_FORMAT=relative prints: "4 Sep 11:09", "Ystday 20:14", "Mon 09:30", and "12:00:01" for today. */
export const YEARLESS = /(?:\b\d{1,2} [A-Z][a-z]{2}|\b[A-Z][a-z]{2,5})\s+\d\d:\d\d\b/;
export const YEARLESS_CAUSE =
  'has no year, so it cannot be put in order. SLURM_TIME_FORMAT does that: run sacct again with SLURM_TIME_FORMAT=standard';

export function rowOf(cells: Cells): Row {
  const state = cells.state?.split(' ')[0] || undefined;
  const { start, end, running } = timesOf(cells, state);
  const tres = parseTres(cells.tres ?? '');
  const [, status, signal] = /^(\d+):(\d+)$/.exec(cells.exit ?? '') ?? [];
  return {
    id: cells.id ?? cells.rawId ?? '',
    rawId: cells.rawId,
    name: cells.name || undefined,
    state,
    exitCode: status === undefined ? undefined : exitCodeOf(Number(status), Number(signal)),
    start,
    end,
    running,
    hosts: /^None|\+$|^$/.test(cells.hosts ?? '') ? undefined : cells.hosts,
    ranks: amount(cells.ranks),
    isBilled: cells.tres?.includes('billing='),
    holding: {
      ...tres,
      cpus: tres.cpus ?? amount(cells.cpus) ?? amount(cells.askedCpus),
      nodes: tres.nodes ?? amount(cells.nodes),
    },
    submitLine: cells.submitLine || undefined,
    cpuSeconds: readCpuTime(cells.cpuTime),
    maxRssMiB: readMemory(cells.maxRss),
    gpuUsage: gpuUsageOf(cells, tres.gpus),
  };
}

function timesOf(cells: Cells, state = ''): Pick<Row, 'start' | 'end' | 'running'> {
  const elapsed = amount(cells.seconds) ?? parseClock(cells.elapsed ?? '');
  const [statedStart, statedEnd] = [readTime(cells.start), readTime(cells.end)];
  const start = statedStart ?? (statedEnd && elapsed !== undefined ? statedEnd - elapsed : undefined);
  // For its first seconds sacct shows a running job as PENDING, with its start.
  const isLive =
    /^(RUNNING|SUSPENDED|COMPLETING)/.test(state) || (state === 'PENDING' && start !== undefined);
  const hasEnded = state ? !isLive : cells.end !== 'Unknown';
  return {
    start,
    end: statedEnd ?? (start !== undefined && elapsed !== undefined ? start + elapsed : undefined),
    running: statedEnd === undefined && !hasEnded,
  };
}

function amount(text = ''): number | undefined {
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

/** "1-02:03:04", or under an hour "03:04.567". A site that gathers no usage has "00:00:00" for every step. */
function readCpuTime(text = ''): number | undefined {
  const [clock = '', milliseconds = '0'] = text.split('.');
  return (parseClock(clock) ?? Number.NaN) + Number(`0.${milliseconds}`) || undefined;
}

/** "5120K", or bytes under `--noconvert`. It is 0 for a step that ended before the first sample. */
function readMemory(text = ''): number | undefined {
  return (/^\d+$/.test(text) ? Math.ceil(Number(text) / 2 ** 20) : readSize(text)) || undefined;
}

/** Slurm adds up the percentages of a rank's GPUs. A step that it never saw on a GPU has zeros. */
function gpuUsageOf({ meanUsage = '', peakUsage = '', ranks }: Cells, gpus = 0): Row['gpuUsage'] {
  const maxGpuMiB = readMemory(/gres\/gpumem=([^,]+)/.exec(peakUsage)?.[1]);
  const percent = Number(/gres\/gpuutil=([\d.]+)/.exec(meanUsage)?.[1] ?? 0);
  const gpusPerRank = Math.max(1, gpus / (amount(ranks) ?? 1));
  return maxGpuMiB ? { gpuUtilization: Math.min(1, percent / 100 / gpusPerRank), maxGpuMiB } : undefined;
}

export function exitCodeOf(status: number, signal: number): number {
  return signal ? 128 + signal : status;
}

/** A time with no zone is this machine's, as sacct prints it. A cut one says nothing. */
function readTime(text = ''): number | undefined {
  if (/^(Unknown|None|N\/A|0|)$|^[\dT:-]*\+$/.test(text)) return undefined;
  if (/^\d{9,11}$/.test(text)) return Number(text);
  const isIso = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(Z|[+-]\d\d:?\d\d)?$/.test(text);
  const seconds = isIso ? Date.parse(text.replace(' ', 'T')) / 1000 : Number.NaN;
  if (!Number.isNaN(seconds)) return seconds;
  const fault = /\d{4}|^\D*$/.test(text)
    ? 'is not a time as sacct prints it, such as 2025-01-31T09:30:00. Check the columns, or run sacct again with SLURM_TIME_FORMAT=standard'
    : YEARLESS_CAUSE;
  throw new Refusal(`the time ${shown(text)} ${fault}.`);
}

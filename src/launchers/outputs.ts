import { resolve } from 'node:path';
import type { Job } from '../allocation/allocation.ts';
import { pathPart } from '../base/hash.ts';
import { quote } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import type { Placement } from '../placement/shape.ts';
import type { LaunchSpec } from './launcher.ts';

/** A file named by `-o` or `-e`. */
export interface OutputFile {
  /** Absolute, with all filled in but what only a rank or Slurm can know: %t, %n, %N and %s. */
  pattern: string;
  /** The ranks open it themselves, on their own nodes, as Slurm has them do. */
  perRank: boolean;
}

export interface Outputs {
  /** Absent: costep's own standard output. */
  out?: OutputFile;
  /** Absent: costep's own standard error. It is `out` itself when only `-o` was given, as with srun. */
  err?: OutputFile;
  append: boolean;
}

export type RankFacts = Partial<Record<'t' | 'n' | 'N' | 's', string | number>>;

const FIELD = /%(\d{0,2})(.)/g;

export function outputsOf(spec: LaunchSpec): Outputs {
  const {
    output,
    error,
    'open-mode': mode = jobsOpenMode(spec.env, spec.allocation.job),
  } = spec.step.options;
  const [out, own] = [output, error].map((pattern) => fileOf(pattern, spec));
  const err = error === undefined || own?.pattern === out?.pattern ? out : own;
  return { out, err, append: mode === 'append' || Boolean(spec.watched?.isRetry) };
}

/** As srun goes by the header's `--open-mode`, and then by the site's JobFileAppend. */
export function jobsOpenMode(env: Environment, job?: Job): string {
  const appends = env.SLURM_OPEN_MODE ? /^a/i.test(env.SLURM_OPEN_MODE) : job?.appendsFiles;
  return appends ? 'append' : 'truncate';
}

export const NO_FILES: Outputs = { append: false };

/** The files that the ranks open themselves. costep writes the others. */
export function perRankOf({ out, err, append }: Outputs): Outputs {
  return { out: out?.perRank ? out : undefined, err: err?.perRank ? err : undefined, append };
}

export function rankFactsOf({ hosts, shares }: Placement, rank: number, stepId?: string): RankFacts {
  const host = hosts[rank] ?? '';
  const n = shares.findIndex((share) => share.host === host);
  return { t: rank, n, N: host.replace(/\..*/, ''), s: stepId };
}

export function pathOf({ pattern }: OutputFile, facts: RankFacts): string {
  return fill(pattern, { ...facts, '%': '%' });
}

/** The path as a word of bash, for a rank to work out. */
export function pathInShell({ pattern }: OutputFile): string {
  const values: Record<string, string> = { t: '$COSTEP_RANK', n: '${SLURM_NODEID:-0}', s: '$SLURM_STEP_ID' };
  return pattern
    .split(/(%\d{0,2}.)/)
    .map((part, index) => {
      const [, width, letter = ''] = (index % 2 && /^%(\d*)(.)$/.exec(part)) || [];
      if (letter === 'N') return '"${host%%.*}"';
      if (!values[letter]) return part && quote(letter === '%' ? '%' : part);
      return width ? `"$(printf %0${Number(width)}d ${values[letter]})"` : `"${values[letter]}"`;
    })
    .join('');
}

function fileOf(
  written: string | undefined,
  { step, allocation, env, serial }: LaunchSpec,
): OutputFile | undefined {
  if (written === undefined || /^(all|-)$/i.test(written)) return undefined;
  const literally = (text: string) => text.replaceAll('%', '%%');
  const job = allocation.job?.id ?? (allocation.kind === 'paper' ? 'JOB' : 'local');
  // With no record of a job to go by, as under --local, the variables are believed.
  const { SLURM_ARRAY_JOB_ID: id, SLURM_ARRAY_TASK_ID: index, SLURM_RESTART_COUNT: count = 0 } = env;
  const { array, restarts } = allocation.job ?? { array: { id, index }, restarts: count };
  const facts = {
    j: job,
    A: array?.id ?? job,
    a: array?.index ?? 4_294_967_294,
    b: Number(array?.index ?? 0) % 10,
    r: restarts,
    u: pathPart(env.SLURM_JOB_USER ?? env.USER ?? 'user'),
    x: pathPart(step.name),
    ...(step.launcher === 'srun' || (step.shape.inWorker && allocation.kind !== 'local')
      ? {}
      : { s: serial }),
  };
  // As in srun, one backslash turns every pattern off.
  const active = written.includes('\\')
    ? literally(written.replaceAll('\\', ''))
    : written.replace(FIELD, (whole, width, letter) => (letter === 'J' ? `%${width}j.%s` : whole));
  const pattern = /^none$/i.test(written)
    ? '/dev/null'
    : resolve(literally(resolve(step.options.chdir ?? '.')), fill(active, facts));
  return {
    pattern,
    perRank: [...pattern.matchAll(FIELD)].some(([, , letter]) => 'tnN'.includes(letter ?? '')),
  };
}

function fill(pattern: string, facts: Record<string, string | number | undefined>): string {
  return pattern.replace(FIELD, (whole, width: string, letter: string) => {
    const value = facts[letter];
    if (value === undefined) return whole;
    return String(value).padStart(/^\d+$/.test(String(value)) ? Number(width) : 0, '0');
  });
}

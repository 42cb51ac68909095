import { expandHosts } from '../base/hostlist.ts';
import { groupBy, sum, unique } from '../base/lists.ts';
import { clipped, count, duration, number } from '../base/words.ts';
import type { State } from '../record/entries.ts';
import type { RecordedAttempt, RunRecord, StepRecord } from '../record/read.ts';
import type { RunningStep } from '../slurm/scontrol.ts';
import { columns, timestamp } from './layout.ts';
import { hostList } from './resources.ts';
import { describeForeign } from './waits.ts';

export interface Status {
  job?: string;
  at: number;
  /** The runs that are still going. */
  runs: RunRecord[];
  /** The job's runs that are over. Only their failures are shown. */
  pastRuns: RunRecord[];
  foreign: RunningStep[];
  /** The process of the user's program, given that of the shell which costep put in front of it. */
  programOf: (pid: number) => number;
}

const MOST_ROWS = 40;
const MOST_LINES = 10;
const IN_LINE = 'for its turn, or for the steps that it comes after';
const FAILED = new Set<State | undefined>(['failed', 'timed-out', 'stalled']);

export function statusLines(status: Status): string[] {
  const { running, waiting, ended, failed } = stepsOf(status);
  const { job, at, foreign } = status;
  const isIdle = running.length + waiting.length + foreign.length === 0;
  const totals = isIdle
    ? 'no step is running or waiting'
    : `${number(running.length)} running, ${number(waiting.length)} waiting, ${number(ended)} ended`;
  const explained = waiting.toSorted((a, b) => Number(Boolean(b.waiting)) - Number(Boolean(a.waiting)));
  return [
    `${job ? `Job ${job}` : 'This machine'}: ${totals}.`,
    ...runningTable(running.slice(0, MOST_ROWS), status),
    ...more(running.length - MOST_ROWS, 'running'),
    ...explained.slice(0, MOST_LINES).map((step) => waitLine(step, at)),
    ...more(waiting.length - MOST_LINES, 'waiting'),
    ...(failed.length > 0 ? [`${count(failed.length, 'step')} failed:`] : []),
    ...failed
      .slice(0, MOST_LINES)
      .map(({ name, outcome }) => `  ${name}: ${outcome?.detail ?? outcome?.state}`),
    ...more(failed.length - MOST_LINES, 'failed'),
    ...(foreign.length > 0 ? [`${count(foreign.length, 'step')} not started by costep:`] : []),
    ...foreign.slice(0, MOST_ROWS).map((step) => `  ${describeForeign(step)}`),
  ];
}

export function statusJson(status: Status): object {
  const { running, waiting, ended, failed } = stepsOf(status);
  return {
    version: 1,
    job: status.job ?? null,
    running: running.map((attempt) => ({
      name: attempt.name,
      id: stepIdOf(attempt, status) ?? null,
      hosts: expandHosts(attempt.hosts),
      start: attempt.begunAt === undefined ? null : timestamp(attempt.begunAt),
      gpus: attempt.shares.flatMap(({ host, gpus }) => unique(gpus).map((index) => ({ host, index }))),
      pid: processIdOf(attempt, status) ?? null,
    })),
    waiting: waiting.map(({ name, waiting: wait }) => ({
      name,
      reason: wait?.reason ?? IN_LINE,
      cause: wait?.cause ?? null,
      since: wait ? timestamp(wait.since) : null,
    })),
    ended,
    failed: failed.map(({ name, outcome }) => ({
      name,
      state: outcome?.state,
      code: outcome?.code,
      detail: outcome?.detail ?? null,
      cause: outcome?.cause ?? null,
    })),
    foreign: status.foreign.map(({ id, name, hosts, holding }) => ({
      id,
      name,
      hosts,
      cpus: holding.cpus ?? null,
      gpus: holding.gpus ?? null,
    })),
  };
}

function stepsOf({ runs, pastRuns }: Status) {
  const running = runs.flatMap(({ attempts }) => attempts.filter(({ outcome }) => !outcome));
  const waiting = runs.flatMap(({ steps, attempts }) => {
    const busy = new Set(attempts.flatMap(({ step, outcome }) => (outcome ? [] : [step])));
    return steps.filter(({ outcome, leftOut }, index) => !outcome && !leftOut && !busy.has(index));
  });
  // A step that a later run took up again has not failed yet.
  const latest = new Map(
    [...pastRuns, ...runs].flatMap(({ steps }) => steps.map((step) => [step.key, step])),
  );
  return {
    running,
    waiting,
    ended: sum(runs, ({ steps }) => steps.filter(({ outcome }) => outcome).length),
    failed: [...latest.values()].filter(({ outcome }) => FAILED.has(outcome?.state)),
  };
}

function runningTable(running: RecordedAttempt[], status: Status): string[] {
  const { job, at } = status;
  const rows = running.map((attempt) => {
    const { name, shares, begunAt, launchedAt } = attempt;
    return [
      clipped(name, 60),
      String(stepIdOf(attempt, status) ?? processIdOf(attempt, status) ?? ''),
      String(sum(shares, ({ ranks }) => ranks)),
      describeGpus(shares),
      begunAt === undefined ? `starting for ${duration(at - launchedAt)}` : duration(at - begunAt),
      hostList(shares.map(({ host }) => host)),
    ];
  });
  const header = ['RUNNING', job ? 'ID' : 'PID', 'RANKS', 'GPU IDS', 'TIME', 'NODES'];
  return rows.length > 0 ? columns([header, ...rows]).map((line) => line.trimEnd()) : [];
}

/** "0,1" where all its nodes are alike, and else "n1:0,1,2 n2:0". */
function describeGpus(shares: RecordedAttempt['shares']): string {
  const groups = [...groupBy(shares, ({ gpus }) => unique(gpus).join(','))];
  if (groups.length === 1) return groups[0]?.[0] ?? '';
  const parts = groups.map(([gpus, alike]) => gpus && `${hostList(alike.map(({ host }) => host))}:${gpus}`);
  return clipped(parts.filter(Boolean).join(' '), 60);
}

function stepIdOf({ stepId }: RecordedAttempt, { job }: Status): string | undefined {
  return job && stepId ? `${job}.${stepId}` : undefined;
}

/** That of its first rank. Under Slurm the step's ID serves better. */
function processIdOf({ ranks }: RecordedAttempt, { job, programOf }: Status): number | undefined {
  const pid = job ? undefined : ranks.find(({ rank }) => rank === 0)?.pid;
  return pid && programOf(pid);
}

function waitLine({ name, waiting: wait }: StepRecord, at: number): string {
  if (!wait) return `${name} waits ${IN_LINE}.`;
  return `${name} waits (${duration(at - wait.since)} so far) ${wait.reason.replaceAll('\n', '\n  ')}`;
}

function more(n: number, verb: string): string[] {
  return n > 0 ? [`... and ${number(n)} more ${verb}`] : [];
}

import { expandHosts } from '../base/hostlist.ts';
import { sum } from '../base/lists.ts';
import { clipped, count, duration, number } from '../base/words.ts';
import type { RunRecord } from '../record/read.ts';
import type { RunningStep } from '../slurm/scontrol.ts';
import { columns, timestamp } from './layout.ts';
import { hostList } from './resources.ts';
import { describeForeign } from './waits.ts';

export interface Status {
  job?: string;
  at: number;
  /** The runs that are still going. */
  runs: RunRecord[];
  foreign: RunningStep[];
}

const MOST_ROWS = 40;
const IN_LINE = 'for its turn, or for the steps that it comes after';

export function statusLines(status: Status): string[] {
  const { running, waiting, ended } = stepsOf(status);
  const { job, at, foreign } = status;
  const where = job ? `Job ${job}` : 'This machine';
  if (running.length + waiting.length + foreign.length === 0)
    return [`${where}: no step is running or waiting.`];
  const rows = running
    .slice(0, MOST_ROWS)
    .map(({ name, stepId, shares, begunAt, launchedAt }) => [
      clipped(name, 40),
      job && stepId ? `${job}.${stepId}` : '',
      String(sum(shares, ({ ranks }) => ranks)),
      String(sum(shares, ({ gpus }) => gpus.length) || ''),
      begunAt === undefined ? `starting for ${duration(at - launchedAt)}` : duration(at - begunAt),
      hostList(shares.map(({ host }) => host)),
    ]);
  const shown = waiting
    .toSorted((a, b) => Number(Boolean(b.waiting)) - Number(Boolean(a.waiting)))
    .slice(0, 10);
  const more = (n: number, verb: string) => (n > 0 ? [`... and ${number(n)} more ${verb}`] : []);
  return [
    `${where}: ${number(running.length)} running, ${number(waiting.length)} waiting, ${number(ended)} ended.`,
    ...(rows.length > 0
      ? columns([['RUNNING', 'ID', 'RANKS', 'GPUS', 'TIME', 'NODES'], ...rows]).map((line) => line.trimEnd())
      : []),
    ...more(running.length - rows.length, 'running'),
    ...shown.map(
      ({ name, waiting: wait }) =>
        `${name} waits ${wait ? `(${duration(at - wait.since)} so far) ${wait.reason.replaceAll('\n', '\n  ')}` : `${IN_LINE}.`}`,
    ),
    ...more(waiting.length - shown.length, 'waiting'),
    ...(foreign.length > 0
      ? [
          `${count(foreign.length, 'step')} not started by costep:`,
          ...foreign.slice(0, MOST_ROWS).map((step) => `  ${describeForeign(step)}`),
        ]
      : []),
  ];
}

export function statusJson(status: Status): object {
  const { running, waiting, ended } = stepsOf(status);
  return {
    version: 1,
    job: status.job ?? null,
    running: running.map(({ name, stepId, hosts, begunAt }) => ({
      name,
      id: status.job && stepId ? `${status.job}.${stepId}` : null,
      hosts: expandHosts(hosts),
      start: begunAt === undefined ? null : timestamp(begunAt),
    })),
    waiting: waiting.map(({ name, waiting: wait }) => ({
      name,
      reason: wait?.reason ?? IN_LINE,
      since: wait ? timestamp(wait.since) : null,
    })),
    ended,
    foreign: status.foreign.map(({ id, name, hosts, holding }) => ({
      id,
      name,
      hosts,
      cpus: holding.cpus ?? null,
      gpus: holding.gpus ?? null,
    })),
  };
}

function stepsOf({ runs }: Status) {
  const running = runs.flatMap(({ attempts }) => attempts.filter(({ outcome }) => !outcome));
  const waiting = runs.flatMap(({ steps, attempts }) => {
    const busy = new Set(attempts.flatMap(({ step, outcome }) => (outcome ? [] : [step])));
    return steps.filter(({ outcome }, index) => !outcome && !busy.has(index));
  });
  return { running, waiting, ended: sum(runs, ({ steps }) => steps.filter(({ outcome }) => outcome).length) };
}

import { groupBy, present, sum, unique } from '../../base/lists.ts';
import { clipped, count, duration, number } from '../../base/words.ts';
import type { JobStatus, RunningAttempt, Status, WaitingStep } from '../../control/job-status.ts';
import type { RecordedAttempt } from '../../record/read.ts';
import { columns, type Screen } from '../layout.ts';
import { hostList } from '../resources.ts';
import { describeForeign } from '../waits.ts';
import { campaignSections } from './campaign.ts';
import { firstOf, fitted, fixed, type Section } from './screen.ts';

const MOST_ROWS = 40;
const MOST_LINES = 10;
export const IN_LINE = 'for its turn, or for the steps that it comes after';

/** A campaign's status has at most `height` lines. */
export function statusLines({ job, campaign }: Status, screen: Screen, height: number): string[] {
  const sections = job ? jobSections(job) : [];
  // A bar for one step would only repeat what the machine's status says.
  if (!campaign || (job && campaign.results.length === 1)) return fitted(sections);
  return fitted([...sections, ...campaignSections(campaign, screen, !job?.failed.length)], height);
}

function jobSections(status: JobStatus): Section[] {
  const { at, running, waiting, failed, foreign, unrecorded } = status;
  const explained = waiting.toSorted((a, b) => Number(Boolean(b.waiting)) - Number(Boolean(a.waiting)));
  return [
    fixed([headline(status)]),
    firstOf(running, MOST_ROWS, 'running', (shown) => runningTable(shown, status)),
    fixed([
      unrecorded > 0 &&
        `Slurm lists ${count(unrecorded, 'more step')} of costep's. The record is a moment behind, or in a --run-dir: give that with --run.`,
    ]),
    firstOf(explained, MOST_LINES, 'waiting', (shown) => shown.map((step) => waitLine(step, at))),
    firstOf(failed, MOST_LINES, 'failed', (shown) => [
      `${count(failed.length, 'step')} failed:`,
      ...shown.map(({ name, outcome }) => `  ${name}: ${outcome?.detail ?? outcome?.state}`),
    ]),
    firstOf(foreign, MOST_ROWS, 'such steps', (shown) => [
      `${count(foreign.length, 'step')} not started by costep:`,
      ...shown.map((step) => `  ${describeForeign(step)}`),
    ]),
  ];
}

function headline(status: JobStatus): string {
  const { job, state = 'RUNNING', running, waiting, ended, foreign, unrecorded } = status;
  const totals =
    running.length + waiting.length + foreign.length + unrecorded === 0
      ? 'no step is running or waiting'
      : `${number(running.length)} running, ${number(waiting.length)} waiting, ${number(ended)} ended`;
  const note = /^(PENDING|SUSPENDED)$/.test(state) ? ` (${state.toLowerCase()})` : '';
  return `${job ? `Job ${job}` : 'This machine'}${note}: ${totals}.`;
}

function runningTable(running: RunningAttempt[], { job, at }: JobStatus): string[] {
  const rows = running.map(({ attempt: { name, shares, begunAt, launchedAt }, id, pid }) => [
    clipped(name, 60),
    String(id ?? pid ?? ''),
    String(sum(shares, ({ ranks }) => ranks)),
    describeGpus(shares),
    begunAt === undefined ? `starting for ${duration(at - launchedAt)}` : duration(at - begunAt),
    hostList(shares.map(({ host }) => host)),
  ]);
  return columns([['RUNNING', job ? 'ID' : 'PID', 'RANKS', 'GPU IDS', 'TIME', 'NODES'], ...rows]);
}

/** "0,1" where all its nodes are alike, and else "n1:0,1,2 n2:0". */
function describeGpus(shares: RecordedAttempt['shares']): string {
  const groups = [...groupBy(shares, ({ gpus }) => unique(gpus).join(','))];
  if (groups.length === 1) return groups[0]?.[0] ?? '';
  const parts = groups.map(([gpus, alike]) => gpus && `${hostList(alike.map(({ host }) => host))}:${gpus}`);
  return clipped(present(parts).join(' '), 60);
}

export function waitLine({ name, waiting: wait }: WaitingStep, at: number): string {
  if (!wait) return `${name} waits ${IN_LINE}.`;
  return `${name} waits (${duration(at - wait.since)} so far) ${wait.reason.replaceAll('\n', '\n  ')}`;
}

import { present } from '../base/lists.ts';
import { toThousandths } from '../base/units.ts';
import { count, duration, listed, number, percent, printable } from '../base/words.ts';
import type { Finding } from '../verify/findings.ts';
import type { Span } from '../verify/spans.ts';
import type { JobVerdict, RunVerdict } from '../verify/verdict.ts';
import { type Screen, timestamp, timestampInJson, wrapped } from './layout.ts';
import { timeline } from './timeline.ts';

/** The verdict on one job, as lines of text. The timeline has up to `mostRows` steps. */
export function verdictLines(job: JobVerdict, screen: Screen, mostRows: number): string[] {
  const { paint } = screen;
  const heldColour = job.planHeld ? paint.green : paint.red;
  const paragraph = (text: string | undefined, colour: (text: string) => string = String) =>
    text ? wrapped(text, screen).map((line) => colour(line)) : [];
  return present([
    ...paragraph(headline(job), paint.bold),
    ...paragraph(describeClock(job)),
    job.command && `This would settle it: ${job.command}`,
    ...(job.steps.length > 0 && mostRows > 0 ? timeline(job.steps, screen, mostRows) : []),
    ...paragraph(describeIdle(job)),
    ...paragraph(describePlanHeld(job), job.planHeld === null ? paint.yellow : heldColour),
    ...job.findings.flatMap((finding) => paragraph(describeFinding(finding), paint.yellow)),
  ]);
}

export function headline({ id, verdict, steps, commonSeconds, peakConcurrency, note }: JobVerdict): string {
  const subject = id === 'local' ? 'This machine' : `Job ${id}`;
  const all = steps.length === 2 ? 'Both steps' : `All ${number(steps.length)} steps`;
  const soFar = steps.some(({ running }) => running) ? ' so far' : '';
  switch (verdict) {
    case 'overlapped':
      return `${subject}: overlapped. ${all} ran at once for ${commonSeconds < 0.1 && !soFar ? 'under 0.1s' : duration(commonSeconds)}${soFar}.`;
    case 'partial':
      return `${subject}: partial overlap. Up to ${number(peakConcurrency)} of ${number(steps.length)} steps ran at once${soFar}.`;
    case 'serial':
      return `${subject}: serial. The ${number(steps.length)} steps ran one after the other.`;
    case 'single':
      return `${subject}: a single step.`;
    case 'unknown':
      return `${subject}: cannot tell, because ${note}.`;
  }
}

export function describeClock({ clock, note, verdict }: JobVerdict): string | undefined {
  if (verdict === 'unknown') return undefined;
  if (clock === 'workers') return `Packed steps are timed by their workers' own clocks; ${note}.`;
  return clock === 'costep' ? `These are costep's own times: ${note}.` : 'The times are from sacct.';
}

export function describeIdle({ idle: { cpu, gpu, isOfWholeJob } }: JobVerdict): string | undefined {
  const of = (share: number | undefined, name: string) =>
    share !== undefined && `${percent(share)} of the ${name} time`;
  const parts = present([of(cpu, 'CPU'), of(gpu, 'GPU')]);
  const window = isOfWholeJob ? 'over the whole job' : 'from the first start to the last end';
  return parts.length > 0 ? `Idle: ${listed(parts)}, ${window}.` : undefined;
}

export function describePlanHeld({ planHeld, planDoubt, steps, witnesses }: JobVerdict): string | undefined {
  if (!steps.some(({ attempt }) => attempt)) return undefined;
  if (planDoubt === 'too-short')
    return 'Steps that were planned together did not overlap, but they were too short to tell whether the plan held.';
  if (planHeld === null)
    return 'There is not enough evidence on the plan: some steps have neither a record in sacct nor a report from every rank.';
  if (!planHeld) return 'The plan did not hold.';
  if (witnesses.ranks === 0) return "The plan held, by sacct's nodes and rank counts. No rank was witnessed.";
  const gpus = `, and no GPU was ${witnesses.unseen > 0 ? 'handed out' : 'held'} twice`;
  return `The plan held: ${count(witnesses.ranks, 'rank')} reported from the planned hosts${witnesses.withGpus ? gpus : ''}.`;
}

export function describeFinding({ code, message }: Finding): string {
  return `${code}: ${printable(message)}`;
}

/** `earlierJobs` are those of a resumed run's earlier runs, oldest first. */
export function verdictJson({ planHeld, findings, jobs }: RunVerdict, earlierJobs?: JobVerdict[]): object {
  return {
    version: 1,
    planHeld,
    findings: findings.map(({ code, message, steps }) => ({ code, message, steps })),
    jobs: jobs.map(jobJson),
    earlierJobs: earlierJobs?.map(jobJson),
  };
}

function jobJson(job: JobVerdict): object {
  const { id, verdict, peakConcurrency, commonSeconds, clock, note, command, planDoubt, idle, steps } = job;
  return {
    ...{ id, verdict, peakConcurrency, commonSeconds, clock, note, command, planDoubt },
    idle: { cpu: idle.cpu ?? null, gpu: idle.gpu ?? null },
    steps: steps.map(stepJson),
  };
}

function stepJson(span: Span): object {
  const { id, name, start, end, running, state, exitCode, waitSeconds, hosts, ranks, attempt } = span;
  return {
    id,
    name,
    start: timestampInJson(start),
    end: running ? null : timestampInJson(end),
    state: state ?? (running ? 'RUNNING' : null),
    exitCode: running ? null : (exitCode ?? null),
    waitSeconds: waitSeconds === undefined ? null : toThousandths(waitSeconds),
    nodes: hosts ?? null,
    ranks: ranks ?? null,
    witnesses: attempt?.ranks.map(({ rank, host, gpus, cpus, start }) => ({
      rank,
      host,
      gpus: gpus ?? null,
      cpus,
      start: start ? timestamp(start) : null,
    })),
  };
}

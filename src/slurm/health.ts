import { foldHosts } from '../base/hostlist.ts';
import { parseClock } from '../base/units.ts';
import { askSlurm } from './client.ts';
import { parseJob } from './scontrol.ts';

export interface Health {
  lostHosts: string[];
  /** The job's state, if it has ended. */
  endState?: string;
  /** The job has been chosen for pre-emption, and runs only for its GraceTime. */
  isPreempted?: boolean;
}

export type Suspension =
  { isSuspended: true } | { isSuspended: false; totalSeconds: number; resumedSecondsAgo: number };

const LIVE_STATES = /^(RUNNING|CONFIGURING|SUSPENDED|RESIZING|SIGNALING|STOPPED)$/;

/** Those of `hosts` that are down or no longer in the job, and the job's state if it has ended. */
export async function readHealth(jobId: string, hosts: string[]): Promise<Health> {
  const [job, nodes] = await Promise.all([
    askSlurm('scontrol', ['--all', 'show', 'job', jobId]),
    askSlurm('scontrol', ['--all', '--oneliner', 'show', 'node', foldHosts(hosts)]),
  ]);
  const { state = 'RUNNING', hosts: held, isPreempted } = parseJob(job.ok ? job.text : '', jobId);
  if (!LIVE_STATES.test(state)) return { lostHosts: [], endState: state };
  const down = downNodesIn(nodes.ok ? nodes.text : '');
  const kept = new Set(held);
  const lostHosts = hosts.filter((host) => down.has(host) || (kept.size > 0 && !kept.has(host)));
  return { lostHosts, ...(isPreempted && { isPreempted }) };
}

/** Reads `scontrol --oneliner show node`. A state is a list, such as MIXED+POWER_DOWN, which is healthy. */
export function downNodesIn(output: string): Set<string> {
  const nodes = [...output.matchAll(/^NodeName=(\S+).*?\sState=(\S+)/gm)];
  const isDown = (state = '') => state.split('+').some((part) => /^(DOWN\W?|NOT_RESPONDING)$|\*$/.test(part));
  return new Set(nodes.flatMap(([, name = '', state]) => (isDown(state) ? [name] : [])));
}

export async function readSuspension(jobId: string): Promise<Suspension | undefined> {
  const answer = await askSlurm('scontrol', ['--all', 'show', 'job', jobId]);
  const records = answer.ok ? answer.text.split(/(?=^JobId=\d+ )/m) : [];
  return parseSuspension(records.find((record) => record.startsWith(`JobId=${jobId} `)) ?? '');
}

/** SuspendTime is the last suspension or resumption, and SecsPreSuspend the run time up to the last suspension. */
function parseSuspension(record: string): Suspension | undefined {
  const field = (key: string) => new RegExp(`^ +(?:\\w+=\\S* )*?${key}=(\\S*)`, 'm').exec(record)?.[1] ?? '';
  if (field('JobState') === 'SUSPENDED') return { isSuspended: true };
  const [resumedAt = 0, startedAt = 0, ranBefore = 0] = ['SuspendTime', 'StartTime', 'SecsPreSuspend'].map(
    (key) => Number(field(key)),
  );
  if (!resumedAt) return undefined;
  const resumedSecondsAgo = (parseClock(field('RunTime')) ?? ranBefore) - ranBefore;
  return { isSuspended: false, totalSeconds: resumedAt - startedAt - ranBefore, resumedSecondsAgo };
}

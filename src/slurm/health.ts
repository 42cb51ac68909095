import { foldHosts } from '../base/hostlist.ts';
import { answerText, askSlurm } from './client.ts';
import { holdsNodes } from './job-states.ts';
import { readJobDetail } from './queries.ts';
import type { Suspension } from './scontrol.ts';

export interface Health {
  lostHosts: string[];
  /** The job's state, if it has ended. */
  endState?: string;
  /** The job has been chosen for pre-emption, and runs only for its GraceTime. */
  isPreempted?: boolean;
}

/** Those of `hosts` that are down or no longer in the job, and the job's state if it has ended. */
export async function readHealth(jobId: string, hosts: string[]): Promise<Health> {
  const [job, nodes] = await Promise.all([
    readJobDetail(jobId),
    askSlurm('scontrol', ['--all', '--oneliner', 'show', 'node', foldHosts(hosts)]),
  ]);
  const { state = 'RUNNING', hosts: held, isPreempted } = job;
  if (!holdsNodes(state)) return { lostHosts: [], endState: state };
  const down = downNodesIn(answerText(nodes));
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
  return (await readJobDetail(jobId)).suspension;
}

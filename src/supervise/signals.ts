import { groupBy } from '../base/lists.ts';
import { quote } from '../base/shell.ts';
import { claimInStepName } from '../base/step-names.ts';
import { ask } from '../base/tool.ts';
import { isMpirun } from '../placement/step.ts';
import type { Probe } from '../probe/probe.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { Attempt } from './attempt.ts';

/** After the grace, a launcher gets this long to clear its ranks away before it is killed itself. */
const LAUNCHER_SECONDS = 10;

/**
 * Gets a signal to the ranks themselves. srun and mpirun cannot be trusted with it: they answer SIGTERM
 * by killing the ranks. Returns the attempts that have no rank to signal yet.
 */
export async function signalRanks(
  attempts: Attempt[],
  signal: NodeJS.Signals,
  probe: Probe,
): Promise<Attempt[]> {
  const name = signal.slice('SIG'.length);
  for (const { step, children } of attempts)
    if (step.launcher === 'local') for (const child of children) child.signal(signal);
  const unreached = await Promise.all([
    throughSlurm(
      attempts.filter(({ step }) => step.launcher === 'srun'),
      name,
    ),
    throughProbe(
      attempts.filter(({ step }) => isMpirun(step)),
      name,
      probe,
    ),
  ]);
  return unreached.flat();
}

/** Signals the ranks, and kills what is left of them after the grace. */
export async function stopAttempts(
  attempts: Attempt[],
  signal: NodeJS.Signals,
  graceSeconds: number,
  probe: Probe,
): Promise<void> {
  for (const attempt of attempts) attempt.later(graceSeconds, () => kill(attempt, probe));
  if (graceSeconds === 0) return;
  for (const attempt of await signalRanks(attempts, signal, probe))
    attempt.later(0, () => kill(attempt, probe));
}

export function kill(attempt: Attempt, probe: Probe): void {
  const signalAll = (signal: NodeJS.Signals) => {
    for (const child of attempt.children) child.signal(signal);
  };
  signalAll(attempt.step.launcher === 'local' ? 'SIGKILL' : 'SIGTERM');
  if (isMpirun(attempt.step)) void throughProbe([attempt], 'KILL', probe);
  attempt.later(LAUNCHER_SECONDS, () => signalAll('SIGKILL'));
}

async function throughSlurm(attempts: Attempt[], name: string): Promise<Attempt[]> {
  const jobId = attempts[0]?.order.allocation.job?.id;
  if (!jobId) return attempts;
  const listed = attempts.some(({ stepId }) => !stepId) ? await readRunningSteps(jobId) : [];
  const idsByClaim = new Map(listed?.map(({ id, name }) => [claimInStepName(name), id.split('.')[1]]));
  // A step whose ranks have yet to report may not have any, and a signal would be lost on it.
  const idOf = ({ stepId, claim, launch }: Attempt) =>
    stepId ?? (launch.witnessed ? undefined : idsByClaim.get(claim));
  const ids = attempts.flatMap((attempt) => (idOf(attempt) ? [`${jobId}.${idOf(attempt)}`] : []));
  // scancel complains of steps that have just ended, so only its absence counts as failure.
  const answer = ids.length > 0 ? await ask('scancel', [`--signal=${name}`, ...ids]) : undefined;
  return answer && !answer.ok && answer.missing ? attempts : attempts.filter((attempt) => !idOf(attempt));
}

async function throughProbe(attempts: Attempt[], name: string, probe: Probe): Promise<Attempt[]> {
  const ranks = attempts.flatMap(({ witnesses, order }) =>
    witnesses.map(({ rank, pid }) => ({ host: order.placement.hosts[rank] ?? '', pid })),
  );
  const byHost = groupBy(ranks, ({ host }) => host);
  if (byHost.size === 0) return attempts;
  const cases = [...byHost].map(
    ([host, there]) => `${quote(host)}) kill -s ${name} -- ${there.map(({ pid }) => -pid).join(' ')};;`,
  );
  const { ok } = await probe.ask([...byHost.keys()], `case $host in ${cases.join(' ')} esac`);
  return attempts.filter(({ witnesses }) => !ok || witnesses.length === 0);
}

import { setTimeout as sleep } from 'node:timers/promises';
import type { Allocation } from '../allocation/allocation.ts';
import { nodesOfComponent } from '../allocation/components.ts';
import { present } from '../base/lists.ts';
import { PROBE_NAME } from '../base/step-names.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { listed, printable } from '../base/words.ts';
import { type Child, startChild } from '../process/child.ts';
import { shimsThatWereOn } from '../shim/path.ts';
import { readAccounting } from '../slurm/sacct/query.ts';
import { isMpiDaemon, mpirunCause } from '../verify/causes.ts';
import { concurrencyInSeconds } from '../verify/overlap.ts';
import { accountedSpan, intervalOf } from '../verify/spans.ts';
import { type Check, ok, warning } from './check.ts';
import { plainFlags, type Remedy, remediesFor } from './remedies.ts';

const TRIAL = [
  '--immediate',
  '--mpi=none',
  `--job-name=${PROBE_NAME}`,
  '/bin/sh',
  '-c',
  'echo; read -r line; true',
];
const STEP_SECONDS = 10;
/** No further trial starts after this long. The remedies still untried are then all recommended. */
const SEARCH_SECONDS = 8;

/** Whether the plain mpiruns that this job has run so far took turns, by the steps of their daemons in sacct. */
export async function checkPlainMpirun({ job }: Allocation): Promise<Check | undefined> {
  if (!job || job.accounting === false) return undefined;
  const { jobs } = await readAccounting(job.id, () => true, 0);
  const own = jobs.findLast(({ row }) => (row?.rawId ?? job.id) === job.id);
  const daemons = (own?.steps ?? [])
    .map(accountedSpan)
    .filter((step) => isMpiDaemon(step) && !step.hasJobsStart);
  const { verdict } = concurrencyInSeconds(daemons.flatMap((step) => intervalOf(step) ?? []));
  if (verdict !== 'serial') return undefined;
  const message = `the ${daemons.length} plain mpiruns of this job ran one after the other.`;
  return warning('plain-mpirun', message, mpirunCause(own?.row, shimsThatWereOn()));
}

/** Tries `srun ... & srun ... &` as a script would write it. If the steps take turns, finds the least that mends it. */
export async function checkPlainSrun(job: Allocation, env: Environment): Promise<Check | undefined> {
  // A plain srun goes to the first component of a heterogeneous job.
  const allocation = { ...job, nodes: nodesOfComponent(job, 0) };
  const flags = plainFlags(allocation);
  if (!flags) return undefined;
  const deadline = now() + SEARCH_SECONDS;
  const pair = `two plain "srun ${flags.join(' ')} &"`;
  const symptom = await tryPair(flags, [], env);
  if (!symptom) {
    const advice = `Keep -c or ${allocation.release.exactFlag} on each, or it may take all the job's CPUs.`;
    return ok('plain-srun', `${pair} overlap. ${advice}`);
  }
  let needed = remediesFor(allocation, flags, env);
  if (await tryPair(flags, needed, env))
    return warning(
      'plain-srun',
      `${pair} ${symptom}, also with ${describe(needed)}: Slurm lays the first out so that the CPUs and GPUs left over do not hold the second.`,
      'Use costep run, which gives each step a hostfile.',
    );
  for (const remedy of needed) {
    const fewer = needed.filter((other) => other !== remedy);
    if (fewer.length > 0 && now() < deadline && !(await tryPair(flags, fewer, env))) needed = fewer;
  }
  const causes = needed.map(({ cause }) => cause);
  const otherWay = shimsThatWereOn().includes('srun')
    ? 'The shim is on in this shell, so srun lines here need no such change.'
    : 'Or use costep run, or put eval "$(costep shim)" before the srun lines.';
  const message = `${pair} ${symptom}, because ${listed(causes, 9, 'and because')}.`;
  return warning('plain-srun', message, `They overlapped with ${describe(needed)}. ${otherWay}`);
}

function describe(remedies: Remedy[]): string {
  const flags = remedies.flatMap(({ flag = [] }) => flag).join(' ');
  const unset = remedies.flatMap(({ unset = [] }) => unset).join(' ');
  return listed(present([flags && `"${flags}" on each srun`, unset && `"unset ${unset}" before them`]));
}

/**
 * Returns what the two steps do, unless they overlap. The first stays until its input closes, so the second can
 * start only beside it.
 */
async function tryPair(flags: string[], remedies: Remedy[], given: Environment): Promise<string | undefined> {
  const env = { ...given };
  for (const name of remedies.flatMap(({ unset = [] }) => unset)) delete env[name];
  const srun = ['srun', ...flags, ...remedies.flatMap(({ flag = [] }) => flag), ...TRIAL];
  const steps: Child[] = [];
  let said: string | undefined;
  while (steps.length < 2 && said === undefined) {
    const step = startChild(srun, { env, stdio: ['pipe', 'pipe', 'pipe'] });
    steps.push(step);
    said = await refusalOf(step);
  }
  for (const { stdin } of steps) stdin?.end();
  await Promise.race([Promise.all(steps.map(({ exited }) => exited)), deadlineOfStep()]);
  for (const step of steps) step.signal('SIGTERM');
  if (said === undefined) return undefined;
  const isSerial = steps.length === 2 && /busy|disabled|Memory required/.test(said);
  return isSerial ? 'run one after the other' : `fail with "${said}"`;
}

/** Nothing when the step starts. */
function refusalOf({ streams: [, out, err], drained }: Child): Promise<string | undefined> {
  let said = '';
  err?.on('data', (bytes: Buffer) => {
    said += bytes;
  });
  const reason = () =>
    printable(/error: (?:Unable to create step for job \d+: )?(.*)/.exec(said)?.[1] ?? 'srun gave no answer');
  const started = new Promise<undefined>((done) => out?.once('data', () => done(undefined)));
  return Promise.race([started, drained.then(reason), deadlineOfStep().then(reason)]);
}

function deadlineOfStep(): Promise<void> {
  return sleep(STEP_SECONDS * 1000, undefined, { ref: false });
}

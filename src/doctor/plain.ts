import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Allocation } from '../allocation/allocation.ts';
import { nodesOfComponent } from '../allocation/components.ts';
import { PROBE_NAME } from '../base/step-names.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { listed, printable } from '../base/words.ts';
import { type Child, startChild } from '../process/child.ts';
import type { Check } from './check.ts';
import { plainFlags, type Remedy, remediesFor } from './remedies.ts';

type Trial = { result: 'overlapped' } | { result: 'serial' | 'failed'; said: string };

const STEP_SECONDS = 10;
/** No further trial starts after this long. The remedies still untried are then all recommended. */
const SEARCH_SECONDS = 8;

/** Tries `srun ... & srun ... &` as a script would write it. If the steps take turns, finds the least that mends it. */
export async function checkPlainSrun(
  job: Allocation,
  env: Environment,
  isShimOn: boolean,
): Promise<Check | undefined> {
  // A plain srun goes to the first component of a heterogeneous job.
  const allocation = { ...job, nodes: nodesOfComponent(job, 0) };
  const flags = plainFlags(allocation);
  if (!flags) return undefined;
  const deadline = now() + SEARCH_SECONDS;
  const attempt = (remedies: Remedy[]) =>
    tryPair([...flags, ...remedies.flatMap((remedy) => remedy.flags)], {
      ...env,
      ...Object.fromEntries(remedies.flatMap(({ unset }) => unset.map((name) => [name, undefined]))),
    });
  const pair = `two plain "srun ${flags.join(' ')} &"`;
  const plain = await attempt([]);
  if (plain.result === 'overlapped') {
    return {
      code: 'plain-srun',
      status: 'ok',
      message: `${pair} overlap. Keep -c or ${allocation.release.exactFlag} on each, or it may take all the job's CPUs.`,
    };
  }
  const symptom = `${pair} ${plain.result === 'serial' ? 'run one after the other' : `fail with "${plain.said}"`}`;
  let needed = remediesFor(allocation, flags, env);
  if ((await attempt(needed)).result !== 'overlapped') {
    return {
      code: 'plain-srun',
      status: 'warning',
      message: `${symptom}, also with ${describe(needed)}: Slurm lays the first out so that the CPUs and GPUs left over do not hold the second.`,
      cure: 'Use costep run, which gives each step a hostfile.',
    };
  }
  for (const remedy of needed) {
    const fewer = needed.filter((other) => other !== remedy);
    if (fewer.length > 0 && now() < deadline && (await attempt(fewer)).result === 'overlapped')
      needed = fewer;
  }
  return {
    code: 'plain-srun',
    status: 'warning',
    message: `${symptom}, because ${listed(
      needed.map(({ cause }) => cause),
      9,
      'and because',
    )}.`,
    cure: `They overlapped with ${describe(needed)}. ${isShimOn ? 'The shim is on in this shell, so srun lines here need no such change.' : 'Or use costep run, or put eval "$(costep shim)" before the srun lines.'}`,
  };
}

function describe(remedies: Remedy[]): string {
  const [flags, unset] = [
    remedies.flatMap((remedy) => remedy.flags),
    remedies.flatMap((remedy) => remedy.unset),
  ];
  return listed([
    ...(flags.length > 0 ? [`"${flags.join(' ')}" on each srun`] : []),
    ...(unset.length > 0 ? [`"unset ${unset.join(' ')}" before them`] : []),
  ]);
}

/** The first step stays until its input closes, so the second can start only beside it. */
async function tryPair(flags: string[], env: Environment): Promise<Trial> {
  const start = () =>
    startChild(
      [
        'srun',
        ...flags,
        '--immediate',
        '--mpi=none',
        `--job-name=${PROBE_NAME}`,
        '/bin/sh',
        '-c',
        'echo; read -r line; true',
      ],
      { env, stdio: ['pipe', 'pipe', 'pipe'] },
    );
  const steps = [start()];
  const firstRefusal = await refusalOf(steps[0] as Child);
  if (firstRefusal === undefined) steps.push(start());
  const said = firstRefusal ?? (await refusalOf(steps[1] as Child));
  for (const { stdin } of steps) stdin?.end();
  await Promise.race([
    Promise.all(steps.map(({ exited }) => exited)),
    sleep(STEP_SECONDS * 1000, undefined, { ref: false }),
  ]);
  for (const step of steps) step.signal('SIGTERM');
  if (said === undefined) return { result: 'overlapped' };
  return {
    result: firstRefusal === undefined && /busy|disabled|Memory required/.test(said) ? 'serial' : 'failed',
    said,
  };
}

/** Nothing when the step starts. */
function refusalOf({ streams: [, out, err], stdin, drained }: Child): Promise<string | undefined> {
  let said = '';
  stdin?.on('error', () => {});
  err?.on('data', (bytes: Buffer) => {
    said += bytes;
  });
  const reason = () =>
    printable(/error: (?:Unable to create step for job \d+: )?(.*)/.exec(said)?.[1] ?? 'srun gave no answer');
  return Promise.race([
    ...(out ? [once(out as Readable, 'data').then(() => undefined)] : []),
    drained.then(reason),
    sleep(STEP_SECONDS * 1000, undefined, { ref: false }).then(reason),
  ]);
}

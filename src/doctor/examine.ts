import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Allocation } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { identifySteps } from '../campaign/fingerprint.ts';
import { stateFolder } from '../ledger/location.ts';
import { cutCommandLine } from '../request/argv.ts';
import { settle } from '../request/options/raw.ts';
import { RUN_OPTIONS, type RunOptions } from '../request/options/table.ts';
import { readRequest } from '../request/request.ts';
import { execute, recordOf } from '../run/execute.ts';
import { discoverJob, fitSteps, type Prepared } from '../run/prepare.ts';
import { shimsThatWereOn } from '../shim/path.ts';
import { askSlurm } from '../slurm/client.ts';
import { discover } from '../slurm/discover.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { type JobVerdict, judge } from '../verify/verdict.ts';
import { allocationChecks } from './allocation.ts';
import type { Check } from './check.ts';
import { inheritedIn, settingsIn } from './facts.ts';
import { checkPlainMpirun } from './mpirun.ts';
import { readNodeKinds } from './nodes.ts';
import { checkPlainSrun } from './plain.ts';
import { probeCandidates, probeChecks } from './probes.ts';
import type { Examination } from './report.ts';
import { siteChecks } from './site.ts';

const PATIENCE_SECONDS = 3;

/** Tries small steps here, and looks at the site. A number is the exit code after a signal. */
export async function examine(local?: boolean): Promise<Examination | number> {
  const env = { ...process.env };
  const allocation = await discover({ local, wantsGpus: true }, env);
  const isSlurm = allocation.kind === 'slurm';
  say('trying small steps; this takes a few seconds');
  const config = isSlurm ? await askSlurm('scontrol', ['show', 'config']) : undefined;
  const folder = mkdtempSync(join(stateFolder(env), 'doctor-'));
  const options = {
    ...settle(RUN_OPTIONS, []),
    local,
    together: true,
    'max-wait': PATIENCE_SECONDS,
    'run-dir': folder,
  };
  const probed = await probe(allocation, options, env).finally(() =>
    rmSync(folder, { recursive: true, force: true }),
  );
  if (typeof probed === 'number') return probed;
  const shims = shimsThatWereOn();
  const canOverlap = probed.some(({ code, status }) => code === 'overlap' && status === 'ok');
  const plain =
    isSlurm && canOverlap && !allocation.inside
      ? await checkPlainSrun(allocation, env, shims.includes('srun'))
      : undefined;
  const mpirun = await checkPlainMpirun(allocation, shims);
  const settings = settingsIn(config?.ok ? config.text : '');
  const nodeKinds = await readNodeKinds(allocation, env);
  return {
    allocation,
    nodeKinds,
    settings,
    inherited: inheritedIn(env),
    checks: [
      ...probed,
      ...allocationChecks(allocation),
      ...siteChecks(allocation, settings, nodeKinds),
      ...(mpirun ? [mpirun] : []),
      ...(plain ? [plain] : []),
    ],
    canOverlap,
  };
}

/** Runs two steps as `costep run` would. A number is the exit code after a signal. */
async function probe(
  allocation: Allocation,
  options: RunOptions,
  env: Environment,
): Promise<Check[] | number> {
  const prepared = await firstThatFits(probeCandidates(allocation), options, env);
  if (prepared instanceof Refusal) {
    const cure = allocation.job
      ? 'Ask for a job with at least two cores, such as with --ntasks=2 --hint=nomultithread.'
      : 'Pass --overcommit to share CPUs.';
    return [
      {
        code: 'overlap',
        status: 'problem',
        message: 'two steps of one CPU each do not fit here at once.',
        cure,
      },
    ];
  }
  const steps = { recorded: identifySteps(prepared.request, '.'), done: new Set<number>() };
  const executed = await execute(prepared, steps, { tell() {}, prefixOf: () => '' });
  if (executed.stoppedBy) return executed.code;
  const record = recordOf(executed);
  const skipBecause = allocation.job?.accounting === false ? 'this cluster keeps no accounting' : undefined;
  const { jobs } = judge(await evidenceOnRuns([record], PATIENCE_SECONDS, skipBecause));
  return probeChecks(record, jobs[0] as JobVerdict, allocation);
}

async function firstThatFits(
  [words = [], ...others]: string[][],
  options: RunOptions,
  env: Environment,
): Promise<Prepared | Refusal> {
  try {
    const request = await readRequest(cutCommandLine(words, options.separator).steps, options, []);
    return await fitSteps(request, await discoverJob(request, env));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return others.length > 0 ? firstThatFits(others, options, env) : error;
  }
}

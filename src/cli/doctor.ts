import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Allocation } from '../allocation/allocation.ts';
import { EXIT, Refusal } from '../base/errors.ts';
import { print, printJson } from '../base/output.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { identifySteps } from '../campaign/fingerprint.ts';
import { allocationChecks } from '../doctor/allocation.ts';
import type { Check } from '../doctor/check.ts';
import { inheritedIn, settingsIn } from '../doctor/facts.ts';
import { checkPlainMpirun } from '../doctor/mpirun.ts';
import { readNodeKinds } from '../doctor/nodes.ts';
import { checkPlainSrun } from '../doctor/plain.ts';
import { probeCandidates, probeChecks } from '../doctor/probes.ts';
import { siteChecks } from '../doctor/site.ts';
import { stateFolder } from '../ledger/location.ts';
import { doctorJson, doctorLines } from '../report/doctor.ts';
import { screenOf } from '../report/layout.ts';
import { cutCommandLine } from '../request/argv.ts';
import { QUERY_OPTIONS, RUN_OPTIONS, type RunOptions } from '../request/options.ts';
import { settle } from '../request/raw-options.ts';
import { readRequest } from '../request/request.ts';
import { execute } from '../run/execute.ts';
import { type Prepared, prepare } from '../run/prepare.ts';
import { askSlurm } from '../slurm/client.ts';
import { discover } from '../slurm/discover.ts';
import { shimsThatWereOn } from '../standin/shim-path.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { type JobVerdict, judge } from '../verify/verdict.ts';
import { optionsOf } from './options.ts';
import type { Invocation } from './parser.ts';

const PATIENCE_SECONDS = 3;

export async function doctorCommand(invocation: Invocation): Promise<number> {
  const { local, json } = await optionsOf(QUERY_OPTIONS, invocation);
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
  const examination = {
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
  if (json) printJson(doctorJson(examination));
  else print(doctorLines(examination, screenOf(process.stdout)));
  return canOverlap ? 0 : EXIT.notHeld;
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
  const history = { recorded: identifySteps(prepared.request, '.'), done: new Set<number>() };
  const { record, stoppedBy, code } = await execute(prepared, history, env, {
    tell() {},
    prefixOf: () => '',
  });
  if (stoppedBy) return code;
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
    return await prepare(
      { request: await readRequest(cutCommandLine(words, options.separator).steps, options, []), paper: {} },
      env,
    );
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return others.length > 0 ? firstThatFits(others, options, env) : error;
  }
}

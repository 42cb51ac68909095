import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Allocation } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { present, sum } from '../base/lists.ts';
import { PROBE_NAME } from '../base/step-names.ts';
import type { Environment } from '../base/tool.ts';
import { count, duration } from '../base/words.ts';
import { identifySteps } from '../campaign/fingerprint.ts';
import { stateFolder } from '../ledger/location.ts';
import { cutCommandLine } from '../request/argv.ts';
import { settle } from '../request/options/raw.ts';
import { RUN_OPTIONS } from '../request/options/table.ts';
import { readRequest } from '../request/request.ts';
import { execute } from '../run/execute.ts';
import { discoverJob, fitSteps, type Prepared } from '../run/prepare.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { type JobVerdict, judge } from '../verify/verdict.ts';
import { type Check, ok, problem, warning } from './check.ts';

const PATIENCE_SECONDS = 3;
/** The flags of a probe step, the most telling first. The first that fits is used. */
const SHAPES_WITH_GPUS = ['-n2 --gpus-per-task=1', '-n1 --gpus-per-task=1'];
const PLAIN_SHAPE = '-n1 --gres=none';
const COMMAND = ['/bin/sh', '-c', 'PATH=/usr/bin:/bin:$PATH; sleep 2'];

/** Runs two small steps as `costep run` would, and says what they showed. A number is the exit code after a signal. */
export async function runProbes(
  allocation: Allocation,
  env: Environment,
  local?: boolean,
): Promise<Check[] | number> {
  const folder = mkdtempSync(join(stateFolder(env), 'doctor-'));
  const own = { local, together: true, 'max-wait': PATIENCE_SECONDS, 'run-dir': folder };
  const options = { ...settle(RUN_OPTIONS, []), ...own };
  const fit = async (shape: string) => {
    const step = (name: string) => [...shape.split(' '), '-c1', `-J${PROBE_NAME}-${name}`, ...COMMAND];
    const { steps } = cutCommandLine([...step('a'), '--and', ...step('b')], options.separator);
    const request = await readRequest(steps, options, []);
    return fitSteps(request, await discoverJob(request, env));
  };
  const hasGpus = sum(allocation.nodes, ({ gpus }) => gpus.length) >= 2;
  try {
    for (const shape of [...(hasGpus ? SHAPES_WITH_GPUS : []), PLAIN_SHAPE]) {
      const prepared = await fit(shape).catch((error) =>
        error instanceof Refusal ? undefined : Promise.reject(error),
      );
      if (prepared) return await runPair(prepared, allocation);
    }
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  const cure = allocation.job
    ? 'Ask for a job with at least two cores, such as with --ntasks=2 --hint=nomultithread.'
    : 'Pass --overcommit to share CPUs.';
  return [problem('overlap', 'two steps of one CPU each do not fit here at once.', cure)];
}

async function runPair(prepared: Prepared, { job }: Allocation): Promise<Check[] | number> {
  const steps = { recorded: identifySteps(prepared.request, '.'), done: new Set<number>() };
  const executed = await execute(prepared, steps, { tell() {}, prefixOf: () => '' });
  if (executed.stoppedBy) return executed.code;
  const record = executed.journal.read();
  const failure = record.steps.find(({ outcome }) => outcome?.state !== 'succeeded');
  if (failure) {
    const cure =
      "Run doctor when the job's other steps have ended. If none runs, send this report to the site's support.";
    return [
      problem('overlap', `a probe step did not run: ${failure.outcome?.detail ?? 'it was stopped'}`, cure),
    ];
  }
  const skipBecause = job?.accounting === false ? 'this cluster keeps no accounting' : undefined;
  const verdict = judge(await evidenceOnRuns([record], PATIENCE_SECONDS, skipBecause)).jobs[0] as JobVerdict;
  const hadGpus = record.attempts.some(({ gpusPerRank }) => gpusPerRank > 0);
  return present([overlapCheck(verdict), hadGpus && gpuCheck(verdict), job && accountingCheck(verdict)]);
}

function overlapCheck({ verdict, commonSeconds, findings }: JobVerdict): Check {
  if (verdict === 'overlapped')
    return ok('overlap', `two steps started by costep ran at once for ${duration(commonSeconds)}.`);
  const message = present(['two steps started by costep did not run at once.', findings[0]?.message]);
  return problem('overlap', message.join(' '), "Send this report to the site's support.");
}

function gpuCheck({ findings, witnesses: { withGpus } }: JobVerdict): Check {
  const fault = findings.find(({ code }) => code === 'gpu-shared' || code === 'no-gpu');
  if (fault) return problem('gpus', fault.message, 'Ask the site about its TaskProlog and gres.conf.');
  if (withGpus > 0) return ok('gpus', `each of ${count(withGpus, 'rank')} had a GPU of its own.`);
  return warning(
    'gpus',
    'the ranks could not tell which GPU they had: they have no NVIDIA or AMD device files, and no UUIDs.',
  );
}

function accountingCheck({ steps, note }: JobVerdict): Check {
  if (steps.every(({ row }) => row)) return ok('accounting', 'sacct recorded both steps.');
  const cure = 'costep uses its own times and witnesses instead. If sacct is only slow, raise --sacct-wait.';
  return warning('accounting', `${note}.`, cure);
}

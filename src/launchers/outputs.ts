import { resolve } from 'node:path';
import type { Allocation } from '../allocation/allocation.ts';
import { pathPart } from '../base/hash.ts';
import { type Facts, OutputPattern } from '../base/output-pattern.ts';
import type { Environment } from '../base/tool.ts';
import type { LaunchSpec, OutputFiles } from './launcher.ts';

export function outputsOf(spec: LaunchSpec): OutputFiles {
  const { output, error, 'open-mode': mode } = spec.step.options;
  const [out, own] = [output, error].map((pattern) => fileOf(pattern, spec));
  const err = error === undefined || own?.text === out?.text ? out : own;
  return { out, err, append: spec.watched?.files?.append ?? mode === 'append' };
}

export const NO_FILES: OutputFiles = { append: false };

/** The files that the ranks open themselves. costep writes the others. */
export function perRankOf({ out, err, append }: OutputFiles): OutputFiles {
  return { out: out?.perRank ? out : undefined, err: err?.perRank ? err : undefined, append };
}

/** What the job puts into a pattern. With no record of a job to go by, as under --local, the variables are believed. */
export function jobFactsOf({ job, kind }: Pick<Allocation, 'job' | 'kind'>, env: Environment): Facts {
  const j = job?.id ?? (kind === 'paper' ? 'JOB' : 'local');
  const { SLURM_ARRAY_JOB_ID: id, SLURM_ARRAY_TASK_ID: index, SLURM_RESTART_COUNT: count = 0 } = env;
  const { array, restarts } = job ?? { array: { id, index }, restarts: count };
  return {
    j,
    A: array?.id ?? j,
    a: array?.index ?? 4_294_967_294,
    b: Number(array?.index ?? 0) % 10,
    r: restarts,
    u: pathPart(env.SLURM_JOB_USER ?? env.USER ?? 'user'),
  };
}

function fileOf(
  written: string | undefined,
  { step, allocation, env, serial }: LaunchSpec,
): OutputPattern | undefined {
  if (written === undefined || /^(all|-)$/i.test(written)) return undefined;
  if (/^none$/i.test(written)) return new OutputPattern('/dev/null');
  const isNumberedBySlurm = step.launcher === 'srun' || (step.shape.inWorker && allocation.kind !== 'local');
  const facts = {
    ...jobFactsOf(allocation, env),
    x: pathPart(step.name),
    s: isNumberedBySlurm ? undefined : serial,
  };
  const folder = OutputPattern.literal(resolve(step.options.chdir ?? '.'));
  return new OutputPattern(resolve(folder.text, OutputPattern.written(written).fill(facts).text));
}

import type { Allocation } from '../allocation/allocation.ts';
import { sum } from '../base/lists.ts';
import { PROBE_NAME } from '../base/step-names.ts';
import { count, duration } from '../base/words.ts';
import type { RunRecord } from '../record/read.ts';
import type { JobVerdict } from '../verify/verdict.ts';
import type { Check } from './check.ts';

/** Arguments of `costep run` for two small steps, the most telling first. The first that fits is used. */
export function probeCandidates({ nodes }: Allocation): string[][] {
  const gpus = sum(nodes, (node) => node.gpus.length);
  const shapes = [
    ...(gpus >= 2
      ? [
          ['-n2', '--gpus-per-task=1'],
          ['-n1', '--gpus-per-task=1'],
        ]
      : []),
    ['-n1', '--gres=none'],
  ];
  return shapes.map((shape) =>
    ['a', 'b'].flatMap((name, index) => [
      ...(index ? ['--and'] : []),
      ...shape,
      '-c1',
      `-J${PROBE_NAME}-${name}`,
      '/bin/sh',
      '-c',
      'PATH=/usr/bin:/bin:$PATH; sleep 2',
    ]),
  );
}

/** What the two probe steps showed. */
export function probeChecks(record: RunRecord, job: JobVerdict, allocation: Allocation): Check[] {
  const failure = record.steps.find(({ outcome }) => outcome?.state !== 'succeeded');
  if (failure) {
    const message = `a probe step did not run: ${failure.outcome?.detail ?? 'it was stopped'}`;
    return [
      {
        code: 'overlap',
        status: 'problem',
        message,
        cure: "Run doctor when the job's other steps have ended. If none runs, send this report to the site's support.",
      },
    ];
  }
  const overlap: Check =
    job.verdict === 'overlapped'
      ? {
          code: 'overlap',
          status: 'ok',
          message: `two steps started by costep ran at once for ${duration(job.commonSeconds)}.`,
        }
      : {
          code: 'overlap',
          status: 'problem',
          message:
            `two steps started by costep did not run at once. ${job.findings[0]?.message ?? ''}`.trim(),
          cure: "Send this report to the site's support.",
        };
  return [overlap, ...gpuCheck(record, job), ...(allocation.job ? [accountingCheck(job)] : [])];
}

function gpuCheck({ attempts }: RunRecord, { findings, witnesses }: JobVerdict): Check[] {
  if (!attempts.some(({ gpusPerRank }) => gpusPerRank > 0)) return [];
  const fault = findings.find(({ code }) => code === 'gpu-shared' || code === 'no-gpu');
  if (fault)
    return [
      {
        code: 'gpus',
        status: 'problem',
        message: fault.message,
        cure: 'Ask the site about its TaskProlog and gres.conf.',
      },
    ];
  if (witnesses.withGpus > 0)
    return [
      {
        code: 'gpus',
        status: 'ok',
        message: `each of ${count(witnesses.withGpus, 'rank')} had a GPU of its own.`,
      },
    ];
  return [
    {
      code: 'gpus',
      status: 'warning',
      message:
        'the ranks could not tell which GPU they had: they have no NVIDIA or AMD device files, and no UUIDs.',
    },
  ];
}

function accountingCheck({ steps, note }: JobVerdict): Check {
  if (steps.every(({ row }) => row))
    return { code: 'accounting', status: 'ok', message: 'sacct recorded both steps.' };
  return {
    code: 'accounting',
    status: 'warning',
    message: `${note}.`,
    cure: 'costep uses its own times and witnesses instead. If sacct is only slow, raise --sacct-wait.',
  };
}

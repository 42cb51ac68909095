// What `costep submit` adds to the user's words for sbatch and for `costep run`.

import { Refusal } from '../base/errors.ts';
import { present } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { signal as stopSignals } from '../request/options/values.ts';
import { CLOSING_SECONDS } from '../run/requeue/rules.ts';
import { configValue } from '../slurm/scontrol.ts';
import { readWarningSignal, type WarningSignal } from '../slurm/warning-signal.ts';
import type { SubmitRequest } from './submit-request.ts';

/** They go before the user's own arguments, which can override them. */
export const SHARING_WORDS = ['--resume', '--resume-scope', 'shared'];

/** Long enough for the steps after a short one to come free, and short enough to cost little. */
const MAX_IDLE = '30s';
const EXPORTS_ALL = /(^|,)ALL(,|$)/i;

/** The `--array` that costep adds. The user may have given one, and a site may allow none. */
export function addedArray({ jobs, given, target }: SubmitRequest): string | undefined {
  if (jobs === undefined && given('array') !== undefined) return undefined;
  if (!/^[01]$/.test(configValue(target.cluster.config, 'MaxArraySize') ?? ''))
    return `--array=1-${jobs ?? 1}`;
  if ((jobs ?? 1) === 1) return undefined;
  throw new Refusal(
    `--jobs ${jobs}: this site allows no job arrays (MaxArraySize). Leave it out, and submit once for each job: they share the steps.`,
  );
}

/** Each option's words, for sbatch. Those of the user follow costep's, and so override them. */
export function sbatchWordsOf(submission: SubmitRequest, requeues: boolean): string[][] {
  const { sbatchOptions: typed, given } = submission;
  const warning = stoppingSignalOf(submission);
  const exported = given('export') ?? 'ALL';
  // costep waits by itself, and not for spare jobs. With --quiet sbatch would not print the ID.
  const kept = typed.filter(
    ({ name }) => name !== 'wait' && name !== 'quiet' && !(warning && name === 'signal'),
  );
  const assigned = exported.split(',').filter((entry) => entry.includes('='));
  const isExportChosen = EXPORTS_ALL.test(exported) || typed.some(({ name }) => name === 'export');
  const added = present([
    addedArray(submission),
    requeues && '--requeue',
    requeues && '--open-mode=append', // Slurm would empty a requeued job's log at each start
    warning && `--signal=${warning.forBatchScript}`, // without B: the signal would pass costep by
    // The script loads no module, so a site's SBATCH_EXPORT=NONE would leave the steps without their programs.
    !isExportChosen && `--export=${['ALL', ...assigned].join(',')}`,
  ]);
  return [...added.map((word) => [word]), ...kept.map(({ words }) => words)];
}

/** Those of this shell's variables that the jobs get. Under a typed `--export` with no ALL, the script sets PATH. */
export function variablesOfJobs({ sbatchOptions }: SubmitRequest): { env: Environment; path?: string } {
  const exported = sbatchOptions.findLast(({ name }) => name === 'export')?.value ?? 'ALL';
  const listed = Object.fromEntries(
    exported.split(',').flatMap((entry) => {
      const [name = '', value = process.env[name]] = entry.split(/=(.*)/s);
      return value === undefined ? [] : [[name, value]];
    }),
  );
  if (EXPORTS_ALL.test(exported)) return { env: { ...listed, ...process.env } };
  const { PATH } = process.env;
  return { env: { PATH, ...listed }, path: 'PATH' in listed ? undefined : PATH };
}

export function addedRunWords(submission: SubmitRequest, requeues: boolean): string[] {
  const { options } = submission.request;
  const warning = stoppingSignalOf(submission);
  const grace = (warning?.seconds ?? 0) - CLOSING_SECONDS;
  return present([
    SHARING_WORDS,
    options['max-idle'] === undefined && ['--max-idle', MAX_IDLE],
    requeues && ['--requeue'],
    // The steps get the signal, and the time that it leaves them to save their work.
    warning && !options['stop-on'] && ['--stop-on', warning.signal.slice('SIG'.length)],
    grace > options.grace && ['--grace', `${grace}s`],
    // A setting that is meant for the login node would hide the allocation.
    options.local && ['--no-local'],
  ]).flat();
}

/** sbatch's `--signal`, if the run can stop on it. Any other goes to the steps as it was typed. */
function stoppingSignalOf({ given, request }: SubmitRequest): WarningSignal | undefined {
  const warning = readWarningSignal(given('signal'));
  const { 'stop-on': stopOn = warning?.signal } = request.options;
  const canStop = stopSignals.choices?.some((name) => `SIG${name}` === stopOn);
  return canStop && warning?.signal === stopOn ? warning : undefined;
}

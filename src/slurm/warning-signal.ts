import { constants } from 'node:os';
import { signalOfCode } from '../base/signals.ts';
import type { Environment } from '../base/tool.ts';
import { askSlurm } from './client.ts';

const TIMEOUT_MS = 5000;
/** sbatch takes any unambiguous start of an option's name. */
const OPTION = /(?:^|\s)--sig(?:n(?:al?)?)?[=\s]\s*["']?([\w:+@]+)/g;

/**
 * The signal that the job's `--signal` sends to its steps, and so not to the batch script. Slurm does not show the
 * setting, so it is read from the variables and the script that the job was submitted with.
 */
export async function readSignalForSteps(
  jobId: string,
  env: Environment,
): Promise<NodeJS.Signals | undefined> {
  const setting = env.SBATCH_SIGNAL ?? env.SALLOC_SIGNAL;
  if (setting) return signalForSteps(setting);
  const script = await askSlurm('scontrol', ['write', 'batch_script', jobId, '-'], {
    env,
    timeoutMs: TIMEOUT_MS,
  });
  return script.ok ? signalIn(headerOf(script.text)) : undefined;
}

/** The same, from sbatch's or salloc's own command line, which accounting has from 21.08. */
export async function readSubmittedSignal(
  jobId: string,
  env: Environment,
): Promise<NodeJS.Signals | undefined> {
  const words = [
    '--allocations',
    '--noheader',
    '--parsable2',
    '--format=JobIDRaw,SubmitLine',
    `--jobs=${jobId}`,
  ];
  const answer = await askSlurm('sacct', words, { env, timeoutMs: TIMEOUT_MS });
  return signalIn((answer.ok && answer.text.split('\n').find((row) => row.startsWith(`${jobId}|`))) || '');
}

/** The `#SBATCH` lines before the script's first command, less their comments. */
export function headerOf(script: string): string {
  const lines = script.split('\n');
  const end = lines.findIndex((line) => !/^\s*(#|$)/.test(line));
  return lines
    .slice(0, end < 0 ? undefined : end)
    .flatMap((line) => /^#SBATCH([^#]*)/.exec(line)?.[1] ?? [])
    .join(' ');
}

/** The last `--signal` counts. */
export function signalIn(options: string): NodeJS.Signals | undefined {
  return signalForSteps([...options.matchAll(OPTION)].at(-1)?.[1] ?? '');
}

/** `[{R|B}:]NAME[@SECONDS]`. With B only the batch script gets it. */
function signalForSteps(setting: string): NodeJS.Signals | undefined {
  const [, flags = '', name = ''] = /^([RB]*:)?(?:SIG)?(\w+)/.exec(setting.toUpperCase()) ?? [];
  const signal = /^\d+$/.test(name) ? signalOfCode(128 + Number(name)) : `SIG${name}`;
  const canBeCaught = signal && signal in constants.signals && !/KILL|STOP/.test(signal);
  return canBeCaught && !flags.includes('B') ? (signal as NodeJS.Signals) : undefined;
}

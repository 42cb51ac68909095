import { constants } from 'node:os';
import { signalOfCode } from '../base/signals.ts';
import type { Environment } from '../base/tool.ts';
import { askSlurm } from './client.ts';

const TIMEOUT_MS = 5000;
/** sbatch takes any unambiguous start of an option's name. */
const OPTION = /(?:^|\s)--sig(?:n(?:al?)?)?[=\s]\s*["']?([\w:+@]+)/g;

/** What sbatch's `--signal` sends before the time limit. */
export interface WarningSignal {
  signal: NodeJS.Signals;
  seconds: number;
  /** Without B: it goes to the steps, and not to the batch script. */
  reachesSteps: boolean;
  /** The same setting with B:. */
  forBatchScript: string;
}

/** `[{R|B}:]NAME[@SECONDS]`. Nothing for a signal that cannot be caught. */
export function readWarningSignal(setting = ''): WarningSignal | undefined {
  const [, flags = '', rest = '', name = '', seconds = 60] =
    /^(?:([RB]*):)?((?:SIG)?(\w+)(?:@(\d+))?)$/.exec(setting.toUpperCase()) ?? [];
  const signal = /^\d+$/.test(name) ? signalOfCode(128 + Number(name)) : `SIG${name}`;
  if (!signal || !(signal in constants.signals) || /KILL|STOP/.test(signal)) return undefined;
  return {
    signal: signal as NodeJS.Signals,
    seconds: Number(seconds),
    reachesSteps: !flags.includes('B'),
    forBatchScript: `${flags.includes('R') ? 'RB' : 'B'}:${rest}`,
  };
}

/** Slurm does not show a job's `--signal`, so it is read from the variables and the script that it was submitted with. */
export async function readJobsWarning(jobId: string, env: Environment): Promise<WarningSignal | undefined> {
  const setting = env.SBATCH_SIGNAL ?? env.SALLOC_SIGNAL;
  if (setting) return readWarningSignal(setting);
  const script = await askSlurm('scontrol', ['write', 'batch_script', jobId, '-'], {
    env,
    timeoutMs: TIMEOUT_MS,
  });
  return script.ok ? warningInScript(script.text) : undefined;
}

/** The last `--signal` of the header counts. */
export function warningInScript(script: string): WarningSignal | undefined {
  return readWarningSignal([...headerOf(script).matchAll(OPTION)].at(-1)?.[1]);
}

/** The `#SBATCH` lines before the script's first command, less their comments. */
function headerOf(script: string): string {
  const lines = script.split('\n');
  const end = lines.findIndex((line) => !/^\s*(#|$)/.test(line));
  return lines
    .slice(0, end < 0 ? undefined : end)
    .flatMap((line) => /^#SBATCH([^#]*)/.exec(line)?.[1] ?? [])
    .join(' ');
}

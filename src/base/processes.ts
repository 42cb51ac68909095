import { orUndefined } from './errors.ts';
import { readIfThere } from './files.ts';

export interface ProcessStat {
  pid: number;
  command: string;
  state: string;
  parent: number;
  group: number;
  terminalGroup: number;
  /** With that of the children it has waited for. */
  cpuSeconds: number;
  startTick: string;
}

/** One line of /proc/PID/stat. */
export function parseStat(line: string): ProcessStat | undefined {
  const [, pid, command, rest] = /^(\d+) \((.*)\) (.*)/s.exec(line) ?? [];
  if (command === undefined || rest === undefined) return undefined;
  const fields = rest.split(' ');
  const field = (index: number) => Number(fields[index]);
  return {
    pid: Number(pid),
    command,
    state: fields[0] ?? '',
    parent: field(1),
    group: field(2),
    terminalGroup: field(5),
    cpuSeconds: (field(11) + field(12) + field(13) + field(14)) / 100,
    startTick: fields[19] ?? '',
  };
}

export function statOf(pid: number): ProcessStat | undefined {
  return parseStat(readIfThere(`/proc/${pid}/stat`) ?? '');
}

/** Names a process so that a later one with the same number is not taken for it. */
export function identify(pid: number): string {
  return `${pid}-${statOf(pid)?.startTick ?? ''}`;
}

export function processStateOf(identity: string): 'running' | 'suspended' | 'gone' {
  const [pid, startTick] = identity.split('-');
  const stat = statOf(Number(pid));
  if (!stat || stat.startTick !== startTick || stat.state === 'Z') return 'gone';
  return stat.state === 'T' ? 'suspended' : 'running';
}

/** Signals a process, or a group when `pid` is negative, which may have just ended. */
export function signalIfThere(pid: number, signal: NodeJS.Signals): void {
  orUndefined(() => process.kill(pid, signal));
}

/** The CPUs that this process may run on, as the kernel lists them. */
export function allowedCpus(): string {
  return /^Cpus_allowed_list:\s*(\S+)/m.exec(readIfThere('/proc/self/status') ?? '')?.[1] ?? '0';
}

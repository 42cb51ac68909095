import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { statOf } from '../base/processes.ts';
import type { PlainSrun } from './real-srun.ts';

const PASSED_ON = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2', 'SIGALRM'] as const;

/** Runs the real srun on costep's own input, output and terminal, and returns its exit code. */
export async function handOver(srun: PlainSrun, words: string[]): Promise<number> {
  const [file = '', ...args] = [...srun.command, ...words];
  const child = spawn(file, args, { env: srun.env, stdio: 'inherit' });
  for (const signal of PASSED_ON) process.on(signal, () => cameFromTerminal(signal) || child.kill(signal));
  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}

/** The terminal signals srun as well, and two SIGINTs in a second would end the step. */
function cameFromTerminal(signal: NodeJS.Signals): boolean {
  const self = statOf(process.pid);
  return (signal === 'SIGINT' || signal === 'SIGQUIT') && self?.terminalGroup === self?.group;
}

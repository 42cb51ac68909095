import { EXIT } from '../base/errors.ts';
import { statOf } from '../base/processes.ts';
import { startChild } from '../process/child.ts';
import { Reaper } from '../process/reaper.ts';
import { withRawBytes } from '../standin/become.ts';
import { releaseMemorySoon } from '../standin/memory-use.ts';
import type { PlainSrun } from '../standin/real-srun.ts';
import { explainWait, type Watch } from './line-waiting.ts';

const PASSED_ON = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2', 'SIGALRM'] as const;

/** Runs the real srun on costep's own input, output and terminal, and returns its exit code. */
export async function handOver(srun: PlainSrun, words: string[], watch?: Watch): Promise<number> {
  const command = hasSpoiltBytes(srun, words)
    ? withRawBytes(srun.command, words.length, spoiltVariables(srun))
    : [...srun.command, ...words];
  const child = startChild(command, {
    env: srun.env,
    stdio: ['inherit', 'inherit', 'inherit'],
    needsTerminal: true,
  });
  for (const signal of PASSED_ON) process.on(signal, () => cameFromTerminal(signal) || child.signal(signal));
  const reaper = new Reaper();
  reaper.guard([child]);
  releaseMemorySoon();
  let hasGivenUp = false;
  const giveUp = () => {
    hasGivenUp = true;
    child.signal('SIGTERM');
  };
  const stopWatching = watch && child.pid ? explainWait(watch, child.pid, giveUp) : undefined;
  const { code } = await child.exited;
  stopWatching?.();
  reaper.release([child]);
  await reaper.close();
  return hasGivenUp ? EXIT.timedOut : code;
}

/** Node.js has put U+FFFD for bytes that are not UTF-8. */
export function hasSpoiltBytes(srun: PlainSrun, words: string[]): boolean {
  return words.some((word) => word.includes('\ufffd')) || spoiltVariables(srun).length > 0;
}

function spoiltVariables({ env }: PlainSrun): string[] {
  return Object.keys(env).filter((name) => env[name]?.includes('\ufffd'));
}

/** The terminal signals srun as well, and two SIGINTs in a second would end the step. */
function cameFromTerminal(signal: NodeJS.Signals): boolean {
  const self = statOf(process.pid);
  return (signal === 'SIGINT' || signal === 'SIGQUIT') && self?.terminalGroup === self?.group;
}

import { isatty } from 'node:tty';
import { EXIT, JobRefusal, Refusal } from '../../base/errors.ts';
import { statOf } from '../../base/processes.ts';
import { isSpoilt, spoiltVariables } from '../../base/spoilt-bytes.ts';
import { say } from '../../base/voice.ts';
import { isInStep } from '../../drivers/caller.ts';
import { startChild } from '../../process/child.ts';
import { Reaper } from '../../process/reaper.ts';
import { withRawBytes } from '../../shim/become.ts';
import { isNewsInJob } from './job-notes.ts';
import { releaseMemorySoon } from './memory-use.ts';
import type { RealTool } from './real-tool.ts';
import { type Watch, watchRealSrun } from './waiting.ts';

const PASSED_ON = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2', 'SIGALRM'] as const;

/** Runs the real srun or mpirun on costep's own input, output and terminal, and returns its exit code. */
export async function handOver(tool: RealTool, words: string[], watch?: Watch): Promise<number> {
  const spoilt = spoiltVariables(tool.env);
  const command =
    spoilt.length > 0 || words.some(isSpoilt)
      ? withRawBytes(tool.command, words.length, spoilt)
      : [...tool.command, ...words];
  const child = startChild(command, {
    env: tool.env,
    stdio: ['inherit', 'inherit', 'inherit'],
    // A step signals its whole process group, and mpirun must not get that signal twice.
    needsTerminal: isatty(0) || !isInStep(tool.env),
  });
  for (const signal of PASSED_ON) process.on(signal, () => cameFromTerminal(signal) || child.signal(signal));
  const reaper = new Reaper();
  reaper.guard([child]);
  releaseMemorySoon();
  const endWatch = watch && watchRealSrun(watch, child);
  const { code } = await child.exited;
  const hasGivenUp = endWatch?.();
  reaper.release([child]);
  await reaper.close();
  return hasGivenUp ? EXIT.timedOut : code;
}

/** Says once a job why a line goes to the real tool. */
export function sayUnplaced({ name, env }: RealTool, refusal: Refusal): void {
  const risk = name === 'srun' ? 'run in turn' : 'run in turn, or on the same cores';
  const text =
    refusal instanceof JobRefusal
      ? `${name} lines go to plain ${name} here, because ${refusal.message}. Lines in the background may then ${risk}.`
      : `a line goes to plain ${name}, because ${refusal.message}. It may wait for other steps, or share their cores and GPUs.`;
  if (isNewsInJob(env, text)) say(text);
}

/** Only a line that is handed over gets such bytes as they came. */
export function refuseSpoiltBytes({ env }: RealTool, words: string[]): void {
  const [variable] = spoiltVariables(env);
  if (variable) throw new JobRefusal(`${variable} has bytes that are not UTF-8`);
  if (words.some(isSpoilt)) throw new Refusal('it has bytes that are not UTF-8');
}

/** The terminal signals the real tool as well, and two SIGINTs in a second would end the step. */
function cameFromTerminal(signal: NodeJS.Signals): boolean {
  const self = statOf(process.pid);
  return (signal === 'SIGINT' || signal === 'SIGQUIT') && self?.terminalGroup === self?.group;
}

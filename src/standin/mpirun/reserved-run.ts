import { writeFileSync } from 'node:fs';
import { signalIfThere } from '../../base/processes.ts';
import { startChild } from '../../process/child.ts';
import { Reaper } from '../../process/reaper.ts';
import { releaseMemorySoon } from '../line/memory-use.ts';
import { amendMpirunLine, type MpirunStart } from './command.ts';
import { openScratch } from './scratch.ts';

/**
 * Runs a line in the reservation of an enclosing step, and returns mpirun's exit code. That step signals its whole
 * process group, perhaps twice. mpirun has a group of its own, so that its srun gets no signal and it gets only one.
 */
export async function runReserved(start: Omit<MpirunStart, 'scratch'>): Promise<number> {
  const reaper = new Reaper();
  const scratch = openScratch(reaper);
  const { words, env, files } = amendMpirunLine({ ...start, scratch });
  for (const { path, lines, executable } of files)
    writeFileSync(path, `${lines.join('\n')}\n`, { mode: executable ? 0o700 : 0o600 });
  const child = startChild([...start.mpirun.command, ...words], {
    env,
    stdio: ['inherit', 'inherit', 'inherit'],
  });
  reaper.guard([child]);
  let isStopping = false;
  const send = (signal: NodeJS.Signals) => child.pid && signalIfThere(child.pid, signal);
  for (const signal of ['SIGUSR1', 'SIGUSR2'] as const) process.on(signal, () => send(signal));
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP'] as const) {
    process.on(signal, () => {
      if (!isStopping) send('SIGTERM');
      isStopping = true;
    });
  }
  releaseMemorySoon();
  const { code } = await child.exited;
  await child.drained;
  reaper.release([child]);
  scratch.remove();
  await reaper.close();
  return code;
}

import { readdirSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { statOf } from '../base/processes.ts';

/** A process that only finishes its input, such as the `tee` of `> >(tee log)`, gets these pauses to end by itself. */
const PAUSES_MS = [5, 45, 150];

/** Whether a process group whose leader has ended still has a process at work a moment later. */
export async function outlivesLeader(group: number): Promise<boolean> {
  for (const pause of PAUSES_MS) {
    if (!exists(group)) return false;
    await setTimeout(pause);
  }
  // In a container, nothing may ever collect the zombies.
  return (
    exists(group) &&
    readdirSync('/proc').some((name) => {
      const stat = /^\d/.test(name) ? statOf(Number(name)) : undefined;
      return stat?.group === group && stat.state !== 'Z';
    })
  );
}

function exists(group: number): boolean {
  try {
    return process.kill(-group, 0);
  } catch {
    return false;
  }
}

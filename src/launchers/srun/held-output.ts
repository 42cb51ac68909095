import { sum } from '../../base/lists.ts';
import type { Inspection } from '../../engine/ports.ts';

/** slurmstepd passes on an unfinished line, such as a progress bar, only once it is this long. */
export const SLURM_LINE_BYTES = 1024;

/**
 * Lets a step's writes count as output for as long as its launcher may be holding them back. Past `mostBytes`
 * with nothing arriving, they go somewhere else, as a hung program's heartbeat does.
 */
export function allowForHeldOutput(
  mostBytes: number,
): (found: Inspection, lastOutputAt: number) => Inspection {
  let start: { lastOutputAt: number; written: number } | undefined;
  return (found, lastOutputAt) => {
    if (!found.ok || found.countsWrites) return found;
    const written = sum(found.processes, (process) => process.written);
    if (start?.lastOutputAt !== lastOutputAt) start = { lastOutputAt, written };
    return { ...found, countsWrites: written - start.written < mostBytes };
  };
}

import { mkdtempSync, rmSync } from 'node:fs';
import { commandLine } from '../../base/shell.ts';
import type { Reaper } from '../../process/reaper.ts';

/** One line's private folders. Open MPI 4 empties its session folder as it starts, so the hostfile needs another. */
export interface Scratch {
  files: string;
  session: string;
}

/** The folders go even when costep is killed. */
export function openScratch(reaper: Reaper): Scratch & { remove: () => void } {
  const [files, session] = [mkdtempSync('/tmp/costep-mpi-'), mkdtempSync('/tmp/costep-mpi-')];
  reaper.finishWith(commandLine(['rm', '-rf', files, session]));
  const remove = () => {
    for (const folder of [files, session]) rmSync(folder, { recursive: true, force: true });
    reaper.finishWith(':');
  };
  return { files, session, remove };
}

import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { orUndefined } from '../base/errors.ts';
import type { Launch } from './launcher.ts';

/** Later hostfiles are removed as their steps end, since they count against the user's quota of files. */
const KEPT_HOSTFILES = 1000;

let launches = 0;

/** Writes the files that a launch's command line names, or throws a system error. Returns the function that tidies up. */
export function writeLaunchFiles(files: Launch['files'], hostfile: string): (stepId?: string) => void {
  const launchesBefore = launches++;
  for (const { path, lines, executable } of files) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, `${lines.join('\n')}\n`, { mode: executable ? 0o700 : 0o600 });
  }
  return (stepId) => {
    // Each line under the shim is a run of its own, so Slurm's number for the step counts too.
    if (Math.max(launchesBefore, Number(stepId) || 0) < KEPT_HOSTFILES) return;
    for (const { path } of files) if (path.startsWith(hostfile)) orUndefined(() => rmSync(path));
  };
}

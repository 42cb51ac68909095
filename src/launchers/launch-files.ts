import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Launch } from './launcher.ts';

/** Later hostfiles are removed as their steps end, since they count against the user's quota of files. */
const KEPT_HOSTFILES = 1000;

let launches = 0;

/** The hostfile of one launch, and any other file that its command line names. */
export class LaunchFiles {
  private readonly launchesBefore = launches++;

  constructor(
    private readonly files: Launch['files'],
    private readonly hostfile: string,
  ) {}

  /** Throws a system error. */
  write(): void {
    for (const { path, lines, executable } of this.files) {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      writeFileSync(path, `${lines.join('\n')}\n`, { mode: executable ? 0o700 : 0o600 });
    }
  }

  /** Each line under the shim is a run of its own, so Slurm's number for the step counts too. */
  tidy(stepId?: string): void {
    if (Math.max(this.launchesBefore, Number(stepId) || 0) < KEPT_HOSTFILES) return;
    try {
      for (const { path } of this.files) if (path.startsWith(this.hostfile)) rmSync(path, { force: true });
    } catch {
      // A file that stays does the step no harm.
    }
  }
}

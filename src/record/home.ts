// What all runs of a campaign must agree on, whether or not they read each other's journals. Both are small files
// beside the records, and a run goes on without them.
import { mkdirSync, realpathSync, utimesSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { digest } from '../base/digest.ts';
import { orUndefined } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { existsNow } from '../base/fresh-files.ts';
import { now } from '../base/timers.ts';
import { recordRoots } from './folders.ts';
import { stampOf } from './journal-file.ts';

export class CampaignHome {
  /** How many seconds this node's clock is behind the latest time that the campaign has seen. */
  lag = 0;
  private readonly folder: string;
  private readonly clockFile: string;
  /** The names that have yet to be saved, by file. */
  private readonly newNames = new Map<string, string>();

  constructor(runDir?: string) {
    this.folder = resolve(runDir ?? recordRoots('.')[0]);
    this.clockFile = join(this.folder, '.clock');
    this.hear(this.savedTime);
  }

  /** The campaign's time, by which attempts are ordered. It never runs behind that of an earlier run. */
  now(): number {
    return now() + this.lag;
  }

  /** Something has happened at this time of the campaign's. */
  hear(time: number): void {
    if (time > this.now()) this.lag = Math.ceil((time - now()) * 1000 + 1) / 1000;
  }

  /** The whole path under which the campaign first knew a file or folder. Neither a move nor a link changes it. */
  firstName(path: string): string {
    const real = orUndefined(() => realpathSync(path));
    if (!real) return resolve(path);
    const file = join(this.folder, '.names', digest(relative(this.folder, real)));
    const known = existsNow(file) && readIfThere(file);
    if (!known) this.newNames.set(file, resolve(path));
    return known || resolve(path);
  }

  /** Call it once the folder is there, and again as the run ends. */
  save(): void {
    for (const [file, name] of this.newNames)
      orUndefined(() => {
        mkdirSync(join(this.folder, '.names'), { recursive: true, mode: 0o700 });
        writeFileSync(file, name, { flag: 'wx', mode: 0o600 });
      });
    this.newNames.clear();
    this.hear(this.savedTime);
    orUndefined(() => {
      writeFileSync(this.clockFile, '', { flag: 'a', mode: 0o600 });
      utimesSync(this.clockFile, this.now(), this.now());
    });
  }

  private get savedTime(): number {
    return stampOf(this.clockFile)?.changedAt ?? 0;
  }
}

import { constants } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { isAllowed, isFolder } from '../base/files.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { remembered } from '../base/lists.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import { shown } from '../base/words.ts';
import type { Step } from '../placement/step.ts';

export function checkWritable(path: string): void {
  new WritablePlaces().check(path);
}

/** Refuses paths that cannot be written. A sweep's paths have their folders in common, so each is looked at once. */
export class WritablePlaces {
  private readonly exists = existenceCheck();
  private readonly faults = new Map<string, string | undefined>();

  checkStep({ options }: Step): void {
    const { chdir, mkdir } = options;
    if (chdir && !this.exists(chdir)) {
      if (!mkdir) throw new Refusal(`-D ${shown(chdir)} is not a folder. Create it first, or add --mkdir.`);
      this.check(chdir);
    } else if (chdir && !isFolder(chdir))
      throw new Refusal(`-D ${shown(chdir)} is not a folder. Choose another place.`);
    for (const pattern of [options.output, options.error])
      if (OutputPattern.namesFile(pattern)) this.check(resolve(chdir ?? '.', pattern));
  }

  /** Missing folders on the way are created when the file is opened. */
  check(path: string): void {
    const full = resolve(path);
    const fault = this.exists(full) ? faultOfFile(full) : this.faultOfFolder(dirname(full));
    if (fault) throw new Refusal(`cannot write ${path}: ${fault}. Choose another place.`);
  }

  private faultOfFolder(folder: string): string | undefined {
    return remembered(this.faults, folder, () => {
      if (!this.exists(folder)) return this.faultOfFolder(dirname(folder));
      if (!isFolder(folder)) return `${folder} is not a folder`;
      return isAllowed(folder, constants.W_OK) ? undefined : `${folder} is not writable`;
    });
  }
}

function faultOfFile(path: string): string | undefined {
  if (isFolder(path)) return 'it is a folder';
  return isAllowed(path, constants.W_OK) ? undefined : 'it is not writable';
}

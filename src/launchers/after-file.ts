import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { oncePerObject } from '../base/lists.ts';

export interface StateBefore {
  name: string;
  state: string;
}

/** The CSV file that `$COSTEP_AFTER` names, which is there while its step runs. */
export interface AfterFile {
  file: string;
  steps: StateBefore[];
}

const csvOf = oncePerObject(async (steps: StateBefore[]) => {
  const { stringify } = await import('csv-stringify/sync');
  return stringify(steps, { header: true, columns: ['name', 'state'], quoted_match: '\r' });
});

export async function writeAfterFile({ file, steps }: AfterFile): Promise<void> {
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFile(file, await csvOf(steps));
}

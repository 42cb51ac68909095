// What `costep submit` leaves beside the run records: each array's script, and a note for `costep status`.
import { randomBytes } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { orUndefined, Refusal, reasonOf } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { listFolder } from '../base/fresh-files.ts';
import { unique } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import { foldersIn, recordRoots, rootsIn, runFolderName } from '../record/folders.ts';

export interface Submission {
  /** Slurm shows this path as its jobs' command, which tells them from all others. */
  script: string;
  at: number;
  /** Absent where sbatch gave no answer. */
  arrayId?: string;
  /** Only where sbatch named one, as it does under `-M`. */
  cluster?: string;
  runDir?: string;
  /** How many were left to do, done, and left out. */
  steps: number;
  done?: number;
  leftOut?: number;
}

const FOLDER = 'submitted';

/** Returns its path, which no other submission has. */
export function saveScript(text: string): string {
  const name = `${runFolderName(randomBytes(3).toString('hex'), new Date())}.sh`;
  const faults: string[] = [];
  // The last root is on this node only.
  for (const folder of recordRoots('.')
    .slice(0, 2)
    .map((root) => join(root, FOLDER))) {
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      writeFileSync(join(folder, name), text, { mode: 0o600 });
      return join(folder, name);
    } catch (error) {
      faults.push(`${folder}: ${reasonOf(error)}`);
    }
  }
  throw new Refusal(
    `cannot write the batch script (${faults.join('; ')}). Make room, or work in another folder.`,
  );
}

export function removeScript(script: string): void {
  for (const file of [script, script.replace(/\.sh$/, '.cluster')]) rmSync(file, { force: true });
}

/** Saves what the jobs need to know of their cluster. Returns the file, unless it cannot be written: they then ask Slurm. */
export function saveCluster(script: string, text: string): string | undefined {
  const file = script.replace(/\.sh$/, '.cluster');
  return orUndefined(() => {
    writeFileSync(file, text, { mode: 0o600 });
    return file;
  });
}

/** The jobs are on their way by now, so a fault here is only a warning. */
export function noteSubmission(script: string, note: Omit<Submission, 'script' | 'at'>): void {
  const file = script.replace(/\.sh$/, '.json');
  try {
    writeFileSync(file, `${JSON.stringify({ script, at: now(), ...note })}\n`, { mode: 0o600 });
  } catch (error) {
    say(`cannot write ${file}: ${reasonOf(error)}; costep status will know of the jobs once one has started`);
  }
}

/** Those that were made for this folder, newest first. */
export function submissionsIn(base: string): Submission[] {
  return rootsIn(base)
    .flatMap(foldersIn)
    .filter((folder) => basename(folder) === FOLDER)
    .flatMap((folder) => listFolder(folder).map((name) => join(folder, name)))
    .filter((file) => file.endsWith('.json'))
    .flatMap((file) => parsed(readIfThere(file) ?? '') ?? [])
    .sort((a, b) => b.at - a.at);
}

/** Each `--run-dir` that jobs were submitted with for this folder. */
export function runDirsIn(base: string): string[] {
  return unique(submissionsIn(base).flatMap(({ runDir }) => runDir ?? []));
}

function parsed(text: string): Submission | undefined {
  try {
    const note = JSON.parse(text);
    return typeof note.script === 'string' && typeof note.at === 'number' ? note : undefined;
  } catch {
    return undefined;
  }
}

import { createHash, hash } from 'node:crypto';
import { createReadStream, readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import type { Environment } from '../base/tool.ts';
import { sayIfSlow } from '../base/voice.ts';
import { shown } from '../base/words.ts';
import { missingOutput } from '../launchers/step-paths.ts';
import type { FileStamp, Inputs } from '../record/entries.ts';
import { withoutValueExports } from '../request/filling/command.ts';
import type { StepRequest } from '../request/step-request.ts';
import { isUntouched } from './file-stamps.ts';
import { digest } from './fingerprint.ts';

type Files = NonNullable<Inputs['files']>;

/** A file under this size is read in every run, since two writes may share one time. */
const LARGE_BYTES = 2 ** 20;
/** Reading more than this as a step starts would hold up the other steps. */
const MOST_BYTES_AT_LAUNCH = 32 * 2 ** 20;
/** These differ from job to job, or are set for the rank by its launcher. */
const OF_THE_JOB =
  /^((SLURMD?|SRUN|SBATCH|COSTEP|OMPI|PMIX?|XDG|SSH)_.*|TMP(DIR)?|TEMP|HOSTNAME|(OLD)?PWD|SHLVL|_|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)$/;

/** Looks at the files that steps read. Each is read once, however many steps name it. */
export class InputFiles {
  private readonly known = new Map<string, FileStamp>();
  private exists = existenceCheck();

  /** For a step that arrives later, whose files may be new. */
  lookAgain(): void {
    this.exists = existenceCheck();
  }

  missingOutput(step: StepRequest): string | undefined {
    return missingOutput(step, this.exists);
  }

  /** The step's files before the run. `before` is what they held when it last ran. */
  async read(step: StepRequest, before: Files = {}): Promise<Files> {
    const files: Files = {};
    for (const path of step.options.reads ?? []) {
      const whole = resolve(step.options.chdir ?? '.', path);
      try {
        files[path] = await this.stamp(whole, before[path]);
      } catch (error) {
        if (!errorCode(error) && !(error instanceof Refusal)) throw error;
        throw new Refusal(
          `${step.name}: --reads ${shown(path)}: ${reasonOf(error)}. Name a file that you can read.`,
        );
      }
    }
    return files;
  }

  /** The step's files as it starts. One that cannot be read is left out, and so counts as changed next time. */
  atLaunch(step: StepRequest): Files {
    const files: Files = {};
    for (const path of step.options.reads ?? []) {
      try {
        files[path] = this.stampAtOnce(resolve(step.options.chdir ?? '.', path));
      } catch {}
    }
    return files;
  }

  private async stamp(path: string, before?: FileStamp | null): Promise<FileStamp | null> {
    const found = this.exists(path) ? statOf(path) : undefined;
    if (!found) return null;
    const known = this.known.get(path);
    if (known && isUntouched(found, known)) return known;
    const isTrusted = before && found.bytes >= LARGE_BYTES && isUntouched(found, before);
    if (isTrusted && !before.hash) return before;
    found.hash = isTrusted
      ? before.hash
      : await sayIfSlow(`reading ${path} for --reads`, hashOfFile(path, found));
    this.known.set(path, found);
    return found;
  }

  private stampAtOnce(path: string): FileStamp | null {
    const found = statOf(path);
    if (!found) return null;
    const known = this.known.get(path);
    if (known && found.bytes >= LARGE_BYTES && isUntouched(found, known)) return known;
    if (found.bytes <= MOST_BYTES_AT_LAUNCH) found.hash = hashOfBytes(readFileSync(path));
    this.known.set(path, found);
    return found;
  }
}

/** Returns the function that hashes the variables which a step's `--reads-env` or command names. */
export function variableHasher(env: Environment): (step: StepRequest) => Inputs['variables'] {
  const hashes = new Map<string, string>();
  const hashOf = (name: string) => {
    if (!hashes.has(name)) hashes.set(name, env[name] === undefined ? '' : digest([name, env[name]]));
    return hashes.get(name) ?? '';
  };
  return (step) => {
    const { options } = step;
    const command = withoutValueExports(step.command);
    if (!options['reads-env'] && !command.some((word) => word.includes('$'))) return undefined;
    const names = [...(options['reads-env'] ?? []), ...command.flatMap(variablesIn)];
    if (names.length === 0) return undefined;
    // What the step sets for itself is part of its fingerprint.
    const inherited = names.filter((name) => !options.env?.some(([own]) => own === name));
    return Object.fromEntries(inherited.map((name) => [name, hashOf(name)]));
  };
}

function variablesIn(word: string): string[] {
  const names = [...word.matchAll(/\$\{?([A-Za-z_]\w*)/g)].map(([, name = '']) => name);
  return names.filter((name) => !OF_THE_JOB.test(name));
}

function statOf(path: string): FileStamp | undefined {
  const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
  if (stat && !stat.isFile())
    throw new Refusal(stat.isDirectory() ? 'it is a folder' : 'it is a pipe or a device');
  return stat && { bytes: Number(stat.size), modified: String(stat.mtimeNs) };
}

async function hashOfFile(path: string, { bytes }: FileStamp): Promise<string> {
  if (bytes < LARGE_BYTES) return hashOfBytes(readFileSync(path));
  const sum = createHash('sha256');
  for await (const chunk of createReadStream(path, { highWaterMark: LARGE_BYTES })) sum.update(chunk);
  return sum.digest('base64url');
}

function hashOfBytes(bytes: Buffer): string {
  return hash('sha256', bytes, 'base64url');
}

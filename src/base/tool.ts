import { basename } from 'node:path';
import { findProgram } from './files.ts';
import { sayIfSlow } from './voice.ts';
import { duration, printable } from './words.ts';

export type Environment = Record<string, string | undefined>;

/** These variables as `env` has them. One that it lacks is `undefined`, which as a change removes it. */
export function valuesOf(names: readonly string[], env: Environment): Environment {
  return Object.fromEntries(names.map((name) => [name, env[name]]));
}

export type Answer =
  | { ok: true; text: string }
  /** `printed` is the output of a program that ran to its end and then exited with an error. */
  | { ok: false; missing: boolean; reason: string; printed?: string };

/** Asks a program such as scontrol, sacct or nvidia-smi. It says when it has to wait, and never hangs. */
export async function ask(
  program: string,
  args: string[],
  { env = {}, timeoutMs = 60_000 }: { env?: Environment; timeoutMs?: number } = {},
): Promise<Answer> {
  const name = basename(program);
  if (!findProgram(program)) return { ok: false, missing: true, reason: `${program} is not on PATH` };
  const { execa } = await import('execa');
  const child = execa(program, args, { env, reject: false, stdin: 'ignore', maxBuffer: 500 * 2 ** 20 });
  // A process stuck in a driver outlives SIGKILL, so the deadline does not wait for its end.
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<undefined>((done) => {
    timer = setTimeout(() => done(undefined), timeoutMs);
  });
  const result = await sayIfSlow(`waiting for ${name} to answer`, Promise.race([child, deadline]));
  clearTimeout(timer);
  if (!result) {
    child.kill('SIGKILL');
    return { ok: false, missing: false, reason: `${name} did not answer in ${duration(timeoutMs / 1000)}` };
  }
  if (!result.failed) return { ok: true, text: result.stdout };
  const said = printable((result.stderr || result.stdout).trim().split('\n')[0] ?? '');
  return {
    ok: false,
    missing: false,
    reason: said ? `${name} said "${said}"` : `${name} failed without a word`,
    printed: result.exitCode === undefined ? undefined : result.stdout,
  };
}

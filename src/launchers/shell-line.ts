import { BASH, edited } from '../base/shell.ts';
import { signalCode } from '../base/signals.ts';
import type { Environment } from '../base/tool.ts';
import { scriptIndex } from '../request/filling/script-readers.ts';
import type { LaunchSpec } from './launcher.ts';
import { announcingReaders, forgivingSigpipe, outlineOf } from './shell-edits.ts';

type Spec = Pick<LaunchSpec, 'step' | 'watched' | 'env'>;

/** One command whose words mean themselves, with nothing to expand, redirect or join. The group is its first word. */
const ONE_COMMAND = /^([\w.,:+@%/=-]*)(?: (?:[\w .,:+@%/=-]|'[ -&(-~]*'|"[ #%-[\]-_a-~]*")*)?$/;
/** These are meant for the programs, and do not stop a step unless `--stop-on` names them. */
export const PASSED_ON: readonly NodeJS.Signals[] = ['SIGUSR1', 'SIGUSR2'];
/** Added to 128+n, for a line that signal n cut short after its program had exited 0. No signal has such a code. */
const CUT_SHORT = 64;

/** The text of a step whose command is a string, such as a line of `--commands`. */
export function lineOf({ command }: Pick<LaunchSpec['step'], 'command'>): string | undefined {
  const [program, norc, flag, script] = command;
  return program === BASH && norc === '--norc' && flag === '-c' && command.length === 4 ? script : undefined;
}

/** The program of a line that bash runs in its own place, so that there is no shell left to die. */
export function onlyProgramOf(line: string, env: Environment): string | undefined {
  const [, name] = ONE_COMMAND.exec(line) ?? [];
  // An assignment or `time` may stand in front of a function.
  const names = /=|^time$/.test(name ?? '') ? line.split(' ') : [name ?? ''];
  return names.some((one) => runsShellCode(one, env)) ? undefined : name;
}

/** Whether a shell with costep's traps stays around the step's programs. */
export function hasTraps({ step, watched, env }: Spec): boolean {
  return watched !== undefined && onlyProgramOf(lineOf(step) ?? '', env) === undefined;
}

/**
 * The step's command, with what costep adds to shell text. The record keeps the command as it was written.
 * Left to itself, a line's shell would die of a signal at once, or end after a final `&`, and the step would end with
 * its programs still at work. The user's own `bash -c` only has its `>(...)` waited for.
 */
export function editedCommandOf(spec: Spec): { command: string[]; hasReaders?: boolean; hasJobs?: boolean } {
  const { step, env, watched } = spec;
  const line = lineOf(step);
  const isLine = line !== undefined;
  if (isLine && onlyProgramOf(line, env) !== undefined) return { command: step.command };
  const at = /(^|\/)bash$/.test(step.command[0] ?? '') ? scriptIndex(step.command) : -1;
  const script = step.command[at] ?? '';
  if (!isLine && !script.includes('>(')) return { command: step.command };
  const { pipelines, readers, hasJobs, finalJob } = outlineOf(script);
  const insertions = announcingReaders(readers);
  if (isLine) {
    const options = `builtin set ${stopsAtFailure(script) ? '-eo' : '-o'} pipefail; `;
    insertions.push(
      { at: 0, text: watched ? `${trapsFor(watched.stopOn)}; ${options}` : options },
      ...forgivingSigpipe(script, pipelines, (name) => runsShellCode(name, env)),
    );
    if (finalJob) insertions.push({ at: script.length, text: waitingForAll(finalJob.command.type) });
  }
  return {
    command: step.command.with(at, edited(script, insertions)),
    hasReaders: readers.length > 0,
    hasJobs: isLine && hasJobs,
  };
}

/** Whether the rank's first process is a shell of costep's making, so that a signal is for the programs under it. */
export function isUnderShell(spec: Spec): boolean {
  return hasTraps(spec) || Boolean(editedCommandOf(spec).hasReaders);
}

/** A line for a container that has no bash. Where its sh has pipefail, `yes | head` fails there. */
export function posixLineOf(line: string): string {
  return `(set -o pipefail) 2>/dev/null && set -o pipefail; ${stopsAtFailure(line) ? 'set -e; ' : ''}${line}`;
}

function stopsAtFailure(line: string): boolean {
  return line.trim().includes('\n');
}

function runsShellCode(name: string, env: Environment): boolean {
  return /^(\.|source|eval)$/.test(name) || `BASH_FUNC_${name}%%` in env || `BASH_FUNC_${name}()` in env;
}

/** The line's code is that of its last job. Every name here could be one of the user's functions. */
function waitingForAll(lastJob: string): string {
  const code = lastJob === 'Pipeline' ? `$(($1 == ${signalCode('SIGPIPE')} ? 0 : $1))` : '$1';
  return `\nbuiltin set -- 0; builtin wait $! || builtin set -- $?; builtin wait; builtin exit ${code}`;
}

/** The signal that cut a line short, with the code that plain bash gives for it, if `code` says so. */
export function cutShortBy(code: number, spec: Spec): { signal: NodeJS.Signals; code: number } | undefined {
  if (code < 128 + CUT_SHORT || !hasTraps(spec)) return undefined;
  const signal = stopping(spec.watched?.stopOn).find((name) => signalCode(name) + CUT_SHORT === code);
  return signal && { signal, code: code - CUT_SHORT };
}

export function cutShortCodes(spec: Spec): number[] {
  return hasTraps(spec) ? stopping(spec.watched?.stopOn).map((name) => signalCode(name) + CUT_SHORT) : [];
}

function stopping(stopOn: NodeJS.Signals = 'SIGTERM'): NodeJS.Signals[] {
  return [...new Set<NodeJS.Signals>(['SIGTERM', 'SIGHUP', stopOn])];
}

/** bash runs a trap once the command in the foreground has ended, with that command's code in $?. */
function trapsFor(stopOn?: NodeJS.Signals): string {
  const stops = stopping(stopOn).map((signal) => {
    const code = `$(($1 ? $1 : ${signalCode(signal) + CUT_SHORT}))`;
    return `builtin trap 'builtin set -- $?; builtin wait; builtin exit ${code}' ${signal.slice(3)}`;
  });
  const others = PASSED_ON.filter((signal) => signal !== stopOn).map((signal) => {
    const code = signalCode(signal);
    return `builtin trap '(($? != ${code})) || { builtin wait; builtin exit ${code}; }' ${signal.slice(3)}`;
  });
  return [...stops, ...others].join('; ');
}

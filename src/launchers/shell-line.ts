import { BASH } from '../base/shell.ts';
import { signalCode } from '../base/signals.ts';
import { openFrames } from '../request/filling/shell-context.ts';
import type { LaunchSpec } from './launcher.ts';

type Spec = Pick<LaunchSpec, 'step' | 'watched'>;

/** bash runs such a script in its own place, so there is no shell left to die. */
const ONE_PROGRAM = /^[\w .,:+@%/=-]*$/;
const PASSED_ON = ['SIGUSR1', 'SIGUSR2'] as const;
/** Added to 128+n, for a line that signal n cut short after its program had exited 0. No signal has such a code. */
const CUT_SHORT = 64;
/** The line's code is that of its last program. Every name here could be one of the user's functions. */
const WAIT_FOR_ALL = 'builtin set -- 0; builtin wait $! || builtin set -- $?; builtin wait; builtin exit $1';

/** The text of a step whose command is a string, such as a line of `--commands`. */
export function lineOf({ command }: LaunchSpec['step']): string | undefined {
  const [program, norc, flag, script] = command;
  return program === BASH && norc === '--norc' && flag === '-c' && command.length === 4 ? script : undefined;
}

/** Whether a shell with costep's traps stays around the step's programs. */
export function hasTraps({ step, watched }: Spec): boolean {
  return watched !== undefined && !ONE_PROGRAM.test(lineOf(step) ?? '');
}

/**
 * The script that bash runs for a line. Left to itself, the shell would die of a signal at once, or end after a final
 * `&`, and the step would end with its programs still at work.
 */
export function shellLineOf(spec: Spec): string | undefined {
  const line = lineOf(spec.step);
  if (line === undefined || !hasTraps(spec)) return line;
  return `${trapsFor(spec.watched?.stopOn)}; ${line}${endsInBackground(line) ? `\n${WAIT_FOR_ALL}` : ''}`;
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

const traps = new Map<NodeJS.Signals | undefined, string>();

/** bash runs a trap once the command in the foreground has ended, with that command's code in $?. */
function trapsFor(stopOn?: NodeJS.Signals): string {
  const trap = (signal: NodeJS.Signals, action: string) => `builtin trap '${action}' ${signal.slice(3)}`;
  const leave = (code: string | number) => `builtin set -- $?; builtin wait; builtin exit ${code}`;
  const text =
    traps.get(stopOn) ??
    [
      ...stopping(stopOn).map((signal) =>
        trap(signal, leave(`$(($1 ? $1 : ${signalCode(signal) + CUT_SHORT}))`)),
      ),
      ...PASSED_ON.filter((signal) => signal !== stopOn).map((signal) =>
        trap(
          signal,
          `(($? != ${signalCode(signal)})) || { builtin wait; builtin exit ${signalCode(signal)}; }`,
        ),
      ),
    ].join('; ');
  traps.set(stopOn, text);
  return text;
}

/** Its last word, comments aside, is a bare `&`. */
function endsInBackground(line: string): boolean {
  const candidates = line.matchAll(/(?<![&;|<>])(?<!(?<!\\)(?:\\\\)*\\)&(?=\s*(?:#[^\n]*(?:\n\s*|$))*$)/g);
  // A quote that is put in the place of the & opens only where the & is neither quoted nor in a comment.
  return [...candidates].some(({ index }) => {
    const before = line.slice(0, index);
    return openFrames(before).length === 0 && openFrames(`${before}"`).length === 1;
  });
}

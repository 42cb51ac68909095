import { BASH } from '../base/shell.ts';
import { signalCode } from '../base/signals.ts';
import type { StepRequest } from '../request/template.ts';

/** bash runs such a script in its own place, so there is no shell left to die. */
const ONE_PROGRAM = /^[\w .,:+@%/=-]*$/;
const PASSED_ON = ['SIGUSR1', 'SIGUSR2'] as const;

/**
 * Returns the function that makes the shell around a command string wait for its programs when a signal comes.
 * Left to itself it would die at once, and the step would end while they are still saving their work.
 */
export function shellTrapper(stopOn?: NodeJS.Signals): <T extends StepRequest>(step: T) => T {
  const stopping = [...new Set(['SIGTERM', 'SIGHUP', stopOn ?? 'SIGTERM'])];
  // bash runs a trap once the command in the foreground has ended, with that command's code in $?.
  const traps = [
    `trap 'set -- $?; wait; exit $1' ${stopping.join(' ')}`,
    ...PASSED_ON.filter((signal) => signal !== stopOn).map(
      (signal) => `trap '(($? != ${signalCode(signal)})) || { wait; exit ${signalCode(signal)}; }' ${signal}`,
    ),
  ].join('; ');
  return (step) => {
    const [program, norc, flag, script = ''] = step.command;
    const isString = program === BASH && norc === '--norc' && flag === '-c' && step.command.length === 4;
    if (!isString || ONE_PROGRAM.test(script)) return step;
    return { ...step, command: [BASH, norc, flag, `${traps}; ${script}`] };
  };
}

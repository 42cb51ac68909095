import { EXIT, isSystemError, Refusal } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import { hideShim } from '../shim/path.ts';

/** Runs one command line, and returns its exit code. Each command loads only what it needs. */
export async function main(words: string[]): Promise<number> {
  try {
    return await dispatch(words);
  } catch (error) {
    if (!(error instanceof Refusal) && !isSystemError(error)) return reportBug(error);
    say(error.message);
    return error instanceof Refusal ? error.exitCode : EXIT.refused;
  }
}

/** Returns the exit code. The reaper ends any running steps once costep has gone. */
export function reportBug(error: unknown): number {
  say(
    `internal error; any running steps are being ended. Please report it.\n${(error as Error | undefined)?.stack ?? error}`,
  );
  return EXIT.bug;
}

async function dispatch(words: string[]): Promise<number> {
  const [first, ...rest] = words;
  // Their words are srun's and mpirun's, so costep's own parser never sees them.
  if (first === 'srun') return (await import('../standin/srun/step.ts')).runSrunLine(rest);
  if (first === 'mpirun' || first === 'mpiexec')
    return (await import('../standin/mpirun/step.ts')).runMpirunLine(first, rest);
  if (first !== 'shim') hideShim(process.env);
  if (first === 'run' || first === 'plan') {
    const act =
      first === 'run'
        ? (await import('../run/run.ts')).runRequest
        : (await import('../run/plan.ts')).printPlan;
    const request = await (await import('./arguments.ts')).readArguments(first, rest);
    return request ? act(request) : 0;
  }
  if (first === 'submit') return (await import('./submit.ts')).submitCommand(rest);
  const invocation = await (await import('./invocation.ts')).readInvocation(words);
  switch (invocation?.command) {
    case 'report':
      return (await import('./report.ts')).reportCommand(invocation);
    case 'verify':
      return (await import('./verify.ts')).verifyCommand(invocation);
    case 'status':
      return (await import('./status.ts')).statusCommand(invocation);
    case 'show':
      return (await import('./show.ts')).showCommand(invocation);
    case 'cancel':
      return (await import('./cancel.ts')).cancelCommand(invocation);
    case 'logs':
      return (await import('./logs.ts')).logsCommand(invocation);
    case 'doctor':
      return (await import('./doctor.ts')).doctorCommand(invocation);
    case 'hosts':
      return (await import('./hosts.ts')).hostsCommand(invocation);
    case 'shim':
      return (await import('./shim.ts')).shimCommand(invocation);
    default:
      return 0;
  }
}

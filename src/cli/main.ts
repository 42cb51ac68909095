import { EXIT, errorCode, Refusal } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import { parseInvocation, printCompletion } from './parser.ts';

/** Runs one command line, and returns its exit code. Each command loads only what it needs. */
export async function main(words: string[]): Promise<number> {
  try {
    return await dispatch(words);
  } catch (error) {
    if (error instanceof Refusal) say(error.message);
    else if (errorCode(error)) say(String((error as Error).message));
    else say(`internal error; please report it.\n${(error as Error).stack}`);
    return error instanceof Refusal ? error.exitCode : EXIT.refused;
  }
}

async function dispatch(words: string[]): Promise<number> {
  const [first, ...rest] = words;
  if (first === 'run' || first === 'plan') {
    const parsed = await (await import('./arguments.ts')).readArguments(first, rest);
    if (!parsed) return 0;
    return first === 'run'
      ? (await import('./run.ts')).runCommand(parsed, rest)
      : (await import('./plan.ts')).planCommand(parsed);
  }
  const invocation = await parseInvocation(words);
  switch (invocation?.command) {
    case 'verify':
      return (await import('./verify.ts')).verifyCommand(invocation);
    case 'status':
      return (await import('./status.ts')).statusCommand(invocation);
    case 'doctor':
      return (await import('./doctor.ts')).doctorCommand(invocation);
    case 'hosts':
      return (await import('./hosts.ts')).hostsCommand(invocation);
    case 'completion':
      printCompletion(invocation.argument);
      return 0;
    default:
      return 0;
  }
}

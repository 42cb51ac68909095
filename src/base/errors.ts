/** The exit codes that are costep's own. All others belong to a step. */
export const EXIT = {
  notHeld: 1,
  cannotTell: 2,
  bug: 70,
  cannotWrite: 74,
  /** Nothing failed, and steps are left for another job. */
  leftToOthers: 75,
  unconfirmed: 123,
  timedOut: 124,
  refused: 125,
  notExecutable: 126,
  notFound: 127,
} as const;

/** Bad input. The message names the place, the value and the repair, and nothing has been started. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly exitCode: number = EXIT.refused,
  ) {
    super(message);
  }
}

/** Keeps every srun or mpirun line of a job from being placed, and not only the one at hand. */
export class JobRefusal extends Refusal {}

/** What `read` returns, or nothing if it refuses. */
export function unlessRefused<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return undefined;
  }
}

/** Runs `read`, and puts `place` in front of any refusal that it raises. */
export function at<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof Refusal ? new Refusal(`${place}: ${error.message}`, error.exitCode) : error;
  }
}

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** What `call` returns, or nothing if it throws an error that has a code. */
export function orUndefined<T>(call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    if (!errorCode(error)) throw error;
    return undefined;
  }
}

/** A failed system call, as against a mistake in costep, to which Node.js also gives a `code`. */
export function isSystemError(error: unknown): error is NodeJS.ErrnoException {
  return error instanceof Error && 'syscall' in error;
}

/** A system error without Node's code and call: "no such file or directory". */
export function reasonOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return /^E[A-Z0-9]+: ([^,]+)/.exec(message)?.[1] ?? message;
}

/** Linux's signals, from number 1 on, which are the same on x86, Arm and POWER. */
const NAMES =
  'HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS'
    .split(' ')
    .map((name) => `SIG${name}`);

/** The exit code that a shell gives for a death by this signal. */
export function signalCode(signal: NodeJS.Signals): number {
  return 129 + NAMES.indexOf(signal);
}

export function signalOfCode(code: number): string | undefined {
  return NAMES[code - 129];
}

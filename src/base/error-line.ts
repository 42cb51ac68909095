const ERROR_WORDS = new RegExp(
  [
    // Also as the end of a class's name: ValueError, NullPointerException.
    '(error|exception)\\b',
    '\\b(fatal|severe|panic(ked)?|abort(ed|ing)?|failed|failure|killed|segfault|sig(segv|bus|fpe|ill|abrt))\\b',
    "\\b(segmentation fault|out of memory|no such file|no space left|not found|denied|cannot|can't|could not|unable to)\\b",
    '\\bwhat\\(\\):',
  ].join('|'),
  'i',
);

/** Lines that have such a word, and report no error. */
const HARMLESS = [
  // A solver's progress: "error = 1.2e-5", "relative error 0.003".
  /\berror\s*[=:]?\s*[-+]?\d*(\.\d|\de[-+]?\d)|\berror\s*=/i,
  // A count of none: "0 failed", "without error", "failed: 0".
  /(\b(no|without)|(^|[\s,(])0) (error|fail)|\b(error|failed)\s*[=:]\s*0\b/i,
  /^\W*warn(ing)?\b|Warning:/i,
  // A frame of a stack trace.
  /^\s+(File "|at |from |raise )|^\s*#\d+\s/,
];

/** What a launcher or an MPI library adds after the program's own message. */
const FROM_LAUNCHER = /^(srun|slurmstepd\S*|mpirun|mpiexec): |MPI_Abort/i;

/** Of a failed step's last lines, the last that looks like an error, or else the very last. */
export function errorLineOf(lines: readonly string[]): string | undefined {
  const errors = lines.filter((line) => ERROR_WORDS.test(line) && !HARMLESS.some((form) => form.test(line)));
  return errors.findLast((line) => !FROM_LAUNCHER.test(line)) ?? errors.at(-1) ?? lines.at(-1);
}

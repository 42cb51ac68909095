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
  // A frame of a stack trace, and what is said about the trace.
  /^\s+(File "|at |from |raise )|^\s*(#\d+\s|@\s+0x)|stack trace|JAX has removed its internal frames/i,
];

/** What a launcher or an MPI library adds after the program's own message. */
const FROM_LAUNCHER = /^(srun|slurmstepd\S*|mpirun|mpiexec): |MPI_Abort/i;

/** The failures that follow such a line are its effects, up to an exception that is not XLA's. */
const OUT_OF_MEMORY = /out[ _]of[ _]memory|RESOURCE_EXHAUSTED/i;
const EXCEPTION = /^(?!jax)[\w.]+(Error|Exception): /;

/** A line that only announces an error, as GROMACS's "Fatal error:" does. The lines below explain it. */
const HEADING = /^\W*(\w+ ){0,2}error( in \w+( \w+)?)?:\s*$/i;
const AFTER_EXPLANATION = /^\s*(For more information|[-=*]{5,})/;
const MOST_EXPLAINING = 5;

/** Of a failed step's last lines, the last that looks like an error, or else the very last. */
export function errorLineOf(lines: readonly string[]): string | undefined {
  const errors = lines.filter((line) => ERROR_WORDS.test(line) && !HARMLESS.some((form) => form.test(line)));
  const decisive = errors.findLast((line) => OUT_OF_MEMORY.test(line) || EXCEPTION.test(line));
  if (decisive && OUT_OF_MEMORY.test(decisive)) return decisive;
  const error = errors.findLast((line) => !FROM_LAUNCHER.test(line)) ?? errors.at(-1);
  return error === undefined ? lines.at(-1) : withExplanation(lines, lines.lastIndexOf(error));
}

/** The line at `at`, or the heading and explanation that it is a part of. */
function withExplanation(lines: readonly string[], at: number): string | undefined {
  const from = lines.findLastIndex((line, index) => index <= at && HEADING.test(line));
  const below = lines.slice(from + 1, from + 1 + MOST_EXPLAINING);
  const end = below.findIndex((line) => AFTER_EXPLANATION.test(line) || FROM_LAUNCHER.test(line));
  const explanation = end < 0 ? below : below.slice(0, end);
  if (from < 0 || at > from + explanation.length) return lines[at];
  return [lines[from] ?? '', ...explanation].map((line) => line.trim()).join(' ');
}

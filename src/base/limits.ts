/** Input past these is refused before it is expanded. docs/reference.md states them. */
export const LIMITS = {
  hosts: 1_000_000,
  hostNameLength: 255,
  ranks: 10_000_000,
  /** Each rank's cores and GPUs are a word of the command line, whose length the kernel limits. */
  boundRanks: 100_000,
  perNode: 65_536,
  steps: 100_000,
  stepFileBytes: 32 * 2 ** 20,
  stepFileValues: 5_000_000,
  /** Steps that wait for the same steps count once. */
  links: 5_000_000,
  /** Linux takes 128 KiB in one argument or variable, and a launcher needs some of it. */
  wordBytes: 124 * 1024,
  templateFiles: 100_000,
  /** A larger file of a template is copied as it is. */
  templateTextBytes: 32 * 2 ** 20,
  sacctBytes: 500 * 2 ** 20,
  lineBytes: 2 ** 20,
} as const;

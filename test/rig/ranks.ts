import { expect } from 'vitest';

/** What the ranks of `meet` logged. */
export function ranksOf({ folder }, log = 'ranks.log') {
  return folder.has(log) ? folder.lines(log).map((line) => JSON.parse(line)) : [];
}

export function expectNoGpuHeldTwice(ranks) {
  const clashes = ranks.flatMap((a, index) =>
    ranks
      .slice(index + 1)
      .filter(
        (b) =>
          a.host === b.host &&
          a.gpus.some((gpu) => b.gpus.includes(gpu)) &&
          a.start < b.end &&
          b.start < a.end,
      )
      .map((b) => [a, b]),
  );
  expect(clashes).toEqual([]);
}

/** The most ranks that ran at once. */
export function peakOf(ranks) {
  return Math.max(...ranks.map((a) => ranks.filter((b) => b.start <= a.start && a.start < b.end).length));
}

/** Shows all that a script printed when its exit code is not the expected one. */
export function expectCode(ran, code = 0) {
  expect(ran.code, `${ran.out}\n${ran.err}`).toBe(code);
}

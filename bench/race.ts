import { sum } from '../src/base/lists.ts';
import type { Shell } from './shell.ts';

export interface Race<Name extends string> {
  /** Lines of bash. One that fails spoils the benchmark. */
  entrants: Record<Name, string>;
  rounds: number;
  files?: Record<string, string>;
}

export interface Result {
  /** The median of the rounds. */
  seconds: number;
  /** The seconds of each round. */
  laps: number[];
  /** The highest peak of any `weighed` costep. */
  peakBytes: number;
}

/** Stands for `costep` where its memory is to be measured. */
export const WEIGHED = 'node -r $PROJECT/bench/peak.cjs $PROJECT/bin/costep.cjs';

/** Times the entrants in turn, round after round, so that a slow spell of the machine falls on all alike. */
export async function race<Name extends string>(
  shell: Shell,
  { entrants, rounds, files }: Race<Name>,
): Promise<Record<Name, Result>> {
  const names = Object.keys(entrants) as Name[];
  const taken = names.map((name) => ({ name, laps: [] as number[], peakBytes: 0 }));
  for (let round = 0; round < rounds; round++) {
    for (const entrant of taken) {
      const script = `set -o pipefail; export BENCH_PEAKS=$PWD/peaks; echo 0 >peaks
        from=$EPOCHREALTIME
        { ${entrants[entrant.name]}
        } >/dev/null 2>said || { tail said >&2; exit 1; }
        echo $from $EPOCHREALTIME $(sort -n peaks | tail -1)`;
      const [from = 0, to = 0, peak = 0] = (await shell(script, files)).split(' ').map(Number);
      entrant.laps.push(to - from);
      entrant.peakBytes = Math.max(entrant.peakBytes, peak * 1024);
    }
  }
  const results = taken.map(({ name, laps, peakBytes }): [Name, Result] => [
    name,
    { seconds: laps.toSorted((a, b) => a - b)[laps.length >> 1] ?? Number.NaN, laps, peakBytes },
  ]);
  return Object.fromEntries(results) as Record<Name, Result>;
}

/** How many times as fast `ours` is: the geometric mean of the rounds' ratios, and twice its standard error. */
export function lead(ours: Result, theirs: Result): { ratio: number; margin: number } {
  const logs = ours.laps.map((seconds, round) => Math.log((theirs.laps[round] ?? Number.NaN) / seconds));
  const mean = sum(logs, (log) => log) / logs.length;
  const variance = sum(logs, (log) => (log - mean) ** 2) / (logs.length - 1);
  return { ratio: Math.exp(mean), margin: 2 * Math.exp(mean) * Math.sqrt(variance / logs.length) };
}

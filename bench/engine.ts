import { number } from '../src/base/words.ts';
import { type Figure, megabytes, times } from './figure.ts';
import type { Shell } from './shell.ts';

const [FEW, MANY] = [128, 10_240];
const STREAMED = 1_000_000;
const KINDS = {
  plain: 'nothing reserved',
  reserved: 'backfilling behind a wide step',
  timed: 'the same with estimates',
};

/** The engine by itself, with the real ledger and a launcher that starts nothing. */
export async function engine(shell: Shell): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [kind, situation] of Object.entries(KINDS)) {
    const [few, many] = [await load(shell, kind, FEW), await load(shell, kind, MANY)];
    const ratio = many.seconds / few.seconds;
    figures.push({
      work: `CPU time of a scheduling pass with ${number(MANY)} steps running, ${situation}`,
      costep: milliseconds(many.seconds),
      baseline: `${FEW} running ${milliseconds(few.seconds)}`,
      result: times(ratio),
      goal: { target: 'at most 3×', isMet: ratio <= 3 },
    });
  }
  return figures;
}

export async function engineStream(shell: Shell): Promise<Figure[]> {
  const [short, long] = [await load(shell, 'stream', STREAMED / 10), await load(shell, 'stream', STREAMED)];
  const figure = {
    work: `${number(STREAMED)} steps submitted one by one, with the fake launcher`,
    costep: `${number(Math.round(STREAMED / long.seconds))} a CPU second, ${megabytes(long.peakBytes)}`,
    baseline: `${number(STREAMED / 10)} steps ${megabytes(short.peakBytes)}`,
    result: `${times(long.peakBytes / short.peakBytes)} the memory`,
    goal: { target: 'under 400 MB', isMet: long.peakBytes < 400e6 },
  };
  return [figure];
}

async function load(
  shell: Shell,
  kind: string,
  size: number,
): Promise<{ seconds: number; peakBytes: number }> {
  return JSON.parse(
    await shell(`cd $PROJECT; node scripts/tool.js bench/engine-load.ts ~/ledger ${kind} ${size}`),
  );
}

function milliseconds(seconds: number): string {
  return `${(seconds * 1000).toFixed(2)} ms`;
}

import { allAtOnce, PARALLEL, SRUN, UNSET } from './by-hand.ts';
import { type Figure, time, times } from './figure.ts';
import { race } from './race.ts';
import type { Shell } from './shell.ts';

/** Ranks and seconds. Each rank sleeps on a GPU of its own. */
const STEPS =
  '6,4 6,4 1,2 2,3 4,2 3,5 8,3 1,6 5,2 2,2 12,2 1,3 3,3 7,4 2,5 4,4 1,1 6,2 3,1 5,3 2,4 1,5 4,1 9,2'
    .split(' ')
    .map((pair) => pair.split(',').map(Number) as [ranks: number, seconds: number]);
const GPUS = 12;
const BOUND = STEPS.reduce((area, [ranks, seconds]) => area + ranks * seconds, 0) / GPUS;

export async function campaign(shell: Shell): Promise<Figure[]> {
  const stepFile = (hasEstimates: boolean) =>
    JSON.stringify({
      defaults: { 'gpus-per-task': 1 },
      steps: STEPS.map(([ntasks, seconds]) => ({
        ntasks,
        command: ['sleep', seconds],
        estimate: hasEstimates ? `${seconds}s` : undefined,
      })),
    });
  const sruns = (steps: typeof STEPS) =>
    steps.map(([ranks, seconds]) => `${SRUN} -n${ranks} sleep ${seconds}`);
  const { blind, informed, written, widest, parallel } = await race(shell, {
    entrants: {
      blind: 'costep run -f blind.json',
      informed: 'costep run -f informed.json',
      written: `${UNSET}; ${allAtOnce(sruns(STEPS))}`,
      widest: `${UNSET}; ${allAtOnce(sruns(STEPS.toSorted(([a], [b]) => b - a)))}`,
      parallel: `${UNSET}; ${PARALLEL} <sruns`,
    },
    files: { 'blind.json': stepFile(false), 'informed.json': stepFile(true), sruns: sruns(STEPS).join('\n') },
    rounds: 3,
  });
  const ofBound = ({ seconds }: { seconds: number }) => times(seconds / BOUND);
  const isAhead = [written, widest, parallel].every(({ seconds }) => informed.seconds < seconds);
  return [
    {
      work: 'The mixed campaign with no estimates',
      costep: time(blind.seconds),
      baseline: `its lower bound ${time(BOUND)}`,
      result: ofBound(blind),
      goal: { target: 'at most 1.25×', isMet: blind.seconds <= 1.25 * BOUND },
    },
    {
      work: 'The mixed campaign with estimates',
      costep: time(informed.seconds),
      baseline: `that bound; \`srun &\` ${ofBound(written)} of it, widest first ${ofBound(widest)}; GNU parallel ${ofBound(parallel)}`,
      result: ofBound(informed),
      goal: { target: 'at most 1.15×; ahead', isMet: informed.seconds <= 1.15 * BOUND && isAhead },
    },
  ];
}

import { count, number } from '../src/base/words.ts';
import { World } from '../test/campaign/fakes/world.ts';
import { type Figure, time, times } from './figure.ts';
import { race } from './race.ts';
import type { Shell } from './shell.ts';

const [ONE_JOB, THREE_JOBS] = ['-N3 --ntasks-per-node=4', '-N1 -n4 --array=0-2'];
const FILES = 'find .costep/.sharing-* -type f | wc -l';

/** From the first job's costep to the end of the last one's. The shell is on the login node. */
async function inJobs(
  shell: Shell,
  header: string,
  run: string,
): Promise<{ seconds: number; files: number }> {
  const job = `#!/bin/bash
    echo $EPOCHREALTIME >from-$SLURM_JOB_ID
    costep run --resume --resume-scope shared ${run} && echo $EPOCHREALTIME >to-$SLURM_JOB_ID`;
  const script = `sbatch --wait --quiet ${header} --mem=2G job || { tail slurm-* >&2; exit 1; }
    echo $(sort -n from-* | head -1) $(sort -n to-* | tail -1) $(${FILES})`;
  const [from = 0, to = 0, files = 0] = (await shell(script, { job })).split(' ').map(Number);
  return { seconds: to - from, files };
}

export async function sharing(shell: Shell): Promise<Figure[]> {
  const run = `--each i=1..600 sh -c 'sleep 1 # {i}'`;
  const [one, three] = [await inJobs(shell, ONE_JOB, run), await inJobs(shell, THREE_JOBS, run)];
  const ratio = three.seconds / one.seconds;
  return [
    {
      work: '600 steps of 1 s, shared by three jobs of 4 CPUs',
      costep: time(three.seconds),
      baseline: `one job of 12 CPUs ${time(one.seconds)}`,
      result: times(ratio),
      goal: { target: 'at most 1.1×', isMet: ratio <= 1.1 },
    },
  ];
}

export async function sharingPacked(shell: Shell): Promise<Figure[]> {
  const steps = 20_000;
  const run = `--pack --each i=1..${steps} sleep 0.1`;
  const [one, three] = [await inJobs(shell, ONE_JOB, run), await inJobs(shell, THREE_JOBS, run)];
  const ratio = one.seconds / three.seconds;
  return [
    {
      work: `${number(steps)} packed steps of \`sleep 0.1\`, shared by three jobs of 4 CPUs`,
      costep: `${Math.round(steps / three.seconds)}/s, ${three.files} files in the log`,
      baseline: `one job of 12 CPUs ${Math.round(steps / one.seconds)}/s`,
      result: times(ratio),
      goal: { target: 'at least 0.9×', isMet: ratio >= 0.9 },
    },
  ];
}

/** In a job. Only `--resume` differs, which makes the run take its steps through the log. */
export async function sharingAlone(shell: Shell): Promise<Figure[]> {
  const steps = 1200;
  const run = `costep run --pack --each i=1..${steps} sleep 0.1`;
  const { plain, alone } = await race(shell, {
    entrants: { plain: run, alone: run.replace('--pack', '--pack --resume') },
    rounds: 3,
  });
  const ratio = plain.seconds / alone.seconds;
  return [
    {
      work: `${number(steps)} packed steps of \`sleep 0.1\` under \`--resume\`, with no other job`,
      costep: `${(steps / alone.seconds).toFixed(1)}/s`,
      baseline: `without \`--resume\` ${(steps / plain.seconds).toFixed(1)}/s`,
      result: times(ratio),
      goal: { target: 'at least 0.97×', isMet: ratio >= 0.97 },
    },
  ];
}

/** The real protocol in simulated time, where each file operation takes 5 ms. */
export async function sharingSimulated(): Promise<Figure[]> {
  const figures = [];
  for (const [jobs, cpus, seconds, steps] of [
    [3, 4, 0.1, 100_000],
    [50, 32, 1, 40_000],
    [50, 64, 15, 16_000],
    [500, 1, 120, 2000],
    [500, 1, 5, 12_000],
  ] as const)
    figures.push(await simulated(jobs, cpus, seconds, steps));
  return figures;
}

/** The jobs start within the time of one step. The rate is that of the middle half of the steps. */
async function simulated(jobs: number, cpus: number, seconds: number, steps: number): Promise<Figure> {
  const world = new World(Array.from({ length: steps }, () => ({ seconds })));
  for (const step of world.steps) step.seconds *= 0.5 + world.random();
  for (let job = 0; job < jobs; job++) world.add({ cpus, startsAt: (job * seconds) / jobs });
  const markAt = async (part: number) => {
    await world.clock.runUntil(() => world.finishedCount >= part * steps, 10_000);
    return { at: world.clock.now(), operations: world.server.operations };
  };
  const [from, to] = [await markAt(0.25), await markAt(0.75)];
  if (jobs < 10) await world.run();
  for (const job of world.jobs) job.isDead = true;
  const [rate, limit] = [steps / 2 / (to.at - from.at), (jobs * cpus) / seconds];
  const operations = (to.operations - from.operations) / (to.at - from.at) / jobs;
  const files = world.server.fileCount;
  return {
    work: `Simulated: ${jobs} jobs of ${count(cpus, 'CPU')}, ${number(steps)} steps of about ${seconds} s`,
    costep: `${rate.toFixed(1)}/s; ${operations.toFixed(0)} file operations a second in each job${jobs < 10 ? `; ${number(files)} files` : ''}`,
    baseline: `no CPU ever idle ${limit.toFixed(1)}/s`,
    result: times(rate / limit),
    goal: jobs < 10 ? { target: 'at most 5,000 files', isMet: files <= 5000 } : undefined,
  };
}

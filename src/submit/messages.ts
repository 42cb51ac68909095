import { unique } from '../base/lists.ts';
import { count, listed, number } from '../base/words.ts';
import type { SubmittedJobs } from '../slurm/sbatch.ts';

/** A request's steps, by what the earlier runs make of them. */
export interface WorkLeft {
  left: number;
  done: number;
  /** By `--only` or `--skip`, or because they are cancelled. */
  leftOut: number;
}

export const NOT_FOUND_AFTER_TIMEOUT =
  'the jobs were not found in the queue, and have not been sent again, since Slurm may still take them. Look with costep status in a few minutes, and submit again if it shows none.';

/** By sbatch's words, which differ a little between releases. The first that matches counts. */
const REPAIRS: [said: RegExp, repair: string][] = [
  [
    /Invalid job array spec/i,
    'Lower --jobs: it must be below MaxArraySize, which scontrol show config gives. Submitting again adds more.',
  ],
  [
    /MaxSubmitJob|GrpSubmitJob/i,
    'Each job of the array counts against the limit on submitted jobs. Lower --jobs, and submit again later to add more.',
  ],
  [
    /MaxWall|time limit is invalid/i,
    'Lower -t: the jobs requeue themselves until the work is done. sinfo -s shows the limits.',
  ],
  [/Invalid --time|time limit spec/i, 'Write -t as sbatch takes it: 90 for minutes, or 1:30:00.'],
  [
    /invalid account/i,
    'Name one of your accounts with -A. They are listed by: sacctmgr show assoc user=$USER',
  ],
  [
    /invalid partition|No partition specified|use this partition|partition (configuration )?not available/i,
    'Name a partition with -p. sinfo -s lists them.',
  ],
  [/Invalid qos/i, 'Name one of your QOS with -q. They are listed by: sacctmgr show assoc user=$USER'],
  [
    /accounting\/QOS policy/i,
    'Lower --jobs, or what each job asks for. Your limits are listed by: sacctmgr show assoc user=$USER',
  ],
  [
    /node configuration|More processors|Node count|Memory spec|CPU count|generic resource|Invalid feature/i,
    "sbatch's options give the size of each job. See what the nodes have with: sinfo -o '%P %D %c %m %G %f'",
  ],
  [
    /(unrecognized|invalid) option|is ambiguous/i,
    "Before -- go --jobs, --dry-run, --runtime and sbatch's own options. Those of costep run go after it.",
  ],
  [/Unable to contact slurm controller/i, 'Try again once scontrol ping says that the controller is up.'],
];

export function workLeftLine({ left, done, leftOut }: WorkLeft): string {
  const others = [done > 0 && `${number(done)} done`, leftOut > 0 && `${number(leftOut)} left out`];
  const rest = listed(others.filter((part) => part !== false));
  if (left === 0) return `nothing is left to do (${rest}), so no job is submitted`;
  const total = left + done + leftOut;
  return rest
    ? `${number(left)} of ${count(total, 'step')} left to do (${rest})`
    : `${count(left, 'step')} to do`;
}

export function earlierJobsLine(jobs: { arrayId: string }[]): string {
  const arrays = listed(unique(jobs.map(({ arrayId }) => arrayId)));
  return `this folder already has ${count(jobs.length, 'job')} pending or running, of array ${arrays}; the new ones share with them the steps that they have in common`;
}

export function submittedLine({ id, cluster }: SubmittedJobs, isArray: boolean, jobs?: number): string {
  const what = isArray ? `array ${id}${jobs ? ` of ${count(jobs, 'job')}` : ''}` : `job ${id}`;
  const [where, flag] = cluster ? [` to ${cluster}`, `-M ${cluster} `] : ['', ''];
  return `submitted ${what}${where}. Follow it with costep status, or end it with scancel ${flag}${id}.`;
}

export function endOfWaitLine({ left, done }: WorkLeft): string {
  return left === 0
    ? `the jobs have ended, with ${count(done, 'step')} done`
    : `the jobs have ended with ${number(left)} of ${count(left + done, 'step')} left to do. Their logs and costep status say why.`;
}

/** sbatch's own lines stand above this one. */
export function refusedBySbatch(said: string): string {
  // A site's plugin may add remarks. Slurm's own are its verdict, and before that the name of a limit.
  const own = said.match(/(submission failed|allocation failure): .*|error: [A-Z]\w+$/gm)?.join('\n');
  const repair = REPAIRS.find(([pattern]) => pattern.test(own ?? said))?.[1];
  return `sbatch refused, so nothing was submitted. ${repair ?? 'Change its options before --, as its message says.'}`;
}

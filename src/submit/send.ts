import { resolve } from 'node:path';
import { EXIT, Refusal } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import { noteSubmission, removeScript, saveCluster, saveScript } from '../campaign/submissions.ts';
import { SAVED_CLUSTER_VARIABLE, savedText } from '../slurm/cluster.ts';
import { findSubmitted, type SubmittedJobs, sbatch } from '../slurm/sbatch.ts';
import type { WorkLeft } from './checks.ts';
import type { SubmitRequest } from './submit-request.ts';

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

/** Gives the script to sbatch, and notes the jobs in the folder. Under `--test-only` there are none. */
export async function send(
  submission: SubmitRequest,
  words: string[],
  text: string,
  work: WorkLeft,
): Promise<SubmittedJobs | undefined> {
  const { given, target, submittedFrom, request } = submission;
  const script = saveScript(text);
  const hasGres = Boolean(given('gres') ?? given('tres-per-task'));
  const saved = target.isRateLimited ? saveCluster(script, savedText(target.cluster, hasGres)) : undefined;
  const env = { SBATCH_WAIT: undefined, [SAVED_CLUSTER_VARIABLE]: saved };
  const answer = await sbatch([...words, script], submittedFrom, env);
  if (answer.kind === 'refused' || given('test-only') !== undefined) {
    removeScript(script);
    if (answer.kind === 'refused') throw new Refusal(refusedBySbatch(answer.said));
    return undefined;
  }
  const named = answer.kind === 'accepted' ? answer.jobs : undefined;
  if (!named) say('sbatch named no job, but Slurm may have taken them; looking in the queue');
  const jobs = named ?? (await findSubmitted(script, given('clusters')));
  const chosen = request.options['run-dir'];
  noteSubmission(script, {
    arrayId: jobs?.id,
    cluster: jobs?.cluster ?? given('clusters'),
    runDir: chosen && resolve(chosen),
    steps: work.left,
    done: work.done,
    leftOut: work.leftOut,
  });
  if (jobs) return jobs;
  throw new Refusal(
    'the jobs were not found in the queue, and have not been sent again, since Slurm may still take them. Look with costep status in a few minutes, and submit again if it shows none.',
    EXIT.timedOut,
  );
}

/** sbatch's own lines stand above this one. */
function refusedBySbatch(said: string): string {
  // A site's plugin may add remarks. Slurm's own are its verdict, and before that the name of a limit.
  const own = said.match(/(submission failed|allocation failure): .*|error: [A-Z]\w+$/gm)?.join('\n');
  const repair = REPAIRS.find(([pattern]) => pattern.test(own ?? said))?.[1];
  return `sbatch refused, so nothing was submitted. ${repair ?? 'Change its options before --, as its message says.'}`;
}

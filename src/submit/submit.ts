import { mkdirSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { EXIT, Refusal, reasonOf } from '../base/errors.ts';
import { findProgram } from '../base/files.ts';
import { print } from '../base/output.ts';
import { ownCommand } from '../base/own-command.ts';
import { now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import {
  noteSubmission,
  removeScript,
  saveCluster,
  saveScript,
  submissionsIn,
} from '../campaign/submissions.ts';
import { storageOf } from '../run/requeue/folder.ts';
import { SAVED_CLUSTER_VARIABLE, savedText } from '../slurm/cluster.ts';
import { jobIdIn } from '../slurm/job.ts';
import { hasEnded } from '../slurm/job-states.ts';
import { readOwnJobs } from '../slurm/queue.ts';
import { findSubmitted, type SubmittedJobs, sbatch } from '../slurm/sbatch.ts';
import { addedArray, addedRunWords, sbatchWordsOf, variablesOfJobs } from './additions.ts';
import { checkSubmission, prepareOnPaper } from './checks.ts';
import {
  earlierJobsLine,
  NOT_FOUND_AFTER_TIMEOUT,
  refusedBySbatch,
  submittedLine,
  workLeftLine,
} from './messages.ts';
import { scriptText } from './script.ts';
import type { SubmitRequest } from './submit-request.ts';
import { readTarget, type Target } from './target.ts';
import { awaitJobs } from './wait.ts';

/** Checks a request on the login node, and sends one array of jobs that share it. Returns the exit code. */
export async function submit(submission: SubmitRequest): Promise<number> {
  const { request, given, 'dry-run': isDryRun } = submission;
  if (!isDryRun) refuseWhereSbatchCannotRun();
  const target = await readTarget(given);
  checkSubmission(submission, target);
  const array = addedArray(submission.jobs, given, target);
  const { notes, ...work } = await prepareOnPaper(submission, target);
  for (const note of [...notes, workLeftLine(work)]) say(note);
  if (work.left === 0) return 0;

  const requeues = canRequeue(submission);
  const sbatchWords = [...array.map((word) => [word]), ...sbatchWordsOf(submission, requeues)];
  const text = scriptOf(submission, sbatchWords, requeues);
  if (isDryRun) {
    process.stdout.write(text);
    return 0;
  }
  makeLogFolders(submission);
  await mentionEarlierJobs(submission);
  const script = saveScript(text);
  const jobs = await send(submission, target, sbatchWords.flat(), script);
  if (given('test-only') !== undefined) return 0;
  const chosen = request.options['run-dir'];
  noteSubmission(script, {
    arrayId: jobs?.id,
    cluster: jobs?.cluster ?? given('clusters'),
    runDir: chosen && resolve(chosen),
    steps: work.left,
    done: work.done,
    leftOut: work.leftOut,
  });
  if (!jobs) throw new Refusal(NOT_FOUND_AFTER_TIMEOUT, EXIT.timedOut);
  print([jobs.id]);
  const isOwnArray = array.length > 0;
  say(
    submittedLine(
      jobs,
      isOwnArray || given('array') !== undefined,
      isOwnArray ? (submission.jobs ?? 1) : undefined,
    ),
  );
  if (given('wait') === undefined) return 0;
  return awaitJobs(jobs, target.isRateLimited, async (wasCancelled) => {
    // The jobs have read the files as they were by then, and have acted on --rerun unless they were cancelled.
    const { options, ...rest } = await submission.readAgain();
    const rerun = wasCancelled ? options.rerun : undefined;
    return prepareOnPaper({ ...submission, request: { ...rest, options: { ...options, rerun } } }, target);
  });
}

function scriptOf(submission: SubmitRequest, sbatchWords: string[][], requeues: boolean): string {
  const { runWords, runtime } = submission;
  const { env, path } = variablesOfJobs(submission);
  const costep = runtime ? ownCommand().with(0, runtime) : ownCommand();
  return scriptText({
    sbatchWords,
    folder: process.cwd(),
    at: now(),
    variables: Object.keys(env).filter((name) => /^\w+$/.test(name)),
    path,
    command: [...costep, 'run', ...addedRunWords(submission, requeues), ...runWords],
  });
}

/** Nothing where sbatch named no job, and none was found in the queue. */
async function send(
  { given, submittedFrom }: SubmitRequest,
  { cluster, isRateLimited }: Target,
  words: string[],
  script: string,
): Promise<SubmittedJobs | undefined> {
  const saved = isRateLimited
    ? saveCluster(script, savedText(cluster, Boolean(given('gres') ?? given('tres-per-task'))))
    : undefined;
  const env = { SBATCH_WAIT: undefined, [SAVED_CLUSTER_VARIABLE]: saved };
  const answer = await sbatch([...words, script], submittedFrom, env);
  const isTest = given('test-only') !== undefined;
  if (answer.kind === 'refused' || isTest) removeScript(script);
  if (answer.kind === 'refused') throw new Refusal(refusedBySbatch(answer.said));
  if (answer.kind === 'accepted' && (answer.jobs || isTest)) return answer.jobs;
  say('sbatch named no job, but Slurm may have taken them; looking in the queue');
  return findSubmitted(script, given('clusters'));
}

/** After a time-out, or a day later, the user may not know that they are there. */
async function mentionEarlierJobs({ given }: SubmitRequest): Promise<void> {
  const scripts = new Set(submissionsIn('.').map(({ script }) => script));
  const queue = scripts.size > 0 ? await readOwnJobs(given('clusters')) : [];
  if ('fault' in queue) return;
  const isAtWork = (state: string) => !hasEnded(state) && state !== 'COMPLETING';
  const earlier = queue.filter((job) => scripts.has(job.script) && !job.isSpare && isAtWork(job.state));
  if (earlier.length > 0) say(earlierJobsLine(earlier));
}

function refuseWhereSbatchCannotRun(): void {
  const job = jobIdIn(process.env);
  if (job)
    throw new Refusal(
      `this shell is in job ${job}, whose variables the new jobs would inherit, and many sites refuse sbatch there. Submit from a login node, or use costep run --resume in this job.`,
    );
  if (!findProgram('sbatch'))
    throw new Refusal(
      'sbatch is not on PATH. Load the module of Slurm, or use costep run --resume on this machine.',
      EXIT.notFound,
    );
}

/** Also warns where the jobs may not see each other's records at all. */
function canRequeue({ given, request, jobs = 1 }: SubmitRequest): boolean {
  const folder = resolve(request.options['run-dir'] ?? '.');
  const storage = storageOf(folder);
  if (storage.kind !== 'shared')
    say(
      `${folder} ${storage.kind === 'node-local' ? 'is' : 'may be'} in this node's own ${storage.root}, so ${jobs > 1 ? `each of the ${count(jobs, 'job')} may run every step` : 'the job may not find it'}. Use a folder that the compute nodes share.`,
    );
  return storage.kind !== 'node-local' && given('no-requeue') === undefined;
}

/** Before Slurm 23.02, a job whose log has no folder fails with no message. */
function makeLogFolders({ given }: SubmitRequest): void {
  for (const name of ['output', 'error']) {
    const folder = dirname(given(name) ?? '');
    try {
      if (!/[%\\]/.test(folder)) mkdirSync(folder, { recursive: true });
    } catch (error) {
      throw new Refusal(
        `sbatch's --${name}: cannot make ${folder}: ${reasonOf(error)}. Choose another place.`,
      );
    }
  }
}

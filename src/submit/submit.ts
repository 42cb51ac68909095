import { mkdirSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { EXIT, Refusal, reasonOf } from '../base/errors.ts';
import { findProgram } from '../base/files.ts';
import { present, unique } from '../base/lists.ts';
import { print } from '../base/output.ts';
import { say } from '../base/voice.ts';
import { count, listed, number } from '../base/words.ts';
import { submissionsIn } from '../campaign/submissions.ts';
import { storageOf } from '../run/requeue/folder.ts';
import { jobIdIn } from '../slurm/job.ts';
import { hasEnded } from '../slurm/job-states.ts';
import { readOwnJobs } from '../slurm/queue.ts';
import { addedArray, sbatchWordsOf } from './additions.ts';
import { checkSubmission, prepareOnPaper, type WorkLeft } from './checks.ts';
import { scriptText } from './script.ts';
import { send } from './send.ts';
import type { SubmitRequest } from './submit-request.ts';
import { readTarget } from './target.ts';
import { awaitJobs } from './wait.ts';

/** Checks a request on the login node, and sends one array of jobs that share it. Returns the exit code. */
export async function submit(typed: Omit<SubmitRequest, 'target'>): Promise<number> {
  const { given, jobs = 1, 'dry-run': isDryRun } = typed;
  if (!isDryRun) refuseWhereSbatchCannotRun();
  const submission = { ...typed, target: await readTarget(given) };
  checkSubmission(submission);
  const isOwnArray = addedArray(submission) !== undefined;
  const { notes, ...work } = await prepareOnPaper(submission);
  for (const note of [...notes, describeWork(work)]) say(note);
  if (work.left === 0) return 0;

  const requeues = canRequeue(submission);
  const script = scriptText(submission, requeues);
  if (isDryRun) {
    process.stdout.write(script);
    return 0;
  }
  makeLogFolders(submission);
  await mentionEarlierJobs(submission);
  const sent = await send(submission, sbatchWordsOf(submission, requeues).flat(), script, work);
  if (!sent) return 0;
  const { id, cluster } = sent;
  print([id]);
  const kind = isOwnArray || given('array') !== undefined ? 'array' : 'job';
  const what = present([
    `${kind} ${id}`,
    isOwnArray && `of ${count(jobs, 'job')}`,
    cluster && `to ${cluster}`,
  ]);
  const scancel = cluster ? `scancel -M ${cluster} ${id}` : `scancel ${id}`;
  say(`submitted ${what.join(' ')}. Follow it with costep status, or end it with ${scancel}.`);
  return given('wait') === undefined ? 0 : awaitJobs(submission, sent);
}

function describeWork({ left, done, leftOut }: WorkLeft): string {
  const rest = listed(present([done && `${number(done)} done`, leftOut && `${number(leftOut)} left out`]));
  if (left === 0) return `nothing is left to do (${rest}), so no job is submitted`;
  if (!rest) return `${count(left, 'step')} to do`;
  return `${number(left)} of ${count(left + done + leftOut, 'step')} left to do (${rest})`;
}

/** After a time-out, or a day later, the user may not know that they are there. */
async function mentionEarlierJobs({ given }: SubmitRequest): Promise<void> {
  const scripts = new Set(submissionsIn('.').map(({ script }) => script));
  const queue = scripts.size > 0 ? await readOwnJobs(given('clusters')) : [];
  if ('fault' in queue) return;
  const isAtWork = (state: string) => !hasEnded(state) && state !== 'COMPLETING';
  const earlier = queue.filter((job) => scripts.has(job.script) && !job.isSpare && isAtWork(job.state));
  const arrays = listed(unique(earlier.map(({ arrayId }) => arrayId)));
  if (earlier.length > 0)
    say(
      `this folder already has ${count(earlier.length, 'job')} pending or running, of array ${arrays}; the new ones share with them the steps that they have in common`,
    );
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

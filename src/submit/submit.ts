import { mkdirSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { EXIT, Refusal, reasonOf } from '../base/errors.ts';
import { findProgram } from '../base/files.ts';
import { print } from '../base/output.ts';
import { ownCommand } from '../base/own-command.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import { noteSubmission, removeScript, saveScript, submissionsIn } from '../campaign/submissions.ts';
import type { Request } from '../request/request.ts';
import { storageOf } from '../run/requeue/folder.ts';
import { jobIdIn } from '../slurm/job.ts';
import { readOwnJobs } from '../slurm/queue.ts';
import { findSubmitted, sbatch } from '../slurm/sbatch.ts';
import { type SbatchOption, sbatchValue } from '../slurm/sbatch-options.ts';
import { checkSubmission } from './checks.ts';
import {
  earlierJobsLine,
  NOT_FOUND_AFTER_TIMEOUT,
  refusedBySbatch,
  submittedLine,
  workLeftLine,
} from './messages.ts';
import { SHARING_WORDS, scriptText } from './script.ts';

export interface SubmitRequest {
  jobs?: number;
  'dry-run'?: boolean;
  sbatchOptions: SbatchOption[];
  /** Where sbatch is called. The current folder is the jobs' own. */
  submittedFrom: string;
  /** The arguments of `costep run`, as typed, and what they mean. */
  runWords: string[];
  request: Request;
}

/** Long enough for the steps after a short one to come free, and short enough to cost little. */
const MAX_IDLE = '30s';

/** Checks a request on the login node, and sends one array of jobs that share it. Returns the exit code. */
export async function submit(submission: SubmitRequest): Promise<number> {
  const { request, 'dry-run': isDryRun } = submission;
  if (!isDryRun) refuseWhereSbatchCannotRun();
  const work = await checkSubmission(submission);
  say(workLeftLine(work));
  if (work.left === 0) return 0;

  const requeues = canRequeue(submission);
  const sbatchOptions = [...addedOptions(submission, requeues), ...submission.sbatchOptions];
  const command = [...ownCommand(), 'run', ...addedRunWords(request, requeues), ...submission.runWords];
  const text = scriptText({ sbatchOptions, folder: process.cwd(), command });
  if (isDryRun) {
    process.stdout.write(text);
    return 0;
  }
  makeLogFolders(submission);
  await mentionEarlierJobs();
  const words = sbatchOptions.flatMap((option) => option.words);
  return send(submission, words, saveScript(text), work.left);
}

async function send(
  submission: SubmitRequest,
  words: string[],
  script: string,
  steps: number,
): Promise<number> {
  const { request, sbatchOptions, submittedFrom, jobs = 1 } = submission;
  const chosen = request.options['run-dir'];
  const note = { steps, runDir: chosen && resolve(chosen) };
  const announce = (arrayId: string) => {
    print([arrayId]);
    say(submittedLine(arrayId, sbatchValue(sbatchOptions, 'array') === undefined ? jobs : undefined));
    noteSubmission(script, { ...note, arrayId });
  };
  const answer = await sbatch([...words, script], submittedFrom, announce);
  const isTest = sbatchValue(sbatchOptions, 'test-only') !== undefined;
  if (answer.kind === 'refused' || isTest) removeScript(script);
  if (answer.kind === 'refused') throw new Refusal(refusedBySbatch(answer.said));
  if (answer.kind === 'accepted' && (answer.id || isTest)) return answer.code;

  if (answer.kind === 'no-answer')
    say('sbatch got no answer, but Slurm may have taken the jobs; looking for them in the queue');
  const found = await findSubmitted(script);
  if (found) announce(found);
  else noteSubmission(script, note);
  if (!found && answer.kind === 'no-answer') throw new Refusal(NOT_FOUND_AFTER_TIMEOUT, EXIT.timedOut);
  return 0;
}

/** After a time-out, or a day later, the user may not know that they are there. */
async function mentionEarlierJobs(): Promise<void> {
  const scripts = new Set(submissionsIn('.').map(({ script }) => script));
  const queue = scripts.size > 0 ? await readOwnJobs() : [];
  const earlier =
    'fault' in queue
      ? []
      : queue.filter((job) => scripts.has(job.script) && /^(PENDING|RUNNING|SUSPENDED)$/.test(job.state));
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
function canRequeue({ sbatchOptions, request, jobs = 1 }: SubmitRequest): boolean {
  const folder = resolve(request.options['run-dir'] ?? '.');
  const storage = storageOf(folder);
  if (storage.kind !== 'shared')
    say(
      `${folder} ${storage.kind === 'node-local' ? 'is' : 'may be'} in this node's own ${storage.root}, so ${jobs > 1 ? `each of the ${count(jobs, 'job')} may run every step` : 'the job may not find it'}. Use a folder that the compute nodes share.`,
    );
  return storage.kind !== 'node-local' && sbatchValue(sbatchOptions, 'no-requeue', process.env) === undefined;
}

/** The user's own options follow these, and so override them. */
function addedOptions({ sbatchOptions, jobs = 1 }: SubmitRequest, requeues: boolean): { words: string[] }[] {
  const words = [
    ...(sbatchValue(sbatchOptions, 'array') === undefined ? [`--array=1-${jobs}`] : []),
    // Slurm would empty a requeued job's log at each start.
    ...(requeues ? ['--requeue', '--open-mode=append'] : []),
  ];
  return words.map((word) => ({ words: [word] }));
}

function addedRunWords({ options }: Request, requeues: boolean): string[] {
  return [
    ...SHARING_WORDS,
    ...(options['max-idle'] === undefined ? ['--max-idle', MAX_IDLE] : []),
    ...(requeues ? ['--requeue'] : []),
    // A setting that is meant for the login node would hide the allocation.
    ...(options.local ? ['--no-local'] : []),
  ];
}

/** Before Slurm 23.02, a job whose log has no folder fails with no message. */
function makeLogFolders({ sbatchOptions }: SubmitRequest): void {
  for (const name of ['output', 'error']) {
    const folder = dirname(sbatchValue(sbatchOptions, name, process.env) ?? '');
    try {
      if (!/[%\\]/.test(folder)) mkdirSync(folder, { recursive: true });
    } catch (error) {
      throw new Refusal(
        `sbatch's --${name}: cannot make ${folder}: ${reasonOf(error)}. Choose another place.`,
      );
    }
  }
}

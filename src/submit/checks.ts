import { statSync } from 'node:fs';
import { machine } from 'node:os';
import { EXIT, Refusal } from '../base/errors.ts';
import { isProgram } from '../base/files.ts';
import { present } from '../base/lists.ts';
import { parseClock } from '../base/units.ts';
import { duration, shown } from '../base/words.ts';
import { withPrograms } from '../launchers/preflight.ts';
import { checkWritable } from '../launchers/writable.ts';
import { resumeNotes } from '../report/resuming.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { discoverJob } from '../run/prepare.ts';
import { prepareRun } from '../run/prepare-run.ts';
import { variablesOfJobs } from './additions.ts';
import { jobOnPaper } from './job-size.ts';
import type { SubmitRequest } from './submit-request.ts';

/** A request's steps, by what the earlier runs make of them. */
export interface WorkLeft {
  left: number;
  done: number;
  /** By `--only` or `--skip`, or because they are cancelled. */
  leftOut: number;
}

/** It follows the refusal of a step that is too large. */
const JOB_AS_ASKED =
  "That is each job, by sbatch's options before --. Ask for more there, or for --exclusive if this site gives whole nodes anyway. To leave such steps to larger jobs, put --max-idle 30s after --.";

/** What bash and zsh put in for `<(...)`. */
const PIPE = /^(--[\w-]+=)?\/(dev|proc\/self)\/fd\/[1-9]\d$/;

/** Refuses what only a submitted job could not do. */
export function checkSubmission(submission: SubmitRequest): void {
  refuseForBatch(submission);
  if (hasSeveralJobs(submission)) refuseUnshared(submission.request);
  checkRuntime(submission);
}

/** Prepares the run as a job would, and so refuses all that it would. Nothing is written. */
export async function prepareOnPaper(submission: SubmitRequest): Promise<WorkLeft & { notes: string[] }> {
  const { request, given, target } = submission;
  const { env } = variablesOfJobs(submission);
  for (const path of [request.options.report, request.options.html]) if (path) checkWritable(path);
  const steps = request.steps.map(onAnyNodes);
  const allocation = { ...jobOnPaper(given, target), assumptions: [JOB_AS_ASKED] };
  const anywhere = { ...request, steps };
  const job = await discoverJob(anywhere, env, allocation);
  const { prepared, decisions } = await prepareRun(anywhere, job, hasSeveralJobs(submission));
  withPrograms(prepared.steps, env, decisions.done);
  const toRun = steps.filter(({ index }) => !decisions.done.has(index));
  refuseBeyondTimeLimit(toRun, given('time') ?? '');
  const { kept: done, leftOut } = decisions.passedOver;
  const notes = [...prepared.notes.filter((note) => note !== JOB_AS_ASKED), ...resumeNotes(decisions, false)];
  return { left: decisions.left, done, leftOut, notes };
}

function hasSeveralJobs({ jobs = 1, given }: SubmitRequest): boolean {
  return jobs > 1 || given('array') !== undefined;
}

function refuseForBatch({ request: { options }, sbatchOptions, given, jobs, runWords }: SubmitRequest): void {
  if (given('wrap') !== undefined)
    throw new Refusal(
      "sbatch's --wrap has no place, since costep writes the script. Put the command after --.",
    );
  if (jobs !== undefined && sbatchOptions.some(({ name }) => name === 'array'))
    throw new Refusal('--jobs and --array both give the number of jobs. Keep one.');
  if (options.local && runWords.includes('--local'))
    throw new Refusal("--local would keep each job's steps on its first node, outside Slurm. Leave it out.");
  if (options.stream)
    throw new Refusal(
      '--stream has no producer in a submitted job. Save the lines in a file, and leave it out.',
    );
  const pipe =
    runWords.find((word) => PIPE.test(word)) ?? present([options.file, options.commands]).find(isFifo);
  // A step file too may name standard input as its table.
  if (pipe || process.stdin.readableEnded)
    throw new Refusal(
      `a job cannot read ${pipe ? shown(pipe) : 'standard input'} from this shell. Save it in a file, and name that.`,
    );
}

function isFifo(path: string): boolean {
  return path === '/dev/stdin' || Boolean(statSync(path, { throwIfNoEntry: false })?.isFIFO());
}

/** Jobs that do not share would each do all the work, over the same files. */
function refuseUnshared({ options, lone }: Request): void {
  const cause = [
    lone && 'a lone step is not shared',
    !options.resume && 'jobs share only under --resume',
    options['resume-scope'] !== 'shared' && 'jobs do not share under --resume-scope task',
    options.together && '--together keeps all steps in one job',
  ].find(Boolean);
  const repair = lone
    ? 'Use one job, or give steps with --each, --table, --commands or -f.'
    : 'Drop that, or use one job.';
  if (cause) throw new Refusal(`${cause}, so every job would run the same work. ${repair}`);
}

/** The script names a program of this machine's. */
function checkRuntime({ runtime, target }: SubmitRequest): void {
  if (runtime !== undefined && !isProgram(runtime))
    throw new Refusal(
      `--runtime: there is no program ${shown(runtime)}. Give its whole path.`,
      EXIT.notFound,
    );
  const other = target.nodes.find(({ architecture = machine() }) => architecture !== machine())?.architecture;
  if (other && runtime === undefined)
    throw new Refusal(
      `the jobs may get ${other} nodes, where this machine's ${process.execPath} (${machine()}) cannot run. Name their build of it with --runtime PATH before --, or choose other nodes with -p or -C.`,
    );
}

function refuseBeyondTimeLimit(steps: StepRequest[], limit: string): void {
  const seconds = (/^\d+$/.test(limit) ? Number(limit) * 60 : parseClock(limit)) || Infinity;
  for (const { name, options } of steps) {
    const { 'needs-time': needsTime = 0 } = options;
    if (needsTime >= seconds)
      throw new Refusal(
        `${name} needs ${duration(needsTime)} by --needs-time, and each job has ${duration(seconds)}, so none could start it. Raise -t before --.`,
      );
  }
}

/** Nobody knows yet which nodes a job will get. */
function onAnyNodes(step: StepRequest): StepRequest {
  const { nodelist, exclude, distribution } = step.options;
  if (!nodelist && !exclude && !distribution.arbitrary) return step;
  const options = { ...step.options, nodelist: undefined, exclude: undefined };
  return { ...step, options: { ...options, distribution: { ...distribution, arbitrary: false } } };
}

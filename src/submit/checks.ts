import { statSync } from 'node:fs';
import { Refusal } from '../base/errors.ts';
import { maxOf } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { shown } from '../base/words.ts';
import { checkWritable, withPrograms } from '../launchers/preflight.ts';
import type { Step } from '../placement/step.ts';
import { resumeNotes } from '../report/resuming.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { discoverJob, fitSteps } from '../run/prepare.ts';
import { Resume } from '../run/resume.ts';
import { sbatchValue } from '../slurm/sbatch-options.ts';
import type { WorkLeft } from './messages.ts';
import { checkJobSize } from './size.ts';
import type { SubmitRequest } from './submit.ts';

/** What bash and zsh put in for `<(...)`. */
const PIPE = /^(--[\w-]+=)?\/(dev|proc\/self)\/fd\/[1-9]\d$/;

/** Refuses all that a job would refuse and that can be seen from a login node. */
export async function checkSubmission(submission: SubmitRequest): Promise<WorkLeft> {
  const { request, sbatchOptions } = submission;
  const env = { ...process.env };
  refuseForBatch(submission);
  if ((submission.jobs ?? 1) > 1 || sbatchValue(sbatchOptions, 'array')) refuseUnshared(request);
  for (const path of [request.options.report, request.options.html]) if (path) checkWritable(path);
  const { done, decisions, passedOver } = await Resume.read(request, env);
  withPrograms(await onPaper(request, done, env), env, done);
  const toRun = request.steps.filter(({ index }) => !done.has(index));
  for (const note of [
    ...resumeNotes(decisions, false, () => undefined),
    ...checkJobSize(toRun, sbatchOptions, env),
  ])
    say(note);
  return { left: toRun.length, done: passedOver.kept, leftOut: passedOver.leftOut };
}

function refuseForBatch({ request: { options }, sbatchOptions, jobs, runWords }: SubmitRequest): void {
  if (sbatchValue(sbatchOptions, 'wrap') !== undefined)
    throw new Refusal(
      "sbatch's --wrap has no place, since costep writes the script. Put the command after --.",
    );
  if (jobs !== undefined && sbatchValue(sbatchOptions, 'array') !== undefined)
    throw new Refusal('--jobs and --array both give the number of jobs. Keep one.');
  if (options.local && runWords.includes('--local'))
    throw new Refusal("--local would keep each job's steps on its first node, outside Slurm. Leave it out.");
  if (options.stream)
    throw new Refusal(
      '--stream has no producer in a submitted job. Save the lines in a file, and leave it out.',
    );
  const pipe = runWords.find((word) => PIPE.test(word)) ?? [options.file, options.commands].find(isFifo);
  // A step file too may name standard input as its table.
  if (pipe || process.stdin.readableEnded)
    throw new Refusal(
      `a job cannot read ${pipe ? shown(pipe) : 'standard input'} from this shell. Save it in a file, and name that.`,
    );
}

function isFifo(path: string | undefined): boolean {
  return (
    path !== undefined &&
    (path === '/dev/stdin' || Boolean(statSync(path, { throwIfNoEntry: false })?.isFIFO()))
  );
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

/** The steps on made-up nodes, which finds the options that contradict each other. Whether they fit is another question. */
async function onPaper(request: Request, done: ReadonlySet<number>, env: Environment): Promise<Step[]> {
  const steps = request.steps.map(onAnyNodes);
  const nodes = maxOf(steps, ({ options: { nodes, ntasks = 1, 'ntasks-per-node': perNode = 1024, gpus } }) =>
    Math.max(nodes?.min ?? 1, Math.ceil(ntasks / perNode), Math.min(ntasks, gpus?.count ?? 1)),
  );
  const paper = { allocation: `n[1-${Math.max(1, nodes)}]`, 'node-cpus': 1024, 'node-gpus': 64 };
  const anySize = { ...request, steps, options: { ...request.options, together: false } };
  return (await fitSteps(anySize, await discoverJob({ request: anySize, paper }, env), env, done, true))
    .steps;
}

/** Nobody knows yet which nodes a job will get. */
function onAnyNodes(step: StepRequest): StepRequest {
  const { nodelist, exclude, distribution } = step.options;
  if (!nodelist && !exclude && !distribution.arbitrary) return step;
  const anywhere = {
    nodelist: undefined,
    exclude: undefined,
    distribution: { ...distribution, arbitrary: false },
  };
  return { ...step, options: { ...step.options, ...anywhere } };
}

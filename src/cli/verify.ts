import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { findProgram, isFolder, readText, sourceName } from '../base/files.ts';
import { LIMITS } from '../base/limits.ts';
import { print, printJson } from '../base/output.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import type { StepResult } from '../campaign/results.ts';
import { viewOfRecords } from '../campaign/view.ts';
import { checkedJobId, readJobRuns } from '../control/job-runs.ts';
import { checkWritable } from '../launchers/writable.ts';
import { JOURNAL, readAllRuns, readRuns, runFoldersIn } from '../record/folders.ts';
import { writePage } from '../report/html/file.ts';
import { screenOf } from '../report/layout.ts';
import { verdictJson, verdictLines } from '../report/verdict.ts';
import { shimsThatWereOn } from '../shim/path.ts';
import { jobIdIn } from '../slurm/job.ts';
import { sacctCommand } from '../slurm/sacct/query.ts';
import { parseSaved } from '../slurm/sacct/saved.ts';
import { evidenceOnJob, evidenceOnRuns } from '../verify/evidence.ts';
import { type Evidence, exitCodeFor, type JobVerdict, judge } from '../verify/verdict.ts';
import type { Invocation } from './invocation.ts';

const MOST_ROWS = 40;
const MOST_JOBS = 50;

export async function verifyCommand(invocation: Invocation<'verify'>): Promise<number> {
  const { options } = invocation;
  if (options.html) checkWritable(options.html);
  const evidence = await gatherEvidence(invocation);
  const verdict = judge(evidence);
  const code = exitCodeFor(verdict, options.expect);
  const { jobs } = verdict;
  if (options.json) printJson(verdictJson(verdict));
  else print([verdictText(jobs)]);
  if (options.expect && code === 1 && verdict.planHeld !== false)
    say(`--expect ${options.expect} was not met`);
  if (options.html) await writePage(options.html, { jobs, results: await resultsIn(evidence) });
  return code;
}

function verdictText(jobs: JobVerdict[]): string {
  if (jobs.length === 0)
    return `Cannot tell: the table has no rows.\nThis would settle it: ${sacctCommand('JOB_ID')}`;
  const screen = screenOf(process.stdout);
  const parts = jobs.slice(0, MOST_JOBS).map((job) => verdictLines(job, screen, MOST_ROWS).join('\n'));
  if (jobs.length > MOST_JOBS)
    parts.push(`... and ${count(jobs.length - MOST_JOBS, 'more job')}; --json shows them all`);
  return parts.join('\n\n');
}

/** What there is to judge: saved sacct output, a run's record, or a job. `argument` is a job ID. */
async function gatherEvidence({ argument, options }: Invocation<'verify'>): Promise<Evidence[]> {
  const { run, sacct, format, 'sacct-wait': patience } = options;
  if (run && (sacct || argument))
    throw new Refusal('--run says by itself what to verify. Drop the job ID or --sacct.');
  if (format && !sacct) throw new Refusal('--format names the columns of a saved table. Add --sacct FILE.');
  const asked = argument && checkedJobId(argument);
  if (sacct) return savedEvidence(sacct, format, asked);
  if (run) return evidenceOnRuns(runsIn(run), patience);
  const current = jobIdIn(process.env);
  const id = asked ?? current;
  if (id) {
    const { runs } = await readJobRuns(id);
    const evidence = await evidenceOnJob(id, runs, patience, id === current);
    // In the job itself, this shell shows which shims are on.
    return id === current ? evidence.map((one) => ({ ...one, shims: shimsThatWereOn() })) : evidence;
  }

  const [latest] = findProgram('sacct') ? [] : runFoldersIn('.', 'local');
  if (!latest) throw new Refusal('this shell is in no job. Give a job ID, --run DIR or --sacct FILE.');
  say(`verifying the latest run, ${latest}`);
  return evidenceOnRuns(readRuns(latest), patience);
}

async function savedEvidence(file: string, format?: string, asked?: string): Promise<Evidence[]> {
  const jobs = parseSaved(await readText(file, LIMITS.sacctBytes), sourceName(file), format);
  const chosen = jobs.filter(({ id }) => !asked || id === asked || id.startsWith(`${asked}_`));
  if (!asked || chosen.length > 0) return chosen.map((job) => ({ job }));
  throw new Refusal(`${sourceName(file)} has no job ${asked}. Leave the ID out to see the jobs that it has.`);
}

/** Only a run record knows the steps that never started, and why a step failed. */
async function resultsIn(evidence: Evidence[]): Promise<StepResult[] | undefined> {
  const runs = evidence.flatMap((one) => one.runs?.map(({ record }) => record) ?? []);
  runs.sort((a, b) => b.startedAt - a.startedAt);
  return runs.length > 0 ? (await viewOfRecords(runs)).results : undefined;
}

/** `.costep/JOB` stands for all that job's runs. */
function runsIn(folder: string) {
  if (!isFolder(folder))
    throw new Refusal(`--run: ${folder} is not a folder. Give one such as .costep/JOB/RUN.`);
  const runs = readAllRuns([folder, ...readdirSync(folder).map((name) => join(folder, name))]);
  if (runs.length === 0)
    throw new Refusal(
      `--run: ${folder} holds no ${JOURNAL} with a run in it. Give a folder such as .costep/JOB/RUN.`,
    );
  return runs;
}

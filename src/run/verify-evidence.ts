import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { findProgram, isFolder, readText, sourceName } from '../base/files.ts';
import { LIMITS } from '../base/limits.ts';
import { say } from '../base/voice.ts';
import type { StepResult } from '../campaign/results.ts';
import { viewOfRecords } from '../campaign/view.ts';
import { checkedJobId, readJobRuns } from '../control/job-runs.ts';
import { JOURNAL, readAllRuns, readRuns, runFoldersIn } from '../record/folders.ts';
import { shimsThatWereOn } from '../shim/path.ts';
import { jobIdIn } from '../slurm/job.ts';
import { parseSaved } from '../slurm/sacct/saved.ts';
import { evidenceOnJob, evidenceOnRuns } from '../verify/evidence.ts';
import type { Evidence } from '../verify/verdict.ts';

/** What there is to judge: saved sacct output, a run's record, or a job. `argument` is a job ID. */
export async function gatherEvidence(
  argument: string | undefined,
  options: { run?: string; sacct?: string; format?: string; 'sacct-wait': number },
): Promise<Evidence[]> {
  const { run, sacct, format, 'sacct-wait': patience } = options;
  if (run && (sacct || argument))
    throw new Refusal('--run says by itself what to verify. Drop the job ID or --sacct.');
  if (format && !sacct) throw new Refusal('--format names the columns of a saved table. Add --sacct FILE.');
  const asked = argument && checkedJobId(argument);
  if (sacct) {
    const jobs = parseSaved(await readText(sacct, LIMITS.sacctBytes), sourceName(sacct), format);
    const chosen = jobs.filter(({ id }) => !asked || id === asked || id.startsWith(`${asked}_`));
    if (asked && chosen.length === 0)
      throw new Refusal(
        `${sourceName(sacct)} has no job ${asked}. Leave the ID out to see the jobs that it has.`,
      );
    return chosen.map((job) => ({ job }));
  }
  if (run) return evidenceOnRuns(runsIn(run), patience);
  const current = jobIdIn(process.env);
  const id = asked ?? current;
  if (id) return evidenceOnJobHere(id, patience, id === current);

  const [latest] = findProgram('sacct') ? [] : runFoldersIn('.', 'local');
  if (!latest) throw new Refusal('this shell is in no job. Give a job ID, --run DIR or --sacct FILE.');
  say(`verifying the latest run, ${latest}`);
  return evidenceOnRuns(readRuns(latest), patience);
}

/** Only a run record knows the steps that never started, and why a step failed. */
export async function resultsIn(evidence: Evidence[]): Promise<StepResult[] | undefined> {
  const runs = evidence.flatMap((one) => one.runs?.map(({ record }) => record) ?? []);
  if (runs.length === 0) return undefined;
  runs.sort((a, b) => b.startedAt - a.startedAt);
  return (await viewOfRecords(runs)).results;
}

/** In the job itself, this shell shows which shims are on. */
async function evidenceOnJobHere(id: string, patience: number, isCurrent: boolean): Promise<Evidence[]> {
  const evidence = await evidenceOnJob(id, (await readJobRuns(id, process.env)).runs, patience, isCurrent);
  return evidence.map((one) => ({ ...one, shims: isCurrent ? shimsThatWereOn() : [] }));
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

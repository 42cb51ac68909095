import { randomInt } from 'node:crypto';
import { realpathSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { shortHostName } from '../allocation/machine.ts';
import { errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { isFolder } from '../base/files.ts';
import { pathPart } from '../base/hash.ts';
import { identify } from '../base/processes.ts';
import { VERSION } from '../base/version.ts';
import { say } from '../base/voice.ts';
import { arrayTaskIn } from '../campaign/arrays.ts';
import { stateFolder } from '../ledger/location.ts';
import { isPacked } from '../placement/packed.ts';
import { makePlan } from '../placement/plan.ts';
import { FORMAT, type Header, type RecordedStep } from '../record/entries.ts';
import { JOURNAL, recordRoots, runFolderName } from '../record/folders.ts';
import { Journal } from '../record/journal.ts';
import { refuseLaterFormat } from '../record/lines.ts';
import { ownPidNamespace } from '../record/liveness.ts';
import { plannedJson } from '../report/plan.ts';
import type { Prepared } from './prepare.ts';

/** srun runs from a read-only folder, so costep must too. A full disk would lose the steps' results as well. */
const NOT_WRITABLE = ['EACCES', 'EROFS', 'EPERM'];

/** Playing a large packed run through would delay its start, and make a file larger than its journal. */
const MOST_PLANNED_PACKED = 1000;

/** Opens a run's folder, with its plan and its journal. A job's runs of one `series` share a folder, with no plan. */
export function openRecord(
  prepared: Prepared,
  steps: RecordedStep[],
  done: ReadonlySet<number>,
  series?: string,
): Journal {
  const { allocation, request } = prepared;
  const runId = randomInt(36 ** 6)
    .toString(36)
    .padStart(6, '0');
  const header = headerOf(prepared, steps, series);
  const open = (folder: string) => {
    if (request.options.requeue) refuseNodeLocal(folder);
    const journal = new Journal(folder, runId, header);
    if (!series) writePlan(folder, prepared, done);
    return journal;
  };
  const chosen = request.options['run-dir'];
  const name = join(pathPart(allocation.job?.id ?? 'local'), series ?? runFolderName(runId, new Date()));
  if (!chosen) return openInFirstRoot(name, open);
  refuseLaterFormat(resolve(chosen, JOURNAL));
  try {
    return open(resolve(chosen));
  } catch (error) {
    throw refusal(resolve(chosen), error);
  }
}

function openInFirstRoot(name: string, open: (folder: string) => Journal): Journal {
  const [usual, spare, lastResort] = recordRoots('.');
  let fault: string;
  try {
    return open(join(usual, name));
  } catch (error) {
    if (!NOT_WRITABLE.includes(errorCode(error) ?? '')) throw refusal(join(usual, name), error);
    fault = `cannot keep the run record in ${usual}: ${reasonOf(error)}`;
  }
  try {
    const isNew = !isFolder(join(spare, name));
    const journal = open(join(spare, name));
    if (isNew) say(`${fault}; it is in ${journal.folder}`);
    return journal;
  } catch (error) {
    if (!errorCode(error)) throw error;
  }
  stateFolder(process.env);
  const journal = open(join(lastResort, name));
  say(
    `${fault}, nor in the home folder; it is in ${journal.folder}, which --resume finds only on this node. Choose a lasting place with --run-dir.`,
  );
  return journal;
}

/** A requeued job may start on another node, and these folders are each node's own, or emptied after a job. */
function refuseNodeLocal(folder: string): void {
  let known = folder;
  while (!isFolder(known)) known = dirname(known);
  const path = join(realpathSync(known), folder.slice(known.length));
  const local = ['/tmp', '/dev/shm', process.env.SLURM_TMPDIR].find(
    (one) => one && path.startsWith(`${one}/`),
  );
  if (local)
    throw new Refusal(
      `--requeue: the run record would be in this node's own ${local}, where the next job would not find it. Choose a shared folder with --run-dir.`,
    );
}

function headerOf(
  { allocation: { job }, request }: Prepared,
  steps: RecordedStep[],
  series?: string,
): Header {
  const task = arrayTaskIn(process.env);
  return {
    type: 'run',
    format: FORMAT,
    costep: VERSION,
    host: shortHostName(),
    process: identify(process.pid),
    pidNamespace: ownPidNamespace(),
    job: job && { id: job.id, cluster: job.cluster, restarts: job.restarts },
    array: task && { ...task, scope: request.options['resume-scope'] ?? 'task' },
    series,
    steps,
  };
}

function writePlan(folder: string, prepared: Prepared, done: ReadonlySet<number>): void {
  const { request, steps, nodeSet, positions } = prepared;
  const { together, 'max-parallel': maxParallel } = request.options;
  const toRun = steps.filter(({ index }) => !done.has(index));
  const omitted = toRun
    .filter(isPacked)
    .slice(MOST_PLANNED_PACKED)
    .map(({ index }) => index);
  const plan = makePlan(steps, nodeSet, {
    positions,
    done: new Set([...done, ...omitted]),
    together,
    maxParallel,
  });
  const text = JSON.stringify({
    version: 1,
    steps: plan.steps.map(plannedJson),
    omitted: omitted.length || undefined,
  });
  writeFileSync(join(folder, 'plan.json'), `${text}\n`, { mode: 0o600 });
}

function refusal(folder: string, error: unknown): unknown {
  if (!errorCode(error)) return error;
  return new Refusal(
    `cannot keep the run record in ${folder}: ${reasonOf(error)}. Choose another place with --run-dir.`,
  );
}

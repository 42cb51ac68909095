import { randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { shortHostName } from '../allocation/machine.ts';
import { errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { isFolder } from '../base/files.ts';
import { pathPart } from '../base/hash.ts';
import { range } from '../base/lists.ts';
import { identify } from '../base/processes.ts';
import { VERSION } from '../base/version.ts';
import { say } from '../base/voice.ts';
import { arrayTaskIn } from '../campaign/arrays.ts';
import { stateFolder } from '../ledger/location.ts';
import { isPacked } from '../placement/packed.ts';
import { makePlan } from '../placement/plan.ts';
import { FORMAT, type Header } from '../record/entries.ts';
import { JOURNAL, journalsIn, recordRoots, runFolderName } from '../record/folders.ts';
import { Journal } from '../record/journal.ts';
import { refuseLaterFormat } from '../record/lines.ts';
import { ownPidNamespace } from '../record/liveness.ts';
import { journalFor } from '../record/writer.ts';
import { plannedJson } from '../report/plan.ts';
import type { Runnable } from './prepare.ts';
import { type RecordedSteps, rowsOf } from './recorder.ts';
import { checkRequeueFolder } from './requeue/folder.ts';

/** srun runs from a read-only folder, so costep must too. A full disk would lose the steps' results as well. */
const NOT_WRITABLE = ['EACCES', 'EROFS', 'EPERM'];

/** Playing through all of a packed run, or of one that joins others, would delay its start and make a file larger than its journal. */
const MOST_PLANNED = 1000;

/** Opens a run's folder, with its plan and its journal. A job's runs of one `series` share a folder, with no plan. */
export async function openRecord(prepared: Runnable, steps: RecordedSteps): Promise<Journal> {
  const { allocation, request } = prepared;
  const { series } = steps;
  const runId = randomInt(36 ** 6)
    .toString(36)
    .padStart(6, '0');
  const header = headerOf(prepared, steps);
  const { cwd } = header;
  const chosen = request.options['run-dir'];
  const open = async (folder: string) => {
    if (request.options.requeue) checkRequeueFolder(folder);
    const file = chosen || series ? await journalFor(folder, header) : join(folder, JOURNAL);
    const recordedIn = cwd && folder.startsWith(`${cwd}/`) ? folder.slice(cwd.length + 1) : undefined;
    const journal = new Journal(file, runId, { ...header, recordedIn });
    // One node at a time writes a shared folder's plan, as it does its first journal.
    if (!series && basename(file) === JOURNAL) writePlan(folder, prepared, steps);
    return journal;
  };
  const name = join(pathPart(allocation.job?.id ?? 'local'), series ?? runFolderName(runId, new Date()));
  if (!chosen) return openInFirstRoot(name, open);
  for (const file of journalsIn(resolve(chosen))) refuseLaterFormat(file);
  return open(resolve(chosen)).catch((error) => {
    throw refusal(resolve(chosen), error);
  });
}

async function openInFirstRoot(name: string, open: (folder: string) => Promise<Journal>): Promise<Journal> {
  const [usual, spare, lastResort] = recordRoots('.');
  let fault: string;
  try {
    return await open(join(usual, name));
  } catch (error) {
    if (!NOT_WRITABLE.includes(errorCode(error) ?? '')) throw refusal(join(usual, name), error);
    fault = `cannot keep the run record in ${usual}: ${reasonOf(error)}`;
  }
  try {
    const isNew = !isFolder(join(spare, name));
    const journal = await open(join(spare, name));
    if (isNew) say(`${fault}; it is in ${journal.folder}`);
    return journal;
  } catch (error) {
    if (!errorCode(error)) throw error;
  }
  stateFolder(process.env);
  const journal = await open(join(lastResort, name));
  say(
    `${fault}, nor in the home folder; it is in ${journal.folder}, which --resume finds only on this node. Choose a lasting place with --run-dir.`,
  );
  return journal;
}

function headerOf({ allocation: { job }, nodeSet, request }: Runnable, steps: RecordedSteps): Header {
  const task = arrayTaskIn(process.env, job);
  const { recorded, partial, series, header } = steps;
  const seconds = job?.endsAt && job.startedAt && Math.round(job.endsAt - job.startedAt);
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
    lone: (request.lone && !series) || undefined,
    size: job && {
      nodes: nodeSet.nodes.length,
      cpus: nodeSet.cpus,
      gpus: nodeSet.gpus || undefined,
      seconds,
    },
    ...header,
    partial: partial && true,
    steps: rowsOf(steps, partial ?? range(recorded.length)),
  };
}

function writePlan(folder: string, prepared: Runnable, { done, partial }: RecordedSteps): void {
  const { request, steps, nodeSet, positions } = prepared;
  const { together, 'max-parallel': maxParallel } = request.options;
  const toRun = steps.filter(({ index }) => !done.has(index));
  const isLong = partial && partial.length < toRun.length ? () => true : isPacked;
  const omitted = toRun.filter(isLong).slice(MOST_PLANNED);
  const passedOver = new Set([...done, ...omitted.map(({ index }) => index)]);
  const plan = makePlan(steps, nodeSet, { positions, done: passedOver, together, maxParallel });
  const json = { version: 1, steps: plan.steps.map(plannedJson), omitted: omitted.length || undefined };
  writeFileSync(join(folder, 'plan.json'), `${JSON.stringify(json)}\n`, { mode: 0o600 });
}

function refusal(folder: string, error: unknown): unknown {
  if (!errorCode(error)) return error;
  return new Refusal(
    `cannot keep the run record in ${folder}: ${reasonOf(error)}. Choose another place with --run-dir.`,
  );
}

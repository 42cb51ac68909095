import { randomInt } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { shortHostName } from '../allocation/machine.ts';
import { EXIT, errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { identify } from '../base/processes.ts';
import { VERSION } from '../base/version.ts';
import { say } from '../base/voice.ts';
import { stateFolder } from '../ledger/location.ts';
import { makePlan } from '../placement/plan.ts';
import { FORMAT, type RecordedStep } from '../record/entries.ts';
import { defaultRunFolder } from '../record/folders.ts';
import { Journal } from '../record/journal.ts';
import { plannedJson } from '../report/plan.ts';
import type { Prepared } from './prepare.ts';

/** Opens a run's folder, with its plan and its journal. */
export function openRecord(prepared: Prepared, steps: RecordedStep[], done: ReadonlySet<number>): Journal {
  const { allocation, request, nodeSet, positions } = prepared;
  const { job } = allocation;
  const { 'run-dir': chosen, together, 'max-parallel': maxParallel } = request.options;
  const runId = randomInt(36 ** 6)
    .toString(36)
    .padStart(6, '0');
  const plan = makePlan(prepared.steps, nodeSet, { positions, done, together, maxParallel });
  const open = (folder: string) => {
    const journal = new Journal(folder, runId, {
      ...{
        type: 'run',
        format: FORMAT,
        costep: VERSION,
        host: shortHostName(),
        process: identify(process.pid),
        steps,
      },
      job: job && { id: job.id, cluster: job.cluster, restarts: job.restarts },
    });
    writeFileSync(
      join(folder, 'plan.json'),
      `${JSON.stringify({ version: 1, steps: plan.steps.map(plannedJson) })}\n`,
      { mode: 0o600 },
    );
    return journal;
  };
  const folder = chosen ? resolve(chosen) : defaultRunFolder(job?.id, runId, new Date());
  try {
    return open(folder);
  } catch (error) {
    const fault = `cannot keep the run record in ${folder}: ${reasonOf(error)}`;
    // srun runs from a read-only folder, so costep must too. A full disk would lose the steps' results as well.
    if (chosen || !['EACCES', 'EROFS', 'EPERM'].includes(errorCode(error) ?? '')) {
      throw new Refusal(`${fault}. Choose another place with --run-dir.`, EXIT.refused);
    }
    const spare = join(stateFolder(process.env), 'runs', basename(folder));
    if (!request.lone)
      say(`${fault}; using ${spare}, which --resume will not find. Choose a lasting place with --run-dir.`);
    return open(spare);
  }
}

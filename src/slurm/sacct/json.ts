import { Refusal, reasonOf } from '../../base/errors.ts';
import { listAt, pick } from '../../base/json.ts';
import { exitCodeOf, type Row } from './row.ts';

/** Reads `sacct --json`. Up to 23.02 it has plain numbers and words; later `{set, number}` and lists of words. */
export function parseSacctJson(text: string, source: string): Row[] {
  let root: unknown;
  try {
    root = JSON.parse(text);
  } catch (error) {
    throw new Refusal(
      `${source} is not whole JSON (${reasonOf(error)}). Save the output of sacct --json again.`,
    );
  }
  const jobs = pick(root, 'jobs');
  if (!Array.isArray(jobs) || jobs.some((job) => !numberAt(job, 'job_id') || !pick(job, 'time'))) {
    throw new Refusal(
      `${source} is JSON, but not the list of "jobs" that sacct --json prints. Save that instead.`,
    );
  }
  return jobs.flatMap((job) => {
    const id = jobIdOf(job);
    const steps = listAt(job, 'steps').map((step) => ({
      ...common(step, `${id}.${stepIdOf(step)}`, pick(step, 'state')),
      name: wordAt(step, 'step', 'name'),
      hosts: wordAt(step, 'nodes', 'range'),
      ranks: numberAt(step, 'tasks', 'count'),
      submitLine: wordAt(step, 'step', 'submit_line') ?? wordAt(step, 'submit_line'),
    }));
    const own = common(job, id, pick(job, 'state', 'current'));
    return [{ ...own, name: wordAt(job, 'name'), hosts: wordAt(job, 'nodes') }, ...steps];
  });
}

function common(record: unknown, id: string, states: unknown): Row {
  const [start, end] = ['start', 'end'].map((key) => numberAt(record, 'time', key) || undefined);
  const state = wordAt([states].flat()[0]);
  const amount = (type: string, name?: string) => {
    const found = listAt(record, 'tres', 'allocated').find(
      (one) => pick(one, 'type') === type && (!name || pick(one, 'name') === name),
    );
    return numberAt(found, 'count');
  };
  const signal =
    numberAt(record, 'exit_code', 'signal', 'id') ?? numberAt(record, 'exit_code', 'signal', 'signal_id');
  const code = exitCodeOf(Math.max(0, numberAt(record, 'exit_code', 'return_code') ?? 0), signal ?? 0);
  return {
    id,
    state,
    start,
    end: end ?? (start && start + (numberAt(record, 'time', 'elapsed') ?? 0)),
    isBilled: amount('billing') !== undefined,
    running: start !== undefined && end === undefined,
    // 22.05 prints 0 for a step that failed.
    exitCode: state === 'FAILED' && code === 0 ? undefined : code,
    holding: {
      cpus: amount('cpu'),
      memoryMiB: amount('mem'),
      gpus: amount('gres', 'gpu') ?? 0,
      nodes: amount('node'),
    },
  };
}

function jobIdOf(job: unknown): string {
  const [array, task] = [numberAt(job, 'array', 'job_id'), numberAt(job, 'array', 'task_id')];
  const leader = numberAt(job, 'het', 'job_id');
  if (array && task !== undefined) return `${array}_${task}`;
  return leader ? `${leader}+${numberAt(job, 'het', 'job_offset') ?? 0}` : String(numberAt(job, 'job_id'));
}

function stepIdOf(step: unknown): string {
  const id = pick(step, 'step', 'id');
  return String(pick(id, 'step_id') ?? id).replace(/^.*\./, '');
}

function numberAt(value: unknown, ...path: string[]): number | undefined {
  const found = pick(value, ...path);
  const plain = pick(found, 'set') === false ? undefined : (pick(found, 'number') ?? found);
  return typeof plain === 'number' ? plain : undefined;
}

function wordAt(value: unknown, ...path: string[]): string | undefined {
  const found = pick(value, ...path);
  return typeof found === 'string' && found ? found : undefined;
}

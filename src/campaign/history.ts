// All that the records and the disk say of one step, for `costep show`.

import { resolve } from 'node:path';
import { existsNow } from '../base/fresh-files.ts';
import { unique } from '../base/lists.ts';
import { foundBy } from '../files/cleaning.ts';
import { pathsIn } from '../files/outputs.ts';
import { Stamps } from '../files/stamps.ts';
import { descriptionOf } from '../record/descriptions.ts';
import type { FileStamp } from '../record/entries.ts';
import { readRun } from '../record/journal-file.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';
import { keyIn } from './add-run.ts';
import type { NewestAttempt, RunSummary } from './attempts.ts';
import type { StepResult } from './results.ts';
import type { StepState } from './state.ts';

export interface StepHistory {
  /** As the newest run that set out to run it had them. An older record has none of these. */
  command?: string[];
  folder?: string;
  program?: string;
  modules?: string[];
  /** By the files as they are now. Variables cannot be judged from another shell. */
  state: StepState;
  /** Of its newest attempt. Paths are whole, and a variable has its `$`. */
  inputs: InputState[];
  outputs: string[];
  /** Oldest first. */
  attempts: { attempt: RecordedAttempt; run: RunSummary }[];
}

export interface InputState {
  name: string;
  /** By `--reads` or `--reads-env`, and not only named by its command. */
  isStated: boolean;
  /** Absent for a variable. */
  now?: 'same' | 'changed' | 'gone';
}

/** `runs` are those that count for the step, newest first. */
export function historyOf({ key, last, standing }: StepResult, runs: readonly RunSummary[]): StepHistory {
  const history: StepHistory = { state: standing, inputs: [], outputs: [], attempts: [] };
  const written = new Set<string>();
  for (const summary of runs.toReversed()) {
    const run = readRun(summary, ['witnessed', 'waiting']);
    if (!run) continue;
    const index = run.steps.findIndex((step) => keyIn(run, step) === key);
    const attempts = [...run.interrupted, ...run.attempts].sort((a, b) => a.launchedAt - b.launchedAt);
    for (const attempt of attempts.filter(({ step }) => step === index))
      history.attempts.push({ attempt, run: summary });
    const since = attempts.filter(
      ({ endedAt = 0, lag = 0 }) => endedAt + lag >= (last?.launchedAt ?? Infinity),
    );
    for (const path of since.flatMap((attempt) => attempt.written ?? []))
      written.add(resolve(run.cwd ?? '.', path));
    Object.assign(history, descriptionIn(run, index));
  }
  if (!last) return history;
  const cwd = runs.find(({ id }) => id === last.run)?.cwd ?? '.';
  const inputs = inputsOf(last, cwd, history.folder ?? cwd).filter(
    ({ name, isStated }) => isStated || !written.has(name),
  );
  return {
    ...history,
    state: stateByFiles(standing, last, inputs, cwd),
    inputs,
    outputs: outputsOf(last, cwd),
  };
}

function stateByFiles(
  standing: StepState,
  last: NewestAttempt,
  inputs: InputState[],
  cwd: string,
): StepState {
  if (standing.kind !== 'done' && standing.kind !== 'changed') return standing;
  const changed = inputs.filter(({ now, isStated }) => now === 'changed' || (now === 'gone' && isStated));
  if (changed.length > 0) return { kind: 'inputs-changed', inputs: changed.map(({ name }) => name) };
  const path = last.outputs?.writes?.find((one) => !existsNow(resolve(cwd, one)));
  return path ? { kind: 'output-missing', path } : standing;
}

function descriptionIn({ descriptions, cwd = '.', modules }: RunRecord, index: number): Partial<StepHistory> {
  const [command, folder, program] = descriptionOf(index, descriptions) ?? [];
  if (!command) return {};
  const path = program ?? command[0];
  return {
    command,
    modules,
    folder: resolve(cwd, folder ?? '.'),
    program: program || path?.startsWith('/') ? resolve(cwd, path ?? '') : undefined,
  };
}

function inputsOf({ inputs = {} }: NewestAttempt, cwd: string, folder: string): InputState[] {
  const stamps = new Stamps();
  const files = (all: Record<string, FileStamp | null> = {}, from: string, isStated: boolean) =>
    Object.entries(all).map(([path, stamp]): InputState => {
      const name = resolve(from, path);
      const stats = stamps.stat(name);
      if (!stats?.isFile()) return { name, isStated, now: stamp ? 'gone' : 'same' };
      return { name, isStated, now: stamp && stamps.isSame(name, stats, stamp) ? 'same' : 'changed' };
    });
  const variables = (all = {}, isStated = false) =>
    Object.keys(all).map((name) => ({ name: `$${name}`, isStated }));
  return [
    ...files(inputs.programs, cwd, false),
    ...files(inputs.reads, folder, true),
    ...files(inputs.files, cwd, false),
    ...variables(inputs.readsEnv, !inputs.isPartial),
    ...variables(inputs.variables),
  ];
}

function outputsOf({ outputs = {} }: NewestAttempt, cwd: string): string[] {
  const folder = outputs.folder && resolve(cwd, outputs.folder);
  const found = foundBy({ ...outputs, folder }).map((name) => `${folder}/${name}`);
  const stated = [...pathsIn(outputs), ...(outputs.logs ?? []), ...(outputs.common ?? [])];
  return unique([...stated.map((path) => resolve(cwd, path)), ...found]);
}

// What a run may not write. Each refusal comes before anything has started.
import { realpathSync } from 'node:fs';
import { basename } from 'node:path';
import { orUndefined, Refusal } from '../base/errors.ts';
import { unique } from '../base/lists.ts';
import { quote } from '../base/shell.ts';
import { printable } from '../base/words.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { pathsIn, type RunOutputs } from './outputs.ts';
import { pathIn } from './paths.ts';

/** The files that a run's steps are made from, with what each is to the user. */
export function sourceFilesOf({ options, steps, stream }: Request): Map<string, string> {
  const sources = new Map<string, string>();
  const add = (path: string | undefined, what: string) => {
    if (path && path !== '-')
      for (const one of [path, realPath(path)]) sources.set(pathIn(undefined, one), what);
  };
  add(options.file, 'step file');
  add(options.commands, 'list of commands');
  const all = stream?.samples ?? steps;
  for (const table of unique(all.map((step) => step.options.table))) add(table, 'table');
  const templates = unique(all.flatMap((step) => step.templates?.map(({ source }) => source.path) ?? []));
  for (const template of templates) add(template, 'template');
  return sources;
}

/** Refuses an output that is one of `sources`, or that two steps may write in either order. */
export function refuseClashes(
  paths: Iterable<string>,
  outputs: RunOutputs,
  sources: ReadonlyMap<string, string>,
): void {
  const names = new Set([...sources.keys()].map((path) => basename(path)));
  for (const path of paths) {
    const writers = outputs.writers.get(path) ?? [];
    const source = names.has(basename(path)) && sources.get(pathIn(undefined, realPath(path)));
    if (source && writers[0]) throw overwritesSource(writers[0].name, path, source);
    if (writers.length > 1) refuseCommon(path, writers, outputs);
  }
}

export function refuseResultOverSource({ options }: Request, sources: ReadonlyMap<string, string>): void {
  for (const option of ['report', 'html'] as const) {
    const source = options[option] && sources.get(pathIn(undefined, realPath(options[option])));
    if (source) throw overwritesSource(`--${option}`, options[option] ?? '', source);
  }
}

function refuseCommon(path: string, writers: StepRequest[], outputs: RunOutputs): void {
  const isLog = outputs.isSharedLog(path);
  // Copies of one text may meet. Those of different texts were refused as the steps were read.
  const overwrites = (step: StepRequest) => {
    const { streams, copies, ...others } = outputs.statedBy(step);
    return pathsIn(isLog ? others : { ...others, streams }).includes(path);
  };
  const pair = writers.some(overwrites) && outputs.order.unorderedPair(writers);
  if (!pair) return;
  const [first, second] = pair;
  const value = Object.keys(second.values ?? {}).find(
    (name) => first.values?.[name] !== second.values?.[name],
  );
  throw new Refusal(
    `${first.name} and ${second.name} would both write ${printable(path)}, in either order. ${value ? `Put {${value}} in the path` : 'Give each a path of its own'}, or put one in the other's "after". If they are meant to share it, say --ignore ${quote(path)}.`,
  );
}

function overwritesSource(writer: string, path: string, source: string): Refusal {
  return new Refusal(
    `${writer} would overwrite ${printable(path)}, which is this run's ${source}. Write to another path.`,
  );
}

function realPath(path: string): string {
  return orUndefined(() => realpathSync(path)) ?? path;
}

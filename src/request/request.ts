import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { sourceName } from '../base/files.ts';
import { shown } from '../base/words.ts';
import type { TypedStep } from './argv.ts';
import { endsInBackslash, parseCommandList } from './command-list.ts';
import { endsWithLine, isJsonOrEndsWithLine, readInput } from './input.ts';
import type { RawOption } from './options/raw.ts';
import { type PaperOptions, type RunOptions, SWEEP_OPTIONS } from './options/table.ts';
import { Problems } from './problems.ts';
import type { StepRequest } from './step-request.ts';
import { expandSteps } from './steps.ts';
import type { Stream } from './stream.ts';
import { readSweepFiles } from './sweeps/files.ts';
import { SetValues } from './sweeps/set-values.ts';
import { templateReader } from './templates/files.ts';
import type { WrittenStep } from './written-step.ts';

export interface Request {
  options: RunOptions;
  steps: StepRequest[];
  /** The only step of a command line. It is transparent, and takes the job's task count by default. */
  lone: boolean;
  /** Steps written one by one on a command line start in that order; others may be reordered to pack well. */
  ordered: boolean;
  /** The file that the steps came from, if they did. */
  source?: string;
  /** The step options that the command line gives for that whole file. */
  flags?: RawOption[];
  /** Under `--stream` the steps come from here, and `steps` is empty. */
  stream?: Stream;
  /** The nodes to plan for, in place of a job's. */
  paper?: PaperOptions;
}

/** Reads the steps from wherever the command line says they are. */
export async function readRequest(
  typed: TypedStep[],
  options: RunOptions,
  settings: RawOption[],
): Promise<Request> {
  const problems = new Problems();
  const expand = async (writtenSteps: WrittenStep[], flags: RawOption[], vars: RawOption[] = []) => {
    const set = new SetValues(options.set, vars, problems);
    await readSweepFiles(writtenSteps, flags, set, problems);
    const context = { settings, flags, set, readTemplate: templateReader(), env: process.env };
    return { options, steps: expandSteps(writtenSteps, context, problems) };
  };
  refuseMisusedStream(options);
  const path = options.file ?? options.commands;
  if (path === undefined) {
    const expanded = await expand(fromCommandLine(typed, options.separator), []);
    const ordered = typed.every((step) => step.options.every(({ name }) => !SWEEP_OPTIONS.has(name)));
    return { ...expanded, ordered, lone: ordered && expanded.steps.length === 1 };
  }
  if (options.file && options.commands) throw new Refusal('-f and --commands exclude each other. Keep one.');
  const stray = typed[0]?.command[0] ?? (typed.length > 1 ? options.separator : undefined);
  if (stray !== undefined) {
    throw new Refusal(
      `the steps come from ${sourceName(path)}, so ${shown(stray)} has no place. Move it into the file.`,
    );
  }
  const flags = typed[0]?.options ?? [];
  const listed = { flags, lone: false, ordered: false, source: path === '-' ? undefined : resolve(path) };
  if (options.stream) {
    const stream = await (await import('./stream.ts')).openStream(path, options, settings, flags);
    return { ...listed, options, steps: [], stream };
  }
  if (options.commands) {
    const text = await readInput(
      path,
      (read) => endsWithLine(read) && !endsInBackslash(read.replace(/\r?\n$/, '')),
    );
    return { ...listed, ...(await expand(parseCommandList(text, sourceName(path)), flags)) };
  }
  const { parseStepFile } = await import('./step-file.ts');
  const { steps, vars } = parseStepFile(
    await readInput(path, isJsonOrEndsWithLine),
    sourceName(path),
    problems,
  );
  return { ...listed, ...(await expand(steps, flags, vars)) };
}

function refuseMisusedStream({ stream, commands, together }: RunOptions): void {
  if (stream && !commands) throw new Refusal('--stream reads lines from --commands. Add --commands -.');
  if (stream && together)
    throw new Refusal(
      '--together needs all steps at the start, and --stream takes them one by one. Keep one.',
    );
}

function fromCommandLine(typed: TypedStep[], separator: string): WrittenStep[] {
  return typed.map(({ command, options }, index) => {
    const place = typed.length > 1 ? `step ${index + 1}` : 'the step';
    if (command[0]) return { place, command, options, after: [] };
    throw new Refusal(
      typed.length > 1
        ? `${place} has no command. Put one on each side of ${separator}.`
        : 'there is no command to run. Try: costep run -n 2 hostname',
    );
  });
}

import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { sourceName } from '../base/files.ts';
import { shown } from '../base/words.ts';
import type { TypedStep } from './argv.ts';
import { parseCommandList } from './command-list.ts';
import { readInput } from './input.ts';
import type { RawOption } from './options/raw.ts';
import { type PaperOptions, type RunOptions, SWEEP_OPTIONS } from './options/table.ts';
import { Problems } from './problems.ts';
import type { StepRequest } from './step-request.ts';
import { expandSteps } from './steps.ts';
import type { CommandStream } from './stream.ts';
import { readSweepFiles } from './sweeps/files.ts';
import { SetValues } from './sweeps/set-values.ts';
import { templateReader } from './templates/files.ts';
import type { WrittenSteps } from './written-step.ts';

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
  stream?: CommandStream;
  /** The nodes to plan for, in place of a job's. */
  paper?: PaperOptions;
}

/** Reads the steps from wherever the command line says they are. */
export async function readRequest(
  typed: TypedStep[],
  options: RunOptions,
  settings: RawOption[],
): Promise<Request> {
  refuseMisusedStream(options);
  const problems = new Problems();
  const path = options.file ?? options.commands;
  const flags = path === undefined ? [] : flagsBeside(path, typed, options);
  const { steps: written, vars = [] } =
    path === undefined ? fromCommandLine(typed, options.separator) : await fromFile(path, options, problems);
  const set = new SetValues(options.set, vars, problems);
  const context = { settings, flags, set, problems, readTemplate: templateReader(), env: process.env };
  await readSweepFiles(written, context);
  const steps = expandSteps(written, context, !options.stream);
  if (path === undefined) {
    const ordered = typed.every((step) => step.options.every(({ name }) => !SWEEP_OPTIONS.has(name)));
    return { options, steps, ordered, lone: ordered && steps.length === 1 };
  }
  const source = path === '-' ? undefined : resolve(path);
  const stream = options.stream ? (await import('./stream.ts')).openStream(path, steps, context) : undefined;
  return { options, steps: stream ? [] : steps, flags, lone: false, ordered: false, source, stream };
}

/** The step options of a command line that names a file of steps. It may have nothing else. */
function flagsBeside(path: string, typed: TypedStep[], options: RunOptions): RawOption[] {
  if (options.file && options.commands) throw new Refusal('-f and --commands exclude each other. Keep one.');
  const stray = typed[0]?.command[0] ?? (typed.length > 1 ? options.separator : undefined);
  if (stray === undefined) return typed[0]?.options ?? [];
  throw new Refusal(
    `the steps come from ${sourceName(path)}, so ${shown(stray)} has no place. Move it into the file.`,
  );
}

/** A stream has no lines yet, so a sample stands for them. */
async function fromFile(path: string, options: RunOptions, problems: Problems): Promise<WrittenSteps> {
  const name = sourceName(path);
  if (options.stream)
    return { steps: [{ place: name, label: 'each line', command: 'true', options: [], after: [] }] };
  if (options.commands) return { steps: parseCommandList(await readInput(path, 'commands'), name) };
  return (await import('./step-file.ts')).parseStepFile(await readInput(path, 'data'), name, problems);
}

function refuseMisusedStream({ stream, commands, together }: RunOptions): void {
  if (stream && !commands) throw new Refusal('--stream reads lines from --commands. Add --commands -.');
  if (stream && together)
    throw new Refusal(
      '--together needs all steps at the start, and --stream takes them one by one. Keep one.',
    );
}

function fromCommandLine(typed: TypedStep[], separator: string): WrittenSteps {
  const steps = typed.map(({ command, options }, index) => {
    const place = typed.length > 1 ? `step ${index + 1}` : 'the step';
    if (command[0]) return { place, command, options, after: [] };
    throw new Refusal(
      typed.length > 1
        ? `${place} has no command. Put one on each side of ${separator}.`
        : 'there is no command to run. Try: costep run -n 2 hostname',
    );
  });
  return { steps };
}

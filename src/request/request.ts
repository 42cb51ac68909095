import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { readText, sourceName, splitLines } from '../base/files.ts';
import { LIMITS } from '../base/limits.ts';
import { shown } from '../base/words.ts';
import type { WrittenStep } from './argv.ts';
import { type RunOptions, SWEEP_OPTIONS } from './options.ts';
import { Problems } from './problems.ts';
import type { RawOption } from './raw-options.ts';
import { expandSteps } from './steps.ts';
import { readSweepFiles } from './sweep-files.ts';
import type { StepRequest, Template } from './template.ts';

export interface Request {
  options: RunOptions;
  steps: StepRequest[];
  /** The only step of a command line. It is transparent, and takes the job's task count by default. */
  lone: boolean;
  /** Steps written one by one on a command line start in that order; others may be reordered to pack well. */
  ordered: boolean;
  /** The file that the steps came from, if they did. */
  source?: string;
  /** What is allowed, but probably not meant. */
  warnings?: string[];
}

/** Reads the steps from wherever the command line says they are. */
export async function readRequest(
  written: WrittenStep[],
  options: RunOptions,
  settings: RawOption[],
): Promise<Request> {
  const problems = new Problems();
  const expand = async (templates: Template[], flags: RawOption[]) => {
    await readSweepFiles(templates, flags, problems);
    const steps = expandSteps(templates, settings, flags, problems);
    return { options, steps, warnings: [...problems.warnings] };
  };
  const path = options.file ?? options.commands;
  if (path === undefined) {
    const expanded = await expand(fromCommandLine(written, options.separator), []);
    const ordered = written.every((step) => step.options.every(({ name }) => !SWEEP_OPTIONS.has(name)));
    return { ...expanded, ordered, lone: ordered && expanded.steps.length === 1 };
  }
  if (options.file && options.commands) throw new Refusal('-f and --commands exclude each other. Keep one.');
  const stray = written[0]?.command[0] ?? (written.length > 1 ? options.separator : undefined);
  if (stray !== undefined) {
    throw new Refusal(
      `the steps come from ${sourceName(path)}, so ${shown(stray)} has no place. Move it into the file.`,
    );
  }
  const text = await readText(path, LIMITS.stepFileBytes);
  const templates = options.file
    ? (await import('./step-file.ts')).parseStepFile(text, sourceName(path), problems)
    : fromCommandList(text, sourceName(path));
  const expanded = await expand(templates, written[0]?.options ?? []);
  return { ...expanded, lone: false, ordered: false, source: path === '-' ? undefined : resolve(path) };
}

function fromCommandLine(written: WrittenStep[], separator: string): Template[] {
  return written.map(({ command, options }, index) => {
    const place = written.length > 1 ? `step ${index + 1}` : 'the step';
    if (command[0]) return { place, command, options, after: [] };
    throw new Refusal(
      written.length > 1
        ? `${place} has no command. Put one on each side of ${separator}.`
        : 'there is no command to run. Try: costep run -n 2 hostname',
    );
  });
}

/** One command a line. A backslash at the end of a line continues it, as in a script. */
function fromCommandList(text: string, file: string): Template[] {
  const templates: (Template & { command: string })[] = [];
  splitLines(text).forEach((line, index) => {
    const last = templates.at(-1);
    if (last && /(?<!\\)(\\\\)*\\$/.test(last.command)) last.command += `\n${line}`;
    else if (!/^\s*(#|$)/.test(line)) {
      templates.push({
        place: `${file}:${index + 1}`,
        label: `line-${index + 1}`,
        command: line,
        options: [],
        after: [],
      });
    }
  });
  if (templates.length === 0) throw new Refusal(`${file} holds no command. Write one shell command a line.`);
  return templates;
}

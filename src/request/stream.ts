import { constants, createReadStream, fstatSync, openSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { Refusal, reasonOf } from '../base/errors.ts';
import { isFolder, sourceName } from '../base/files.ts';
import { type StreamedCommand, streamedCommands } from './command-stream.ts';
import { isSaved } from './input.ts';
import type { RawOption } from './options/raw.ts';
import type { RunOptions } from './options/table.ts';
import { Problems } from './problems.ts';
import type { StepRequest } from './step-request.ts';
import { expandSteps } from './steps.ts';
import { readSweepFiles } from './sweeps/files.ts';
import { SetValues } from './sweeps/set-values.ts';
import { templateReader } from './templates/files.ts';

/** The steps of `--commands --stream`, which arrive while the run goes on. */
export interface Stream {
  /** "standard input", or the file. */
  name: string;
  /** What any one line will ask for, so that a wrong option is refused before the first arrives. */
  samples: StepRequest[];
  commands(): AsyncIterable<StreamedCommand>;
  /** One step, or several under a sweep. Their indexes start at 0. */
  expand(command: StreamedCommand): StepRequest[];
  close(): void;
}

export async function openStream(
  path: string,
  { set: values }: RunOptions,
  settings: RawOption[],
  flags: RawOption[],
): Promise<Stream> {
  const name = sourceName(path);
  const sample = { place: name, label: 'each line', command: 'true', options: [], after: [] };
  const problems = new Problems();
  const set = new SetValues(values, [], problems);
  const context = { settings, flags, set, readTemplate: templateReader(), env: process.env };
  await readSweepFiles([sample], flags, set, problems);
  const samples = expandSteps([sample], context, problems, false);
  const input = path === '-' ? process.stdin : openInput(path);
  return {
    name,
    samples,
    commands: () => streamedCommands(input, name, isSaved(path)),
    expand(command) {
      if (command.fault) throw new Refusal(`${command.place}: ${command.fault}`);
      return expandSteps([command], context, new Problems(), false).map((step) => numbered(step, command));
    },
    close: () => input.destroy(),
  };
}

/** `-J` names every line alike, so each gets its number. `--resume` still knows it by its command. */
function numbered(step: StepRequest, { line }: StreamedCommand): StepRequest {
  return step.named ? { ...step, name: `${step.name}-${line}`, named: false } : step;
}

function openInput(path: string): Readable {
  if (isFolder(path)) throw new Refusal(`${path} is a folder. Give a file, a FIFO, or - for standard input.`);
  try {
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    // A thread that waits on a FIFO would keep costep from exiting.
    return fstatSync(fd).isFIFO() ? new Socket({ fd, writable: false }) : createReadStream(path, { fd });
  } catch (error) {
    throw new Refusal(`cannot read ${path}: ${reasonOf(error)}.`);
  }
}

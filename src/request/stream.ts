import { constants, createReadStream, fstatSync, openSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { Refusal, reasonOf } from '../base/errors.ts';
import { isFolder, sourceName } from '../base/files.ts';
import { type StreamedCommand, streamedCommands } from './command-stream.ts';
import type { ExpansionContext } from './expansion.ts';
import { isSaved } from './input.ts';
import { Problems } from './problems.ts';
import type { StepRequest } from './step-request.ts';
import { expandSteps } from './steps.ts';

/** The steps of `--commands --stream`, which arrive while the run goes on. */
export interface CommandStream {
  /** "standard input", or the file. */
  name: string;
  /** What any one line will ask for, so that a wrong option is refused before the first arrives. */
  samples: StepRequest[];
  commands(): AsyncIterable<StreamedCommand>;
  /** One step, or several under a sweep. Their indexes start at 0. */
  expand(command: StreamedCommand): StepRequest[];
  close(): void;
}

export function openStream(path: string, samples: StepRequest[], context: ExpansionContext): CommandStream {
  const name = sourceName(path);
  const input = path === '-' ? process.stdin : openInput(path);
  return {
    name,
    samples,
    commands: () => streamedCommands(input, name, isSaved(path)),
    expand(command) {
      if (command.fault) throw new Refusal(`${command.place}: ${command.fault}`);
      const steps = expandSteps([command], { ...context, problems: new Problems() }, false);
      // `-J` names every line alike, so each gets its number. `--resume` still knows it by its command.
      return steps.map((step) =>
        step.named ? { ...step, name: `${step.name}-${command.line}`, named: false } : step,
      );
    },
    close: () => input.destroy(),
  };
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

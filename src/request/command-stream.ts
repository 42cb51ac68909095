import { isUtf8 } from 'node:buffer';
import { Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { CommandList, cutShort, type ListedCommand } from './command-list.ts';
import { tooLong } from './filling/command.ts';

const NEWLINE = 10;

export type StreamedCommand = ListedCommand & {
  /** Why it cannot be run. */
  fault?: string;
};

/**
 * Each command as soon as its last line has arrived. Input is read only as fast as the caller asks. Only a saved
 * file may end inside a command.
 */
export async function* streamedCommands(
  input: AsyncIterable<Buffer>,
  file: string,
  isSaved: boolean,
): AsyncGenerator<StreamedCommand> {
  const list = new CommandList(file);
  let fault: string | undefined;
  let bytes = 0;
  const completed = (commands: ListedCommand[], isCutShort?: boolean) =>
    commands.map((one) => ({ ...one, fault: isCutShort && !isSaved ? cutShort(one.command) : fault }));
  try {
    for await (const { line, isCutShort } of linesOf(input)) {
      bytes += line.length;
      fault ??= faultIn(line, bytes);
      const text = line.toString().replace(/^\uFEFF|\r$/g, '');
      // Of a command that is too long only the ends of its lines matter, since they may continue it.
      yield* completed(
        list.add(bytes > LIMITS.wordBytes && list.isContinued ? text.slice(-2) : text),
        isCutShort,
      );
      if (!list.isContinued) [fault, bytes] = [undefined, 0];
    }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // A directive bears on all the lines below it, so none of them is read.
    const fault = error.message;
    yield { place: 'no more is read', label: 'input', line: 0, command: '', options: [], after: [], fault };
  }
  yield* completed(list.end(), true);
}

function faultIn(line: Buffer, bytes: number): string | undefined {
  if (bytes > LIMITS.wordBytes) return tooLong('the command');
  return isUtf8(line) ? undefined : 'the line is not UTF-8 text. Write it as UTF-8.';
}

/** A line past the limit loses its middle. */
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<{ line: Buffer; isCutShort?: true }> {
  let begun: Buffer = Buffer.alloc(0);
  const joined = (more: Buffer) => {
    const line = Buffer.concat([begun, more]);
    return line.length > 2 * LIMITS.wordBytes
      ? Buffer.concat([line.subarray(0, LIMITS.wordBytes), line.subarray(-LIMITS.wordBytes)])
      : line;
  };
  for await (const chunk of input) {
    let from = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, from)) {
      yield { line: joined(chunk.subarray(from, end)) };
      begun = Buffer.alloc(0);
      from = end + 1;
    }
    begun = joined(chunk.subarray(from));
  }
  if (begun.length > 0) yield { line: begun, isCutShort: true };
}

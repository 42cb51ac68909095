import { isUtf8 } from 'node:buffer';
import { CommandList, type ListedCommand, type ListWarning, MOST_COMMAND_BYTES } from './command-list.ts';

const NEWLINE = 10;

export type StreamedCommand = ListedCommand & {
  /** Why it cannot be run. */
  fault?: string;
  /** The input ended with no line end behind it, or behind a backslash that continues it. */
  isCutShort?: true;
};

/** Each command as soon as its last line has arrived. Input is read only as fast as the caller asks. */
export async function* streamedCommands(
  input: AsyncIterable<Buffer>,
  file: string,
  warn: ListWarning,
): AsyncGenerator<StreamedCommand> {
  const list = new CommandList(file, warn);
  let fault: string | undefined;
  let bytes = 0;
  for await (const { line, isCutShort } of linesOf(input)) {
    bytes += line.length;
    fault ??= faultIn(line, bytes);
    const text = line.toString().replace(/^\uFEFF|\r$/g, '');
    // Of a command that is too long only the ends of its lines matter, since they may continue it.
    for (const command of list.add(bytes > MOST_COMMAND_BYTES && list.isContinued ? text.slice(-2) : text))
      yield { ...command, fault, isCutShort };
    if (!list.isContinued) [fault, bytes] = [undefined, 0];
  }
  for (const command of list.end()) yield { ...command, fault, isCutShort: true };
}

function faultIn(line: Buffer, bytes: number): string | undefined {
  if (bytes > MOST_COMMAND_BYTES)
    return `the command is longer than ${MOST_COMMAND_BYTES / 1024} KiB. Put it in a script.`;
  if (line.includes(0)) return 'the command holds a NUL character. Remove it.';
  return isUtf8(line) ? undefined : 'the line is not UTF-8 text. Write it as UTF-8.';
}

/** A line past the limit loses its middle. */
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<{ line: Buffer; isCutShort?: true }> {
  let begun: Buffer = Buffer.alloc(0);
  const joined = (more: Buffer) => {
    const line = Buffer.concat([begun, more]);
    return line.length > 2 * MOST_COMMAND_BYTES
      ? Buffer.concat([line.subarray(0, MOST_COMMAND_BYTES), line.subarray(-MOST_COMMAND_BYTES)])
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

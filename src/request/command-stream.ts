import { isUtf8 } from 'node:buffer';
import { CommandList, type ListedCommand } from './command-list.ts';

/** Linux takes 128 KiB in one argument, and the wrapper needs some of it. */
const MOST_BYTES = 100 * 1024;
const NEWLINE = 10;

/** `fault` says why it cannot be run. */
export type StreamedCommand = ListedCommand & { fault?: string };

/** Each command as soon as its last line has arrived. Input is read only as fast as the caller asks. */
export async function* streamedCommands(
  input: AsyncIterable<Buffer>,
  file: string,
): AsyncGenerator<StreamedCommand> {
  const list = new CommandList(file);
  let fault: string | undefined;
  let bytes = 0;
  for await (const line of linesOf(input)) {
    bytes += line.length;
    fault ??= faultIn(line, bytes);
    const text = line.toString().replace(/^\uFEFF|\r$/g, '');
    // Of a command that is too long only the ends of its lines matter, since they may continue it.
    for (const command of list.add(bytes > MOST_BYTES && list.isContinued ? text.slice(-2) : text))
      yield { ...command, fault };
    if (!list.isContinued) [fault, bytes] = [undefined, 0];
  }
  for (const command of list.end()) yield { ...command, fault };
}

function faultIn(line: Buffer, bytes: number): string | undefined {
  if (bytes > MOST_BYTES) return `the command is longer than ${MOST_BYTES / 1024} KiB. Put it in a script.`;
  if (line.includes(0)) return 'the command holds a NUL character. Remove it.';
  return isUtf8(line) ? undefined : 'the line is not UTF-8 text. Write it as UTF-8.';
}

/** A line past the limit loses its middle. */
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let begun: Buffer = Buffer.alloc(0);
  const joined = (more: Buffer) => {
    const line = Buffer.concat([begun, more]);
    return line.length > 2 * MOST_BYTES
      ? Buffer.concat([line.subarray(0, MOST_BYTES), line.subarray(-MOST_BYTES)])
      : line;
  };
  for await (const chunk of input) {
    let from = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, from)) {
      yield joined(chunk.subarray(from, end));
      begun = Buffer.alloc(0);
      from = end + 1;
    }
    begun = joined(chunk.subarray(from));
  }
  if (begun.length > 0) yield begun;
}

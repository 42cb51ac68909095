import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { EXIT, errorCode, Refusal, reasonOf } from './errors.ts';
import { signalCode } from './signals.ts';

/** Standard output holds only the result that was asked for. */
export function print(lines: string[]): void {
  process.stdout.write(`${lines.join('\n')}\n`);
}

export function printJson(value: object): void {
  print([JSON.stringify(value, null, process.stdout.isTTY ? 2 : 0)]);
}

/** For JSON that comes as pieces of text. */
export function printJsonPieces(pieces: Iterable<string>): void {
  if (process.stdout.isTTY) printJson(JSON.parse([...pieces].join('')));
  else {
    for (const text of inLargePieces(pieces)) process.stdout.write(text);
    print([]);
  }
}

/** A slow reader slows the making of the pieces, so that the text is never in memory whole. */
export async function printPieces(pieces: Iterable<string>): Promise<void> {
  for (const text of inLargePieces(pieces)) await printBytes(text);
}

/** Settles once they are written. If the reader has left, costep ends as other programs do by SIGPIPE. */
export function printBytes(bytes: Buffer | string): Promise<void> {
  return new Promise((done, fail) =>
    process.stdout.write(bytes, (error) => {
      if (errorCode(error) === 'EPIPE') process.exit(signalCode('SIGPIPE'));
      if (error) fail(new Refusal(`cannot write standard output: ${reasonOf(error)}.`, EXIT.cannotWrite));
      else done();
    }),
  );
}

function* inLargePieces(pieces: Iterable<string>): Generator<string> {
  let text = '';
  for (const piece of pieces) {
    text += piece;
    if (text.length < 2 ** 16) continue;
    yield text;
    text = '';
  }
  yield text;
}

export function writeResult(path: string, text: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  } catch (error) {
    throw new Refusal(`cannot write ${path}: ${reasonOf(error)}.`, EXIT.cannotWrite);
  }
}

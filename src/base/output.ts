import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { EXIT, Refusal, reasonOf } from './errors.ts';

/** Standard output holds only the result that was asked for. */
export function print(lines: string[]): void {
  process.stdout.write(`${lines.join('\n')}\n`);
}

export function printJson(value: object): void {
  print([JSON.stringify(value, null, process.stdout.isTTY ? 2 : 0)]);
}

/** For JSON that comes as pieces of text. */
export function printJsonPieces(pieces: Iterable<string>): void {
  if (process.stdout.isTTY) {
    printJson(JSON.parse([...pieces].join('')));
    return;
  }
  let text = '';
  for (const piece of pieces) {
    text += piece;
    if (text.length < 2 ** 16) continue;
    process.stdout.write(text);
    text = '';
  }
  print([text]);
}

export function writeResult(path: string, text: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  } catch (error) {
    throw new Refusal(`cannot write ${path}: ${reasonOf(error)}.`, EXIT.cannotWrite);
  }
}

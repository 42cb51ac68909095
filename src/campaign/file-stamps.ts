import type { FileStamp } from '../record/entries.ts';

/** `null` is a file that is not there, and `undefined` one of which nothing is known. */
export function isSameFile(a?: FileStamp | null, b?: FileStamp | null): boolean {
  if (!a || !b) return a === null && b === null;
  return a.hash && b.hash ? a.hash === b.hash : isUntouched(a, b);
}

export function isUntouched(a: FileStamp, b: FileStamp): boolean {
  return a.bytes === b.bytes && a.modified === b.modified;
}

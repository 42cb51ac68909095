import { hash } from 'node:crypto';

/** A hash that the type checker tells from hashes of other things. */
export type Digest<Of extends string> = string & { readonly digestOf: Of };

export const DIGEST_LENGTH = 16;

export function digest<T extends string = string>(value: unknown): T {
  return digestOfText(JSON.stringify(value));
}

export function digestOfText<T extends string = string>(text: string): T {
  return hash('sha256', text, 'base64url').slice(0, DIGEST_LENGTH) as T;
}

import type { Environment } from './tool.ts';

/** Node.js puts U+FFFD for the bytes of an argument or a variable that are not UTF-8. */
export function isSpoilt(text: string | undefined): boolean {
  return text?.includes('\ufffd') ?? false;
}

export function spoiltVariables(env: Environment): string[] {
  return Object.keys(env).filter((name) => isSpoilt(env[name]));
}

/** Where ranks find bash. A full path still works when a step's environment has no PATH. */
export const BASH = '/bin/bash';

/**
 * `--posix` skips BASH_ENV and `--norc` skips the ~/.bashrc that bash reads when its input is a socket.
 * Under `-p` it takes no function and no option from the environment, so a user's function named `read` cannot
 * change it. Unlike dash, it passes exported functions such as `module` on.
 */
export function bashCommand(script: string, ...words: string[]): string[] {
  return [BASH, '--posix', '--norc', '-p', '-c', script, ...words];
}

/** One word of a shell command, whatever it holds. */
export function quote(word: string): string {
  return isPlainWord(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function commandLine(words: readonly string[]): string {
  return words.map(quote).join(' ');
}

/** True of a word that means itself to a shell, inside any quotes or none. */
export function isPlainWord(word: string): boolean {
  return /^[\w.,:+@%/=-]+$/.test(word);
}

/** Text to put into a script, in front of the character at `at`, or in place of `length` characters there. */
export interface Edit {
  at: number;
  length?: number;
  text: string;
}

/** Edits at one place keep their order. */
export function edited(script: string, edits: readonly Edit[]): string {
  let [result, from] = ['', 0];
  for (const { at, length = 0, text } of edits.toSorted((a, b) => a.at - b.at)) {
    result += script.slice(from, at) + text;
    from = at + length;
  }
  return result + script.slice(from);
}

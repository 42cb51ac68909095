import { closeSync } from 'node:fs';
import type { Writable } from 'node:stream';
import { isatty } from 'node:tty';
import { statOf } from '../base/processes.ts';

/** A shell's `fg` sends no signal to a job that is running. */
const FOREGROUND_POLL_MS = 200;

/** Whether costep may read its terminal. True if it has none. */
export function isInForeground(): boolean {
  const self = statOf(process.pid);
  return !self || self.terminalGroup < 0 || self.terminalGroup === self.group;
}

/**
 * To be called as costep exits. Node.js would put back the terminal's modes as it found them, which after `costep ... &`
 * are those of the shell's line editor, with no echo. It passes over a descriptor that is closed.
 */
export function leaveTerminalAlone(): void {
  for (const descriptor of [0, 1, 2]) if (isatty(descriptor)) closeSync(descriptor);
}

/**
 * Copies costep's input to `inputs`, and from a terminal only while costep is in the foreground. A child in a session of
 * its own would go on reading what is typed at the shell. Returns the function that ends it.
 */
export function relayInput(inputs: readonly Writable[]): () => void {
  const { stdin } = process;
  stdin.setMaxListeners(0);
  for (const input of inputs) stdin.pipe(input);
  const unpipe = () => {
    for (const input of inputs) stdin.unpipe(input);
  };
  if (!isatty(0)) return unpipe;
  const follow = () => void (isInForeground() ? stdin.resume() : stdin.pause());
  const timer = setInterval(follow, FOREGROUND_POLL_MS);
  const unwatch = aroundSuspension(() => stdin.pause(), follow);
  follow();
  return () => {
    clearInterval(timer);
    unwatch();
    unpipe();
  };
}

/** Runs `before` when Ctrl-Z suspends costep, and `after` when it goes on. Returns the function that ends this. */
export function aroundSuspension(before: () => void, after: () => void): () => void {
  let isWatching = true;
  const suspend = () => {
    before();
    // A paused stream stops reading a tick later.
    setImmediate(() => {
      process.kill(process.pid, 'SIGTSTP');
      if (!isWatching) return;
      process.once('SIGTSTP', suspend);
      after();
    });
  };
  process.once('SIGTSTP', suspend);
  return () => {
    isWatching = false;
    process.off('SIGTSTP', suspend);
  };
}

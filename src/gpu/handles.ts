import type { AttemptHandle } from '../engine/ports.ts';

/** A handle that does what `own` says, and otherwise what the `current` one does. */
export function forwardTo(current: () => AttemptHandle, own: Partial<AttemptHandle>): AttemptHandle {
  return {
    get processes() {
      return current().processes;
    },
    get isWitnessed() {
      return current().isWitnessed;
    },
    get command() {
      return current().command;
    },
    isQueued: () => current().isQueued?.() ?? false,
    signal: (signal) => current().signal(signal),
    kill: () => current().kill(),
    lastOutputAt: () => current().lastOutputAt(),
    inspect: (...args) => current().inspect(...args),
    ...own,
  };
}

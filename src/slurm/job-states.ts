/** Steps can start in such a job, now or once it is resumed. */
export function holdsNodes(state: string): boolean {
  return /^(RUNNING|CONFIGURING|SUSPENDED|RESIZING|SIGNALING|STOPPED)$/.test(state);
}

/** A job that is COMPLETING, or in a state that is not known here, may still have processes. */
export function hasEnded(state: string): boolean {
  return /^(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|REVOKED|TIMEOUT)$/.test(
    state,
  );
}

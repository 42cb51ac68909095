/**
 * Slurm numbers steps in the order it grants them, so costep finds its own by name: the user's name,
 * "~", and the id of the claim. A nested step's id is its parent's, ".", and its own.
 */
export function slurmStepName(name: string, claim: string): string {
  return `${name.replace(/[^\w.+=-]/g, '_').slice(0, 48)}~${claim}`;
}

export function claimInStepName(stepName: string): string | undefined {
  return /~((?:[a-z0-9]{6}-\d+\.?)+)$/.exec(stepName)?.[1];
}

export function withoutClaim(stepName: string): string {
  return claimInStepName(stepName) ? stepName.slice(0, stepName.lastIndexOf('~')) : stepName;
}

/** The claim itself, then each claim that it is nested in. */
export function lineage(claim: string): string[] {
  const parts = claim.split('.');
  return parts.map((_, i) => parts.slice(0, parts.length - i).join('.'));
}

/** costep's own helper steps. They hold nothing, and count in no verdict. */
export const PROBE_NAME = 'costep-probe';
/** The steps that run packed steps. Those hold the claims. */
export const WORKER_NAME = 'costep-worker';

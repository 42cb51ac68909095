import { claimInStepName, lineage, PROBE_NAME, WORKER_NAME } from '../base/step-names.ts';
import type { RunningStep } from '../slurm/scontrol.ts';

/** The running steps that no claim accounts for. `enclosing` is the step that costep runs in. */
export function foreignSteps(
  running: RunningStep[],
  claims: Pick<ReadonlySet<string>, 'has'>,
  enclosing?: string,
): RunningStep[] {
  return running.filter(({ id, name }) => {
    const claim = claimInStepName(name);
    const isKnown = claim !== undefined && lineage(claim).some((one) => claims.has(one));
    const isHelper = name.startsWith(PROBE_NAME) || name.startsWith(WORKER_NAME);
    return !isKnown && !isHelper && !id.endsWith(`.${enclosing}`);
  });
}

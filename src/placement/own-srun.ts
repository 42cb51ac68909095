import type { Allocation } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { sum } from '../base/lists.ts';
import { BASH } from '../base/shell.ts';
import type { StepRequest } from '../request/step-request.ts';
import type { NodeSet } from './node-set.ts';
import { usesGpus } from './shape.ts';
import type { Step } from './step.ts';

/** srun where a command starts, perhaps behind variables or a word such as `time`. */
const SRUN_COMMAND =
  /(?:^|[;&|(`{\n])\s*(?:(?:\w+=\S*|then|do|else|time|exec|env|nice|timeout \S+)\s+)*(?:\S*\/)?srun\s/;

export const DROP_SRUN =
  "Drop srun, and give its options to costep: it then places each step's ranks itself.";

/** Such a step's own srun needs resources beside those that the step holds. */
export function callsSrun({ command }: StepRequest): boolean {
  const [program = '', , flag, script = ''] = command;
  if (program !== BASH || flag !== '-c') return /(^|\/)srun$/.test(program);
  return script.includes('srun') && SRUN_COMMAND.test(script);
}

/** From 22.05 these steps are shared, and hold nothing against their sruns. Before, they must leave room for them. */
export function refuseSrunDeadlock(steps: Step[], { kind, release }: Allocation, nodeSet: NodeSet): void {
  if (kind === 'local' || release.sharesAll) return;
  const callers = steps.filter(callsSrun);
  const [first] = callers;
  const cpus = sum(callers, ({ shape }) => shape.ranks * shape.cpusPerRank);
  if (!first || (cpus <= nodeSet.cpus / 2 && !callers.some(({ shape }) => usesGpus(shape)))) return;
  throw new Refusal(
    `${first.name} calls srun, which under Slurm ${release.version} would wait for ever for what the steps themselves hold. ${DROP_SRUN}`,
  );
}

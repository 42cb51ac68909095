import { Refusal } from '../../base/errors.ts';
import type { Environment } from '../../base/tool.ts';
import type { Step } from '../../placement/step.ts';
import type { Binding } from './binding.ts';
import { isOpenMpi, type MpiFlavour } from './flavours.ts';
import { parseOptions } from './options.ts';
import { type MpirunRequest, requestOf } from './request.ts';

/** One start of mpirun: for `--launcher mpirun`, for a line under the shim, or for a line in a step's script. */
export interface MpirunCall {
  program: string;
  request: MpirunRequest;
  /** What costep tells mpirun: each rank's node, how many ranks each node gets, or nothing beyond the line's own words. */
  hosts: 'by-rank' | 'by-count' | 'own';
  /** How costep binds the ranks. Where it is absent, mpirun does so as it would alone. */
  binding?: Binding;
  /** Present for a line of the user's, whose ranks must see what they would under plain mpirun. */
  line?: {
    /** It chooses its GPUs by itself. */
    keepsGpus: boolean;
    /** The command of a rank that has taken its place, and must get these variables back. */
    rankCommand: (restored: Environment) => string[];
  };
}

const MAPPING = /^--?(map-by|rank-by|n?pernode|npersocket)(=|$)/;

/** The call of a step under `--launcher mpirun`. It refuses a `--launcher-arg` that costep cannot follow. */
export function callOfStep(step: Step): MpirunCall {
  const { options, shape, command } = step;
  const flavour = step.launcher as MpiFlavour;
  const words = ['-n', String(shape.ranks), ...(options['launcher-arg'] ?? [])];
  const request = requestOf({ options: parseOptions(words, flavour), command }, flavour, {});
  const { cpusPerRank = 0, binding } = request;
  if (cpusPerRank > shape.cpusPerRank)
    throw new Refusal(`it binds each rank to ${cpusPerRank} CPUs, and the step has no -c${cpusPerRank}`);
  const isUnbound = request.options.some(({ topic, values }) => topic === 'binding' && values[0] === 'none');
  return {
    program: options.mpirun,
    request: { ...request, perNode: undefined, mapping: 'slot' },
    hosts: mapsItself(step) ? 'by-count' : 'by-rank',
    binding: isUnbound ? undefined : binding,
  };
}

/** mpirun decides which rank goes where, and costep only how many go to each node. */
export function mapsItself({ launcher, options }: Step): boolean {
  const hasMapping = () => options['launcher-arg']?.some((word) => MAPPING.test(word));
  return Boolean(options['calls-mpirun'] || (isOpenMpi(launcher) && hasMapping()));
}

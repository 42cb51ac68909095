import { type Environment, valuesOf } from '../../base/tool.ts';
import type { RunSpec } from '../../launchers/launcher.ts';
import { rankWords } from '../../launchers/mpirun/flavours.ts';
import { reportRedirection } from '../../launchers/report-files.ts';
import { VISIBLE } from '../../launchers/wrapper.ts';
import { piecesOf } from '../../shell/pieces.ts';
import { piece } from '../../shell/scripts.ts';
import { becoming, isolatedBash } from '../../shim/become.ts';
import source from './rank.sh';

const ownPiece = piecesOf(source);
const LOCALS = 'p i all list host cpus devices claim visible each COSTEP_RANK';
/** The shell that binds a rank sets these. Its copies of `*_VISIBLE_DEVICES` stay, to keep a container to the line's GPUs. */
const RANK_VARIABLES = [
  ...['COSTEP_RANK', 'COSTEP_LOCAL_RANK', 'COSTEP_GPU'],
  ...['GPU_DEVICE_ORDINAL', 'ZE_AFFINITY_MASK'].flatMap((name) => [
    `APPTAINERENV_${name}`,
    `SINGULARITYENV_${name}`,
  ]),
];

/**
 * The command of a rank that reports, and then is the user's program just as srun or mpirun would have started it,
 * with the variables in `restored`. `reportsTo` is a folder, in place of standard error.
 */
export function lineRankCommand(spec: RunSpec, restored: Environment, reportsTo?: string): string[] {
  const { step, watched } = spec;
  const isSrun = step.launcher === 'srun';
  const [rank] = isSrun ? ['$SLURM_PROCID'] : rankWords(step.launcher);
  // Where mpirun orders the ranks, only their own word tells where they are.
  const isWitness = watched.witness || !isSrun;
  // A shared line's ranks have been told their GPU by the shell that bound them.
  const findsGpu = step.shape.hold === 'exclusive';
  const report = [
    `claim=${watched.claim} each=${step.shape.gpusPerRank} COSTEP_RANK=${rank} visible=${VISIBLE}`,
    piece('find_host'),
    ...(isWitness ? [piece('find_devices')] : []),
    ...(isWitness && findsGpu ? ['local COSTEP_GPU', piece('find_own_gpu')] : []),
    `${piece(isWitness ? 'report_witness' : 'report_start')} ${reportsTo ? reportRedirection(reportsTo, step.shape.ranks) : '>&2'}`,
  ];
  const script = [
    `_costep() { local ${LOCALS}; ${report.join('; ')}; }`,
    '_costep',
    ...(isSrun ? [`_costep() { ${ownPiece('find_program')}; }`, '_costep "$1"'] : []),
    becoming({ ...restored, ...ownVariables(spec) }, isSrun ? '"$_costep_program" "${@:2}"' : '"$@"'),
  ];
  return isolatedBash(script.join('; '), ...step.command);
}

/** The ranks of a step's own line are ranks of costep's, and may call again. Any others see nothing of costep. */
function ownVariables({ step, watched, allocation, env }: RunSpec): Environment {
  if (allocation.inside?.claim)
    return {
      COSTEP_CLAIM: watched.claim,
      COSTEP_JOURNAL: watched.journal,
      COSTEP_SIZE: String(step.shape.ranks),
    };
  return step.shape.hold === 'shared' ? valuesOf(RANK_VARIABLES, env) : {};
}

import type { Environment } from '../../base/tool.ts';
import type { RunSpec } from '../../launchers/launcher.ts';
import { reportRedirection } from '../../launchers/report-files.ts';
import { VISIBLE } from '../../launchers/wrapper.ts';
import { piecesOf } from '../../shell/pieces.ts';
import { piece } from '../../shell/scripts.ts';
import { becoming, isolatedBash } from '../../shim/become.ts';
import source from './rank.sh';

const ownPiece = piecesOf(source);
const LOCALS = 'p i all list host cpus devices claim visible each COSTEP_RANK COSTEP_GPU';

/**
 * The command of a rank that reports, and then is the user's program just as Slurm would have started it.
 * It reports on standard error, or else into the folder `reportsTo`.
 */
export function wrapExactly({ step, watched }: RunSpec, restored: Environment, reportsTo?: string): string[] {
  const report = [
    `claim=${watched.claim} each=${step.shape.gpusPerRank} COSTEP_RANK=$SLURM_PROCID visible=${VISIBLE}`,
    piece('find_host'),
    ...(watched.witness ? [piece('find_devices'), piece('find_own_gpu')] : []),
    `${piece(watched.witness ? 'report_witness' : 'report_start')} ${reportsTo ? reportRedirection(reportsTo, step.shape.ranks) : '>&2'}`,
  ];
  const script = [
    `_costep() { local ${LOCALS}; ${report.join('; ')}; }`,
    '_costep',
    `_costep() { ${ownPiece('find_program')}; }`,
    '_costep "$1"',
    becoming(restored, '"$_costep_program" "${@:2}"'),
  ];
  return isolatedBash(script.join('; '), ...step.command);
}

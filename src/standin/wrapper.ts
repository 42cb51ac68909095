import { quote } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import type { RunSpec } from '../launchers/launcher.ts';
import { VISIBLE } from '../launchers/wrapper.ts';
import { piecesOf } from '../shell/pieces.ts';
import { piece } from '../shell/scripts.ts';
import { becoming, isolatedBash } from './become.ts';
import source from './rank.sh';

const ownPiece = piecesOf(source);
const LOCALS = 'p i all list host cpus devices claim visible each COSTEP_RANK COSTEP_GPU';

/**
 * The command of a rank that reports, and then is the user's program just as Slurm would have started it.
 * It reports on standard error, or else to the file `reportsTo` with its node's name appended.
 */
export function wrapExactly({ step, watched }: RunSpec, restored: Environment, reportsTo?: string): string[] {
  const report = [
    `claim=${watched.claim} each=${step.shape.gpusPerRank} COSTEP_RANK=$SLURM_PROCID visible=${VISIBLE}`,
    ...(watched.witness
      ? [piece('find_host'), piece('find_devices'), ownPiece('find_own_gpu'), piece('report_witness')]
      : [piece('report_start')]),
  ];
  const script = [
    `_costep() { local ${LOCALS}; ${report.join('; ')}; }`,
    reportsTo ? `_costep 2>/dev/null >>${quote(reportsTo)}."$SLURMD_NODENAME"` : '_costep >&2',
    `_costep() { ${ownPiece('find_program')}; }`,
    '_costep "$1"',
    becoming(restored, '"$_costep_program" "${@:2}"'),
  ];
  return isolatedBash(script.join('; '), ...step.command);
}

import devices from './devices.sh';
import gpus from './gpus.sh';
import line from './line.sh';
import mps from './mps.sh';
import { piecesOf } from './pieces.ts';
import probe from './probe.sh';
import rank from './rank.sh';
import reaper from './reaper.sh';

/** The function of this name in any of these files, as one line of bash. */
export const piece = piecesOf([devices, gpus, line, mps, probe, rank, reaper].join('\n'));

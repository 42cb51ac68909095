import devices from '../shell/devices.sh';
import { piecesOf } from '../shell/pieces.ts';
import gpus from './gpus.sh';
import mps from './mps/mps.sh';

/** The function of this name in any of these files, as one line of bash. */
export const piece = piecesOf([devices, gpus, mps].join('\n'));

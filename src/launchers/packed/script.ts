import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { piece } from '../../shell/scripts.ts';
import main from '../../shell/worker.sh';
import lane from '../../shell/worker-lane.sh';
import node from '../../shell/worker-node.sh';
import processes from '../../shell/worker-processes.sh';
import relay from '../../shell/worker-relay.sh';

/** The variables whose values a worker tells as it starts. */
const ASKED = ['SLURMD_NODENAME', 'SLURM_STEP_ID', 'SLURM_STEP_GPUS', ...GPU_VARIABLES];

/** bash reads a pipe a byte at a time, so the comments are left out. */
const CODE = [node, processes, relay, lane, main].join('\n').replace(/^\s*(#.*\n)*\s*/gm, '');

/** As the wrapper of an unpacked rank does it. */
const FIND_GPUS = `w_find_gpus() { local p i all list devices; ${piece('find_devices')}; ${piece('keep_one_amd_variable')}; w_devices=$devices; }`;

/** What a worker reads first. Sent this way, neither the secret nor pages of bash show in ps and sacct. */
export function workerScript(secret: string): string {
  return `w_mark=${secret}\nw_asked=(${ASKED.join(' ')})\n${FIND_GPUS}\n${CODE}\0`;
}

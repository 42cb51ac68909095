import { randomBytes } from 'node:crypto';
import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { BASH } from '../../base/shell.ts';
import { piece } from '../../shell/scripts.ts';
import main from '../../shell/worker.sh';
import lane from '../../shell/worker-lane.sh';
import node from '../../shell/worker-node.sh';
import processes from '../../shell/worker-processes.sh';
import relay from '../../shell/worker-relay.sh';

/** The variables whose values a worker tells as it starts. */
const ASKED = ['SLURMD_NODENAME', 'SLURM_STEP_ID', 'SLURM_STEP_GPUS', ...GPU_VARIABLES];

/** Every fork copies what the worker has in memory, so the comments are left out. */
const CODE = [node, processes, relay, lane, main].join('\n').replace(/^\s*(#.*\n)*\s*/gm, '');

/** As the wrapper of an unpacked rank does these. */
const SHARED_WITH_WRAPPER = [
  `w_find_gpus() { local p i all list devices; ${piece('find_devices')}; ${piece('keep_one_amd_variable')}; w_devices=$devices; }`,
  `w_read_cpus() { local i all cpus; ${piece('find_cpus')}; w_cpus=$cpus; }`,
];

const BOOTSTRAP = 'read -r w_size; read -r -N "$w_size" w_script; eval "$w_script"';

/** These would change how the worker's own bash runs, so only its tasks get them. */
export const FOR_TASKS_ONLY =
  /^(SHELLOPTS|BASHOPTS|BASH_(COMPAT|XTRACEFD)|POSIXLY_CORRECT|TMOUT|FUNCNEST|(GLOB|EXEC)IGNORE|GREP_OPTIONS|w_\w+)$/;

/**
 * Starts a worker, which reads its script from its input. With `-p` bash takes neither BASH_ENV nor exported functions,
 * and still hands them on. Every process of the worker inherits COSTEP_WORKER, by which it finds and kills them all.
 */
export function workerWords(): string[] {
  const id = randomBytes(6).toString('hex');
  return ['/usr/bin/env', `COSTEP_WORKER=${id}`, BASH, '--norc', '-p', '-c', BOOTSTRAP, 'costep-worker'];
}

/** What a worker reads first. Sent this way, neither the secret nor pages of bash show in ps and sacct. */
export function workerScript(secret: string, isSlurm: boolean): string {
  const script = [
    `w_mark=${secret}`,
    `w_flush_mark=$'\\376${secret} flush' w_end_mark=$'\\376${secret} end'`,
    isSlurm ? 'w_in_slurm=1 w_leftover_signal=KILL' : 'w_in_slurm= w_leftover_signal=TERM',
    `w_asked=(${ASKED.join(' ')})`,
    ...SHARED_WITH_WRAPPER,
    CODE,
  ].join('\n');
  return `${script.length}\n${script}`;
}

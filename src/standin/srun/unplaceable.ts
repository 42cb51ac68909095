import { Refusal } from '../../base/errors.ts';
import { statOf } from '../../base/processes.ts';
import { parseLine } from '../../placement/plain-srun/line.ts';
import { type SrunOptions, variablesFor } from '../../placement/plain-srun/options.ts';
import { JobRefusal } from '../../shim/job-refusal.ts';
import { jobIdIn } from '../../slurm/job.ts';

/** With these srun chooses nodes or counts ranks in ways that costep cannot follow, or there is nothing to claim. */
const SRUNS_OWN = `relative nodefile no-allocate het-group pack-group clusters
  ntasks-per-gpu ntasks-per-tres gpus-per-socket extra-node-info sockets-per-node cores-per-socket
  overlap overcommit external-launcher immediate test-only async pty`.split(/\s+/);

/** What mpirun starts through srun, one on each node. */
const MPI_DAEMON = /(^|\/)(orted|prted|(hydra_)?(pmi|bstrap)_proxy)$/;
const MPIRUN = /^(mpirun|mpiexec|orterun|prterun|prte$|hydra_)/;

/** Whether these words after `srun` come from an mpirun that is starting its daemons. */
export function isStartedByMpirun(words: readonly string[]): boolean {
  if (MPIRUN.test(statOf(process.ppid)?.command ?? '')) return true;
  try {
    return MPI_DAEMON.test(parseLine(words).command[0] ?? '');
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

/** Refuses a line that goes to the real srun whatever the job holds. `enclosing` is the step that it runs in. */
export function refuseUnplaceable(srunOptions: SrunOptions, enclosing: string | undefined): void {
  const { env, line } = srunOptions;
  const isOwnCluster = (name: string) =>
    name === 'clusters' && srunOptions.get(name) === env.SLURM_CLUSTER_NAME;
  const options = SRUNS_OWN.filter((name) => srunOptions.has(name) && !isOwnCluster(name));
  const stated = options.find((name) => srunOptions.isOnLine(name));
  const job = jobIdIn(env);
  const reasons: [applies: unknown, reason: string][] = [
    [!job, 'there is no allocation'],
    [(srunOptions.onLine('jobid') ?? job) !== job, 'it is for another job'],
    [line.command.length === 0 || srunOptions.get('mpi') === 'list', 'it starts nothing'],
    [line.command.includes(':'), 'it has several components'],
    [stated, `of --${stated}`],
  ];
  const reason = reasons.find(([applies]) => applies)?.[1];
  if (reason) throw new Refusal(reason);
  if (enclosing) throw new JobRefusal(`it runs inside step ${enclosing}`);
  const variable = variablesFor(...options).find((name) => env[name] !== undefined);
  if (variable) throw new JobRefusal(`${variable} is set`);
}

import { JobRefusal, Refusal, unlessRefused } from '../../base/errors.ts';
import { statOf } from '../../base/processes.ts';
import { parseSrunLine } from '../../placement/plain-srun/line.ts';
import { type SrunOptions, variablesFor } from '../../placement/plain-srun/options.ts';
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
  const program = unlessRefused(() => parseSrunLine(words).command[0]);
  return MPIRUN.test(statOf(process.ppid)?.command ?? '') || MPI_DAEMON.test(program ?? '');
}

/** Refuses a line that goes to the real srun whatever the job holds. `enclosing` is the step that it runs in. */
export function refuseUnplaceable(srunOptions: SrunOptions, enclosing: string | undefined): void {
  const { env, line } = srunOptions;
  const isOwnCluster = (name: string) =>
    name === 'clusters' && srunOptions.get(name) === env.SLURM_CLUSTER_NAME;
  const options = SRUNS_OWN.filter((name) => srunOptions.has(name) && !isOwnCluster(name));
  const stated = options.find((name) => srunOptions.isOnLine(name));
  const job = jobIdIn(env);
  if (!job) throw new Refusal('there is no allocation');
  if ((srunOptions.onLine('jobid') ?? job) !== job) throw new Refusal('it is for another job');
  if (line.command.length === 0 || srunOptions.get('mpi') === 'list') throw new Refusal('it starts nothing');
  if (line.command.includes(':')) throw new Refusal('it has several components');
  if (stated) throw new Refusal(`of --${stated}`);
  if (enclosing) throw new JobRefusal(`it runs inside step ${enclosing}`);
  const variable = variablesFor(...options).find((name) => env[name] !== undefined);
  if (variable) throw new JobRefusal(`${variable} is set`);
}

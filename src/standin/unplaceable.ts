import { enclosingStepIn, jobIdIn } from '../slurm/job.ts';
import type { SrunOptions } from './srun-options.ts';

/** With these srun chooses nodes or counts ranks in ways that costep cannot follow, or there is nothing to claim. */
const SRUNS_OWN = `relative nodefile no-allocate het-group pack-group clusters
  ntasks-per-gpu ntasks-per-tres gpus-per-socket extra-node-info sockets-per-node cores-per-socket
  overlap overcommit external-launcher immediate test-only async pty`.split(/\s+/);

/** What mpirun starts through srun, one on each node. */
const MPI_DAEMON = /(^|\/)(orted|prted|(hydra_)?(pmi|bstrap)_proxy)$/;
const MPIRUN = /^(mpirun|mpiexec|orterun|prterun|prte$|hydra_)/;

/** Why the line goes to the real srun whatever the job holds, if it does. `parent` is the name of the program that started it. */
export function whyUnplaceable(srunOptions: SrunOptions, parent: string): string | undefined {
  const { env, line } = srunOptions;
  const option = SRUNS_OWN.find((name) => srunOptions.has(name));
  const job = jobIdIn(env);
  const reasons: [applies: unknown, reason: string][] = [
    [!job, 'there is no allocation'],
    [(srunOptions.onLine('jobid') ?? job) !== job, 'it is for another job'],
    [line.command.length === 0 || srunOptions.get('mpi') === 'list', 'it starts nothing'],
    [line.command.includes(':'), 'it has several components'],
    [option, `of --${option}`],
    [MPIRUN.test(parent) || MPI_DAEMON.test(line.command[0] ?? ''), 'mpirun started it'],
    [enclosingStepIn(env), `it runs inside step ${job}.${enclosingStepIn(env)}`],
  ];
  return reasons.find(([applies]) => applies)?.[1];
}

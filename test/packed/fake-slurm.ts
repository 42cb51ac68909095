import { sh } from '../rig/local.ts';

/** A job of one node with four CPUs, whose srun is `fake-slurm/srun` and whose other tools do not answer. */
const FAKE_JOB = `mkdir .bin; for tool in scontrol squeue sacct scancel; do ln -s /bin/false .bin/$tool; done
  unset COSTEP_LOCAL; export PATH=$PROJECT/test/packed/fake-slurm:$PWD/.bin:$PATH COSTEP_VERIFY=off COSTEP_PACK=true
  export SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n1 SLURM_JOB_CPUS_PER_NODE=4 SLURM_NTASKS=4`;

/** Runs a script in which every step is packed, in the real worker, with no cluster. */
export function inFakeJob(script: string, files = {}) {
  return sh(`${FAKE_JOB}\n${script}`, files);
}

/** Saves the last run's steps for `resultsOf`. */
export const REPORT = 'costep report --json >report.json';

export function resultsOf(ran) {
  return Object.fromEntries(ran.folder.json('report.json').steps.map((step) => [step.name, step]));
}

/** What an expert writes before sruns that are to overlap. */
export const UNSET =
  'unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_NNODES SLURM_JOB_NUM_NODES SLURM_MEM_PER_NODE';

export const SRUN = 'srun --exact -c1 --gpus-per-task=1 --mem=0';

export const PARALLEL = 'parallel --will-cite -j12';

/** Starts all the commands with `&`. It fails when any does, which a bare `wait` would hide. */
export function allAtOnce(commands: string[]): string {
  const started = commands.map((command) => `${command} & pids+=($!)`);
  return [...started, 'for pid in ${pids[@]}; do wait $pid || exit; done'].join('\n');
}

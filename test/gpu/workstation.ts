import { sh } from '../rig/local.ts';

/** Total and free MiB, as an idle H100 has them. */
export const H100 = '81559 81079\n';

/** Runs a script beside the stand-ins for nvidia-smi, MPS and a CUDA program. */
export const withGpus = (gpus, script) =>
  sh(
    `unset CUDA_VISIBLE_DEVICES; export FAKE_GPUS=$PWD PATH=$PROJECT/test/programs/gpus:$PATH COSTEP_OVERCOMMIT=1
     export CUDA_MPS_PIPE_DIRECTORY=$PWD/site
     ${script}`,
    { gpus },
  );

/** The GPU of each attempt of a step that got its memory, and whether that was under MPS. */
export const heldBy = ({ folder }, step) =>
  folder
    .lines('held.log')
    .flatMap((line) => (line.startsWith(`${step} `) ? [line.slice(step.length + 1)] : []));

import { Refusal } from '../base/errors.ts';
import { most } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { firstMisfit } from '../placement/plan.ts';
import { Pool } from '../placement/pool.ts';
import { shortageOf } from '../placement/shortage.ts';
import { GpuPool } from '../supervise/gpu-pool.ts';
import { checkTogether, type Prepared } from './prepare.ts';

/** Measures the GPUs when a step has `--gpu-mem`, and refuses what no GPU could ever hold. */
export async function openGpuPool(prepared: Prepared, env: Environment): Promise<GpuPool | undefined> {
  const { steps, allocation, ground } = prepared;
  if (!steps.some(({ shape }) => shape.gpuMiB)) return undefined;
  const gpus = new GpuPool(allocation, ground, env);
  try {
    await gpus.measure();
    if (gpus.isBlind) {
      throw new Refusal(
        `--gpu-mem needs each GPU's free memory, but ${gpus.fault}. Mend that, or ask for whole GPUs with --gpus-per-task.`,
      );
    }
    if (gpus.fault) say(`${gpus.fault}; --gpu-mem uses only the GPUs that can be measured`);
    const empty = new Pool(ground, [], gpus.totals);
    const misfit = firstMisfit(steps, empty);
    if (misfit) {
      const { gpuMiB, ranks } = misfit.shape;
      const largest = most(ground.nodes, (node) => most(node.gpus, ({ id }) => gpus.totals(node.name, id)));
      const fact =
        gpuMiB > largest
          ? `on one GPU, and the largest has ${largest} MiB in all`
          : `for each of ${ranks} ranks, and the empty GPUs would hold ${shortageOf(empty, misfit.shape).places}`;
      throw new Refusal(`${misfit.name} can never fit: it needs ${gpuMiB} MiB ${fact}. Lower --gpu-mem.`);
    }
    checkTogether(prepared, gpus.totals);
    return gpus;
  } catch (error) {
    await gpus.close();
    throw error;
  }
}

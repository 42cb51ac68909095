import { Refusal } from '../base/errors.ts';
import { maxOf } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { firstMisfit } from '../placement/plan.ts';
import { Pool } from '../placement/pool.ts';
import { shortageOf } from '../placement/shortage.ts';
import { GpuMeter } from '../probe/gpu-meter.ts';
import { checkTogether, type Prepared } from './prepare.ts';

/** Measures the GPUs when a step has `--gpu-mem`, and refuses what no GPU could ever hold. */
export async function openGpuMeter(prepared: Prepared, env: Environment): Promise<GpuMeter | undefined> {
  const { allocation, nodeSet } = prepared;
  const steps = prepared.samples ?? prepared.steps;
  if (!steps.some(({ shape }) => shape.gpuMiB)) return undefined;
  const gpus = new GpuMeter(allocation, nodeSet, env);
  try {
    await gpus.measure();
    if (gpus.isBlind) {
      throw new Refusal(
        `--gpu-mem needs each GPU's free memory, but ${gpus.fault}. Mend that, or ask for whole GPUs with --gpus-per-task.`,
      );
    }
    if (gpus.fault) say(`${gpus.fault}; --gpu-mem uses only the GPUs that can be measured`);
    const empty = new Pool(nodeSet, [], gpus.totals);
    const misfit = firstMisfit(steps, empty);
    if (misfit) {
      const { gpuMiB, ranks } = misfit.shape;
      const largest = maxOf(nodeSet.nodes, (node) =>
        maxOf(node.gpus, ({ id }) => gpus.totals(node.name, id)),
      );
      const fact =
        gpuMiB > largest
          ? `on one GPU, and the largest has ${largest} MiB in all`
          : `for each of ${ranks} ranks, and the empty GPUs would hold ${shortageOf(empty, misfit.shape).fittingRanks}`;
      throw new Refusal(`${misfit.name} can never fit: it needs ${gpuMiB} MiB ${fact}. Lower --gpu-mem.`);
    }
    checkTogether(prepared, gpus.totals);
    return gpus;
  } catch (error) {
    await gpus.close();
    throw error;
  }
}

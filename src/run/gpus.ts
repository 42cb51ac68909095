import { Refusal } from '../base/errors.ts';
import { maxOf } from '../base/lists.ts';
import { learnLayouts, mayHaveNuma } from '../gpu/layout.ts';
import { GpuMeter } from '../gpu/meter.ts';
import { Daemons } from '../gpu/mps/daemons.ts';
import { withMps } from '../gpu/mps/steps.ts';
import { canSeeGpus, GpuProbes } from '../gpu/probes.ts';
import { GpuWatch } from '../gpu/watch.ts';
import type { Starter } from '../launchers/launcher.ts';
import { firstMisfit } from '../placement/plan.ts';
import { Pool } from '../placement/pool.ts';
import { claimsGpuMemory, sharesGpu } from '../placement/shape.ts';
import { shortageOf } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import { checkTogether, type Runnable } from './prepare.ts';

/** What a run does with its GPUs beside handing them out. */
export interface RunGpus {
  /** Present when a step claims GPU memory. */
  memory?: GpuMeter;
  /** Adds measuring and MPS to the function that starts an attempt. */
  around: (start: Starter['start']) => Starter['start'];
  close: () => Promise<void>;
}

/** Looks at the nodes as far as the steps need that, and refuses what no GPU could ever hold. */
export async function openGpus(prepared: Runnable, say: (text: string) => void): Promise<RunGpus> {
  const { allocation, nodeSet, env } = prepared;
  const steps = (prepared.samples ?? prepared.steps).filter(({ tooLarge }) => !tooLarge);
  const probes = new GpuProbes(allocation, env);
  const meter = new GpuMeter(probes, nodeSet);
  const isMeasured = canSeeGpus(allocation, env);
  const claimsMemory = steps.some(({ shape }) => claimsGpuMemory(shape));
  const daemons = steps.some(({ shape }) => shape.mps) ? new Daemons(probes, say) : undefined;
  const watch = new GpuWatch(new GpuProbes(allocation, env), isMeasured || claimsMemory, say);
  const close = async () => {
    await Promise.all([daemons?.close(), watch.close()]);
    await probes.close();
  };
  try {
    // On a workstation each GPU's compute mode is known already.
    const needsModes = isMeasured && allocation.kind !== 'local' && steps.some(({ shape }) => shape.isDealt);
    if (claimsMemory || daemons || needsModes) await meter.measure();
    // A run that is about to be refused need not hear of MPS.
    if (!claimsMemory || !meter.isBlind) await daemons?.survey(meter);
    if (claimsMemory) checkMemory(prepared, steps, meter, say);
    noteExclusiveGpus(prepared, steps, say);
    const isPinned = ({ shape, launcher }: Step) =>
      shape.hold === 'shared' && (allocation.kind !== 'local' || !['local', 'packed'].includes(launcher));
    if (mayHaveNuma(allocation, env) && steps.some(isPinned)) await learnLayouts(probes);
    if (!claimsMemory && !daemons) await probes.close();
  } catch (error) {
    await close();
    throw error;
  }
  return {
    memory: claimsMemory ? meter : undefined,
    around(start) {
      const measured: Starter['start'] = (spec, emit) => watch.measured(start, spec, emit);
      return daemons ? withMps(measured, daemons, say) : measured;
    },
    close,
  };
}

function checkMemory(prepared: Runnable, steps: Step[], meter: GpuMeter, say: (text: string) => void): void {
  const { nodeSet } = prepared;
  if (meter.isBlind) {
    throw new Refusal(
      `a part of a GPU needs each GPU's free memory, but ${meter.fault}. Mend that, or ask for whole GPUs with --gpus-per-task.`,
    );
  }
  if (meter.fault) say(`${meter.fault}; only the GPUs that can be measured are shared by memory`);
  const empty = new Pool(nodeSet, [], meter.totals);
  const misfit = firstMisfit(steps, empty);
  if (misfit) {
    const { gpuMiB, gpuPart, ranks } = misfit.shape;
    const largest = maxOf(nodeSet.nodes, (node) => maxOf(node.gpus, ({ id }) => meter.totals(node.name, id)));
    const fact =
      gpuMiB > largest
        ? `on one GPU, and the largest has ${largest} MiB in all`
        : `for each of ${ranks} ranks, and the empty GPUs would hold ${shortageOf(empty, misfit.shape).fittingRanks}`;
    const [need, option] = gpuPart
      ? [`${gpuPart} of a GPU`, '--gpus-per-task']
      : [`${gpuMiB} MiB`, '--gpu-mem'];
    throw new Refusal(`${misfit.name} can never fit: it needs ${need} ${fact}. Lower ${option}.`);
  }
  checkTogether(prepared, meter.totals);
}

function noteExclusiveGpus({ nodeSet }: Runnable, steps: Step[], say: (text: string) => void): void {
  const exclusive = nodeSet.nodes.flatMap(({ gpus }) => gpus.filter(({ isExclusive }) => isExclusive));
  const sharing = steps.filter(({ shape }) => sharesGpu(shape));
  if (!exclusive.some(({ hasMps }) => sharing.some(({ shape }) => !(shape.mps && hasMps)))) return;
  const misfit = firstMisfit(sharing, new Pool(nodeSet));
  const fact = 'the GPUs are in EXCLUSIVE_PROCESS mode, so each takes one rank at a time';
  const repair = '--mps shares them, and --gres=none asks for none.';
  if (misfit) throw new Refusal(`${misfit.name} can never fit: ${fact}. ${repair}`);
  if (sharing.length > exclusive.length) say(`${fact}. ${repair}`);
}

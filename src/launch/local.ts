import { GPU_VARIABLES } from '../allocation/allocation.ts';
import type { Environment } from '../base/tool.ts';
import { usesGpus } from '../placement/shape.ts';
import { exportsOf, removing, stepVariables } from './environment.ts';
import type { Launch, Order } from './launch.ts';
import { outputsOf, perRankOf } from './outputs.ts';
import { seatsOf } from './seats.ts';
import { hidingGpus, wrap } from './wrapper.ts';

/** With no Slurm, costep starts each rank itself. Cores are counted but not pinned: other people may use them too. */
export function localLaunch(order: Order): Launch {
  const { step, watched, env } = order;
  const outputs = outputsOf(order);
  const { only } = exportsOf(step.options);
  const kept = new Set([...(only ?? []), ...GPU_VARIABLES]);
  const unexported = only ? Object.keys(env).filter((name) => !kept.has(name)) : [];
  const commands = seatsOf(order, { gpus: 'claimed', pins: false }).map((seat, rank) =>
    wrap(order, {
      rank: [String(rank), String(rank)],
      env: hidingGpus(order),
      seats: seat.gpus.length > 0 ? [seat] : undefined,
      outputs: watched ? perRankOf(outputs) : outputs,
      witnessTo: watched?.witness ? 3 : undefined,
      keep: watched && 'plain',
    }),
  );
  return {
    commands,
    env: {
      ...Object.fromEntries(unexported.map((name) => [name, undefined])),
      ...removing(env, /^(COSTEP_GPU|SLURMD_NODENAME)$/),
      ...inBusOrder(order),
      ...stepVariables(order),
    },
    cwd: step.options.chdir,
    files: [{ path: order.hostfile, lines: order.placement.hosts }],
    outputs,
    witnessed: Boolean(watched?.witness),
  };
}

/** nvidia-smi numbers GPUs by their bus, and CUDA by their speed unless it is told otherwise. */
export function inBusOrder({ step, env }: Order): Environment {
  const isNumberedByCostep = step.shape.gpuMiB > 0 || env.CUDA_VISIBLE_DEVICES === undefined;
  return usesGpus(step.shape) && isNumberedByCostep ? { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' } : {};
}

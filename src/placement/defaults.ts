import type { Header } from '../allocation/allocation.ts';
import { firstIndex, range } from '../base/lists.ts';
import type { NodeSet } from './node-set.ts';
import { fitsIdle } from './place.ts';
import { type Shape, sharesGpu } from './shape.ts';
import type { Form } from './step.ts';

/**
 * A rank's CPUs and GPUs are by default those of one of the job's tasks. A step with more ranks than the job has tasks
 * may not fit so, and then the defaults give way: its ranks share their nodes' GPUs, as under srun, or get fewer CPUs.
 */
export function withFittingDefaults(form: Form, nodeSet: NodeSet, header?: Header): Form {
  const { shape, defaulted, options } = form;
  if (!header) return form;
  const fits = (candidate: Shape) => fitsIdle(nodeSet, [candidate]);
  // A header's --gpus-per-task is no default of costep's: srun would insist on it too.
  const mayShareGpus =
    defaulted.gpus && shape.gpusPerRank > 0 && !header.gpusPerTask && !options['cpus-per-gpu'];
  const mayLowerCpus = defaulted.cpus && shape.cpusPerRank > 1;
  if (!(mayShareGpus || mayLowerCpus) || fits(shape)) return form;

  const gpusPerNode = Math.min(nodeSet.gpuCounts[0] ?? 0, header.gpusPerNode ?? Infinity);
  const sharing = mayShareGpus ? [sharingGpus(form, gpusPerNode)] : [];
  const lowered = mayLowerCpus ? [shape, ...sharing].flatMap((one) => withMostCpus(form, one, fits)) : [];
  const fitting = [...sharing, ...lowered].find(fits);
  if (!fitting) return form;
  const { cpusPerRank, gpusPerRank } = shape;
  const oneGpuEachFits = fits({ ...fitting, gpusPerNode: 0, gpusPerRank: 1 });
  return { ...form, shape: fitting, unfitDefaults: { cpusPerRank, gpusPerRank, oneGpuEachFits } };
}

/**
 * A job of one task with 16 CPUs would run steps one at a time, however they share its GPU. So a part of a GPU gets no
 * more than that part of the CPUs, and the `count` steps of an `--mps` that names no part divide them.
 */
export function withCpusToShare(form: Form, nodeSet: NodeSet, count: number): Form {
  const { shape, defaulted } = form;
  if (!defaulted.cpus || !(shape.gpuPart || (shape.mps && sharesGpu(shape)))) return form;
  const ranksAtOnce = shape.gpuPart ? nodeSet.gpus * Math.floor(1 / shape.gpuPart) : count * shape.ranks;
  const cpus = Math.max(1, Math.floor(nodeSet.cpus / ranksAtOnce));
  if (cpus >= shape.cpusPerRank) return form;
  const unfitDefaults = { cpusPerRank: form.unfitDefaults?.cpusPerRank ?? shape.cpusPerRank, gpusPerRank: 0 };
  return { ...form, shape: withCpus(form, shape, cpus), unfitDefaults };
}

function sharingGpus({ shape, options }: Form, gpusPerNode: number): Shape {
  const perGpu = options['mem-per-gpu'];
  const memory = perGpu && { memoryPerRank: 0, memoryPerNode: perGpu * gpusPerNode };
  return { ...shape, gpusPerRank: 0, gpusPerNode, ...memory };
}

function withMostCpus(form: Form, shape: Shape, fits: (shape: Shape) => boolean): Shape[] {
  const most = firstIndex(range(shape.cpusPerRank - 1, 1), (cpus) => !fits(withCpus(form, shape, cpus)));
  return most > 0 ? [withCpus(form, shape, most)] : [];
}

function withCpus({ options }: Form, shape: Shape, cpusPerRank: number): Shape {
  const memoryPerCpu = options['mem-per-cpu'] ?? Math.ceil(shape.memoryPerRank / cpusPerRank);
  return { ...shape, cpusPerRank, memoryPerRank: cpusPerRank * memoryPerCpu };
}

import { plainGpus } from '../../src/allocation/allocation.ts';
import { NEWEST } from '../../src/allocation/slurm-release.ts';
import { chooseLauncher } from '../../src/launchers/registry.ts';
import { NodeSet } from '../../src/placement/node-set.ts';
import { makePlan } from '../../src/placement/plan.ts';
import { queuePositions } from '../../src/placement/priority.ts';
import { resolveSteps } from '../../src/placement/resolve.ts';
import { cutCommandLine } from '../../src/request/argv.ts';
import { settle } from '../../src/request/options/raw.ts';
import { RUN_OPTIONS } from '../../src/request/options/table.ts';
import { readRequest } from '../../src/request/request.ts';

export function node(name, cpus = 4, gpus = 4, more = {}) {
  return { name, cpus, threads: 1, gpus: plainGpus(gpus), installedGpus: gpus, memoryMiB: 8192, ...more };
}

export const THREE_NODES = ['A', 'B', 'C'].map((name) => node(name));

export function requestOf(line) {
  const words = Array.isArray(line) ? line : line.split(/\s+/);
  return readRequest(cutCommandLine(words, '--and').steps, settle(RUN_OPTIONS, []), []);
}

/** Takes a command line as far as its plan. */
export async function planOf(line, { flavour = 'openmpi4', ...more } = {}) {
  const allocation = { kind: 'slurm', nodes: THREE_NODES, release: NEWEST, assumptions: [], ...more };
  const nodeSet = new NodeSet(allocation.nodes);
  const request = await requestOf(line);
  const flavours = new Map([['mpirun', flavour]]);
  const launcherFor = (question) => chooseLauncher({ ...question, allocation, flavours });
  const steps = resolveSteps(request, { allocation, nodeSet, launcherFor });
  const plan = makePlan(steps, nodeSet, { positions: queuePositions(steps, nodeSet, request.ordered) });
  return {
    allocation,
    nodeSet,
    steps,
    plan,
    layouts: plan.steps.map(({ placement }) => placement.hosts.join('')),
  };
}

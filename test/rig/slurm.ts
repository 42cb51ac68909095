import { afterAll, beforeAll, describe, expect, inject } from 'vitest';
import { Cluster } from './cluster.ts';
import { hasConda } from './conda.ts';

export const HEADER = '-N3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G';
export const LOPSIDED = '-N3 -n12 --gpus=12';

/** A group of tests on a cluster of its own. They get it from the function that they are handed. */
export function onCluster(site, tests) {
  const traits = [
    site.confine && 'device cgroups',
    site.affinity && 'CPU affinity',
    site.oldBash && 'bash 4.4',
    site.amd && 'AMD GPUs',
    site.shards && 'shards',
    site.mps && 'MPS',
    site.minorsByBus && 'devices out of bus order',
    site.cacheSeconds && 'NFS-like caches',
    site.nvme && 'NVMe as a GRES',
    site.threads > 1 && 'SMT',
    site.accounting === false && 'no accounting',
    site.gpuTypes && 'GPU types',
    site.conf,
  ];
  describe.skipIf(!inject('hasCluster') || (site.oldBash && !hasConda('bash-4.4')))(
    [`Slurm ${site.release}`, ...traits.filter(Boolean)].join(', '),
    () => {
      let cluster: Cluster;
      beforeAll(async () => {
        cluster = await Cluster.start(site);
      });
      afterAll(() => cluster?.stop());
      tests(() => cluster);
    },
  );
}

/** Two six-rank steps whose ranks can end only by meeting. */
export function referenceCase(flags = '', log = 'ranks.log', program = `meet 12 ${log}`) {
  return ['a', 'b'].map((name) => `-J ${name} -n6 --gpus-per-task=1 ${flags} ${program}`).join(' --and ');
}

export const LAYOUTS = {
  block: { a: ['n8', 'n8', 'n8', 'n8', 'n9', 'n9'], b: ['n9', 'n9', 'n10', 'n10', 'n10', 'n10'] },
  cyclic: { a: ['n8', 'n9', 'n10', 'n8', 'n9', 'n10'], b: ['n8', 'n9', 'n10', 'n8', 'n9', 'n10'] },
};

/** Judges the reference case by what its ranks saw. */
export function expectReference(ranks, layout?) {
  expect(ranks).toHaveLength(12);
  expect(ranks.every(({ met }) => met)).toBe(true);
  expect(ranks.map(({ gpus }) => gpus.length)).toEqual(Array(12).fill(1));
  expect(new Set(ranks.map(({ host, gpus }) => `${host} ${gpus}`)).size).toBe(12);
  for (const name of layout ? ['a', 'b'] : []) {
    const own = ranks.filter(({ step }) => step === name).sort((x, y) => x.rank - y.rank);
    expect(own.map(({ host }) => host)).toEqual(layout[name]);
  }
}

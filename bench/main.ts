// Measures figures beside their baselines and targets. Usage: npm run bench [-- NAME...]

import { cpus } from 'node:os';
import { Cluster } from '../test/rig/cluster.ts';
import { installImages, RELEASES, whyNoCluster } from '../test/rig/images.ts';
import { campaign } from './campaign.ts';
import { control } from './control.ts';
import { drivers } from './drivers.ts';
import { engine, engineStream } from './engine.ts';
import { type Figure, tableRow } from './figure.ts';
import { resultFiles } from './files.ts';
import { gpuWatch, mps } from './gpus.ts';
import { output, reference, results, throughput } from './launching.ts';
import { mpirunStandIn } from './mpirun.ts';
import { pack, packCalls, packChatter, packLocally, packMany, packNaps, packWide } from './pack.ts';
import { scale, start, verify } from './planning.ts';
import { manyRuns, records } from './records.ts';
import { reportSort } from './report.ts';
import { serviceReady } from './services.ts';
import { sharing, sharingAlone, sharingPacked, sharingSimulated } from './sharing.ts';
import { inJobOf, onLoginNodeOf, onThisMachine, type Shell } from './shell.ts';
import { standIn } from './srun.ts';
import { flood, largeStepFiles, longList, stream, streamLocally, table, templates } from './tables.ts';
import { waiting } from './waiting.ts';

type Benchmarks = Record<string, (shell: Shell) => Promise<Figure[]>>;

const RELEASE = RELEASES.find((release) => release === (process.env.BENCH_SLURM ?? '24.11'));
if (!RELEASE) throw new Error(`BENCH_SLURM must be one of ${RELEASES.join(', ')}.`);
const LOCAL: Benchmarks = {
  start,
  scale,
  verify,
  records,
  manyRuns,
  resultFiles,
  reportSort,
  control,
  engine,
  engineStream,
  table,
  templates,
  longList,
  largeStepFiles,
  streamLocally,
  packWide,
  sharingSimulated,
  mps,
  gpuWatch,
};
const ON_SLURM: Benchmarks = {
  reference,
  standIn,
  mpirunStandIn,
  drivers,
  campaign,
  throughput,
  output,
  results,
  waiting,
  serviceReady,
  stream,
  flood,
  pack,
  packLocally,
  packChatter,
  packNaps,
  packMany,
  sharingAlone,
};
const UNDER_SALLOC: Benchmarks = { packCalls };
const ON_LOGIN_NODE: Benchmarks = { sharing, sharingPacked };
/** These take many minutes, so they run only when named, and with COSTEP_TEST_TIMEOUT=900. */
const ON_DEMAND = [
  'engineStream',
  'flood',
  'packMany',
  'packWide',
  'control',
  'sharingPacked',
  'sharingSimulated',
  'results',
  // These need a real GPU.
  'mps',
  'gpuWatch',
];

const asked = process.argv.slice(2);
const names = Object.keys({ ...LOCAL, ...ON_SLURM, ...UNDER_SALLOC, ...ON_LOGIN_NODE });
const stranger = asked.find((name) => !names.includes(name));
if (stranger) {
  console.error(`There is no benchmark ${stranger}. Choose from ${names.join(', ')}.`);
  process.exit(2);
}
const chosen = (all: Benchmarks) =>
  Object.entries(all).flatMap(([name, measure]) =>
    (asked.length === 0 && !ON_DEMAND.includes(name)) || asked.includes(name) ? [measure] : [],
  );

async function report(benchmarks: Benchmarks[string][], shell: Shell): Promise<void> {
  for (const measure of benchmarks) {
    for (const figure of await measure(shell)) {
      console.log(tableRow(figure));
      if (figure.goal?.isMet === false) process.exitCode = 1;
    }
  }
}

const noCluster =
  chosen({ ...ON_SLURM, ...UNDER_SALLOC, ...ON_LOGIN_NODE }).length > 0
    ? whyNoCluster()
    : 'none was asked for';
if (!noCluster) await installImages([RELEASE]);
console.log(`${cpus().length} cores of ${cpus()[0]?.model}, Node.js ${process.versions.node}\n`);
console.log('| Work | costep | Baseline | Result | Target |\n|---|---|---|---|---|');
await report(chosen(LOCAL), onThisMachine);
if (noCluster) console.log(`\nSkipped the benchmarks on Slurm: ${noCluster}.`);
else {
  const cluster = await Cluster.start({ release: RELEASE });
  try {
    await report(chosen(ON_SLURM), inJobOf(cluster));
    await report(chosen(UNDER_SALLOC), inJobOf(cluster, 'salloc'));
    await report(chosen(ON_LOGIN_NODE), onLoginNodeOf(cluster));
  } finally {
    await cluster.stop();
  }
}

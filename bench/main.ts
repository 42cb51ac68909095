// Measures each figure of docs/performance.md beside its baseline. Usage: npm run bench [-- NAME...]
import { cpus } from 'node:os';
import { Cluster } from '../test/rig/cluster.ts';
import { installImages, whyNoCluster } from '../test/rig/images.ts';
import { campaign } from './campaign.ts';
import { engine, engineStream } from './engine.ts';
import { type Figure, tableRow } from './figure.ts';
import { output, reference, throughput } from './launching.ts';
import { pack, packCalls, packMany, packWide } from './pack.ts';
import { scale, start, verify } from './planning.ts';
import { records } from './records.ts';
import { inJobOf, onThisMachine, type Shell } from './shell.ts';
import { standIn } from './srun.ts';
import { flood, stream, streamLocally, table } from './tables.ts';
import { waiting } from './waiting.ts';

type Benchmarks = Record<string, (shell: Shell) => Promise<Figure[]>>;

const RELEASE = '24.11';
const LOCAL: Benchmarks = {
  start,
  scale,
  verify,
  records,
  engine,
  engineStream,
  table,
  streamLocally,
  packWide,
};
const ON_SLURM: Benchmarks = {
  reference,
  standIn,
  campaign,
  throughput,
  output,
  waiting,
  stream,
  flood,
  pack,
  packMany,
};
const UNDER_SALLOC: Benchmarks = { packCalls };
/** These take many minutes, so they run only when named, and with COSTEP_TEST_TIMEOUT=900. */
const ON_DEMAND = ['engineStream', 'flood', 'packMany', 'packWide'];

const asked = process.argv.slice(2);
const names = Object.keys({ ...LOCAL, ...ON_SLURM, ...UNDER_SALLOC });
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

const noCluster = chosen({ ...ON_SLURM, ...UNDER_SALLOC }).length > 0 ? whyNoCluster() : 'none was asked for';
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
  } finally {
    await cluster.stop();
  }
}

// Captures fixtures/slurm-RELEASE from the test clusters. Run it with `npm run fixtures`.
import { cpSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Cluster } from '../test/rig/cluster.ts';
import { installImages, RELEASES } from '../test/rig/images.ts';

const SACCT = 'sacct -j $job --format=JobID,JobName,State,ExitCode,Start,End,NTasks,AllocTRES%60,NodeList';
const step = 'srun -n6 -c1 --gpus-per-task=1';

await installImages(RELEASES);
for (const release of RELEASES) {
  const cluster = await Cluster.start({ release });
  const folder = cluster.folder();
  const show = (name: string) =>
    `{ scontrol -d show job $SLURM_JOB_ID | grep -v '=/'; scontrol -o show node | sed 's/ OS=.* RealMemory/ RealMemory/'; } >out/${name}.txt`;
  await cluster.login('mkdir out', folder);
  const serial = await cluster.sbatch(
    '-N3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G',
    `${show('job-even')}; ${step} sleep 2 & ${step} sleep 2 & sleep 1; scontrol show step $SLURM_JOB_ID >out/steps.txt; wait`,
    folder,
  );
  const overlapped = await cluster.sbatch(
    '-N3 -n12 --gpus=12',
    `${show('job-gpus-12')}; costep run -O -n6 sleep 2 --and -O -n6 sh -c 'sleep 2; exit 3'`,
    folder,
  );
  for (const [name, { job }] of Object.entries({ serial, overlapped })) {
    const json =
      release === '20.11'
        ? ''
        : `sacct -j $job --json | tr -d ' \\n' | sed 's|"[^"]*costep-shared[^"]*"|""|g' >out/sacct-${name}.json`;
    await cluster.login(
      `job=${job}; await sh -c "! sacct -nXj $job | grep RUNNING"
       ${SACCT} >out/sacct-${name}.columns.txt; ${SACCT} --parsable2 >out/sacct-${name}.parsable2.txt; ${json}`,
      folder,
    );
  }
  const target = join('fixtures', `slurm-${release}`);
  mkdirSync(target, { recursive: true });
  for (const name of readdirSync(join(folder.path, 'out')))
    cpSync(join(folder.path, 'out', name), join(target, name));
  await cluster.stop();
}

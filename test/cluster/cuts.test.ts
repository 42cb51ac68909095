import fc from 'fast-check';
import { expect, test } from 'vitest';
import { editedCampaigns, expectFreshFiles, play } from '../campaign/edits.ts';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

const CAMPAIGNS = Number(process.env.COSTEP_TEST_CAMPAIGNS ?? 1);
const STEPS = 50;

/** Each is run with costep's process ID in $pid. Job control keeps SIGINT from being ignored in the background. */
const CUTS = {
  'Ctrl-C': 'kill -INT $pid',
  SIGTERM: 'kill -TERM $pid',
  SIGHUP: 'kill -HUP $pid',
  '--stop-on': 'kill -USR1 $pid',
  'a signal that is passed on': 'kill -USR1 $pid; sleep 0.4; kill -TERM $pid',
  'kill -9': 'kill -9 $pid',
  'scancel of steps': 'scancel -s TERM $SLURM_JOB_ID; sleep 0.4; kill -TERM $pid',
  'a full disk': 'cat /dev/zero >small/fill',
  'scancel of the job': 'scancel $SLURM_JOB_ID',
  'the time limit': 'touch hold; scontrol update JobId=$SLURM_JOB_ID EndTime=now+1',
};
const ENDS_JOB = new Set(['scancel of the job', 'the time limit']);

const stepShapes = fc.record({
  ticks: fc.integer({ min: 1, max: 10 }),
  code: fc.constantFrom('0', '85', 'dies'),
  kind: fc.constantFrom('list', 'string', 'wide', 'packed'),
  needs: fc.uniqueArray(fc.nat(STEPS), { maxLength: 2 }),
});
const moments = fc.record({ starts: fc.nat(3), pause: fc.nat(300) });
const campaigns = fc.record({
  shapes: fc.array(stepShapes, { minLength: STEPS, maxLength: STEPS }),
  cuts: fc.shuffledSubarray(Object.keys(CUTS), { minLength: Object.keys(CUTS).length }),
  when: fc.array(moments, { minLength: Object.keys(CUTS).length }),
});

function stepsOf(shapes) {
  return shapes.map(({ ticks, code, kind, needs }, index) => {
    const after = needs.filter((need) => need < index).map((need) => `s${need}`);
    const words = ['work', String(ticks), code, ...after];
    const command = kind === 'string' ? `cd . && ${words.join(' ')}` : words;
    return { name: `s${index}`, after, command, ntasks: kind === 'wide' ? 2 : 1, pack: kind === 'packed' };
  });
}

/** Starts the campaign, cuts it, and notes what costep then calls done and what the steps say. */
function round(cut, { starts, pause }, index) {
  return `run ${cut === '--stop-on' ? '--stop-on USR1' : ''} & pid=$!
    has-started() { has-lines $((before + ${starts + 1})) started || ! kill -0 $pid; }
    until has-started 2>/dev/null; do sleep 0.02; done; sleep ${pause / 1000}
    { ${CUTS[cut]}; } 2>/dev/null; wait $pid; echo "${cut}: $?" >>codes
    rm -f hold small/fill; costep report small/record --json >report-${index}; ls done >done-${index}; before=$(wc -l <started)`;
}

const PRELUDE = `set -m; trap : HUP TERM; before=$(wc -l <started)
  run() { exec costep run -f steps.json --resume --run-dir small/record --unfinished-code 85 -o 'small/%x.log' --verify off "$@"; }
  wait() { while kill -0 $1 2>/dev/null; do sleep 0.05; done; builtin wait $1; }`;

onCluster({ release: '24.11' }, (cluster) => {
  test.each(fc.sample(campaigns, { numRuns: CAMPAIGNS, unbiased: true }))(
    'a campaign that is cut in every way at random moments is completed, with no step skipped (%#)',
    async ({ shapes, cuts, when }) => {
      const steps = stepsOf(shapes);
      const jobs = [[]];
      for (const [index, cut] of cuts.entries()) {
        jobs.at(-1).push(round(cut, when[index], index));
        if (ENDS_JOB.has(cut)) jobs.push([]);
      }
      jobs.at(-1).push('run');
      const folder = cluster().folder({
        'steps.json': JSON.stringify({ steps }),
        started: '',
        ...Object.fromEntries(jobs.map((rounds, index) => [`job-${index}`, [PRELUDE, ...rounds].join('\n')])),
      });
      // salloc leaves its shell running when the job ends, so each round can be judged. The record and the logs are on the small disk.
      const ran = await cluster().login(
        `mkdir small locks saved done; mount -t tmpfs -o size=4m small small
         for job in job-*; do salloc -Q -N2 -n4 -t 10 bash $job; code=$?; done
         mkdir logs; cp small/*.log logs; umount small; exit $code`,
        folder,
        'root',
      );

      expectCode(ran);
      for (const [index, cut] of cuts.entries()) {
        const claimed = folder
          .json(`report-${index}`)
          .steps.filter(({ state, doubtful }) => state === 'succeeded' && !doubtful);
        expect(folder.lines(`done-${index}`), cut).toEqual(
          expect.arrayContaining(claimed.map(({ name }) => name)),
        );
      }
      for (const { name } of steps)
        expect([folder.read(`done/${name}`), folder.lines(`logs/${name}.log`).at(-1)]).toEqual([
          'sound\n',
          `result of ${name}`,
        ]);
      expect(folder.has('ran-twice-at-once')).toBe(false);
      // Every cut met a run that had work left.
      expect(folder.lines('codes').filter((line) => line.endsWith(': 0'))).toEqual([]);
    },
  );

  test.each(fc.sample(editedCampaigns, { numRuns: CAMPAIGNS, unbiased: true }))(
    'a campaign that is also edited between its runs ends with the files of a fresh run (%#)',
    async (campaign) => {
      const { script, files } = play(campaign);
      expectFreshFiles(await cluster().sbatch('-N2 -n4', script, cluster().folder(files)));
    },
  );

  test
    .runIf(process.env.COSTEP_TEST_LONG)
    .each(fc.sample(editedCampaigns, { numRuns: CAMPAIGNS, unbiased: true }))(
    'and so does one that goes through costep submit (%#)',
    async ({ rounds, ...campaign }) => {
      const submit = 'costep submit --wait --jobs 2 -n2 --mem=1G -t 10 -o job.log';
      const { script, files } = play({ ...campaign, rounds: rounds.slice(0, 3) }, submit);
      expectFreshFiles(await cluster().login(script, cluster().folder(files)));
    },
  );
});

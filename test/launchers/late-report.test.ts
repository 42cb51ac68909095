import { expect, test } from 'vitest';
import { inFakeJob, REPORT, resultsOf } from '../packed/fake-slurm.ts';

/** It tells of the rank's failure before it lets the rank speak, as a busy srun can. */
const SRUN = `#!/bin/bash -p
[[ $1 == --version ]] && exec echo slurm 24.11.0
while [[ $1 == --* ]]; do [[ $1 == --error=* ]] && errors=\${1#*=}; shift; done
echo 'srun: error: n1: task 0: Exited with exit code 3' >&2
sleep 0.1
[[ -e silent ]] && exit 3
SLURM_STEP_ID=7 SLURM_PROCID=0 SLURM_LOCALID=0 SLURMD_NODENAME=n1 exec "$@" 2>>"$errors"
`;
const RUN = `PATH=$PWD/own:$PATH costep run --no-pack -n1 -o 'log.%s' sh -c 'echo hello; exit 3'; ${REPORT}`;

test("a step keeps its number, and its file that name, when srun's word of a failure comes first", async () => {
  const ran = await inFakeJob(RUN, { 'own/srun': SRUN });
  expect(resultsOf(ran).sh, ran.err).toMatchObject({ step_id: '7', exit_code: 3 });
  expect(ran.folder.read('log.7')).toBe('hello\n');
});

test('a step whose failed rank never reports has still run', async () => {
  const ran = await inFakeJob(RUN, { 'own/srun': SRUN, silent: '' });
  expect(resultsOf(ran).sh, ran.err).toMatchObject({ state: 'failed', start: expect.any(String) });
});

import { describe, expect, test } from 'vitest';
import { fixture } from '../rig/fixtures.ts';
import { sh } from '../rig/local.ts';

/** Each run's script, and the steps that are left to run. */
const RUNS = {
  chain: ['chain', 'c'],
  array: ['export SLURM_ARRAY_JOB_ID=99; SLURM_ARRAY_TASK_ID=0 array; SLURM_ARRAY_TASK_ID=1 array', '2'],
  packed: ['packed', '3'],
  streamed: ['streamed', '3'],
  table: ['table', 'S2'],
};
const SAME_COLUMNS =
  'name state attempts exit_code job step_id nodes ranks start end seconds error reason'.split(' ');
const rowsOf = (json) => JSON.parse(json).steps.map((row) => SAME_COLUMNS.map((column) => row[column]));

describe.each([
  ['6c2f07c', ['chain', 'array']],
  ['f27c47c', Object.keys(RUNS)],
  ['ec1afcf', Object.keys(RUNS)],
  ['format-2', Object.keys(RUNS)],
])('a record of %s', (commit, runs) => {
  test.each(runs)('opens whole, and resumes with only what is unfinished: %s', async (run) => {
    const [script, unfinished] = RUNS[run];
    const journal = fixture(`records/${commit}/${run}/journal.jsonl`);
    const ran = await sh(
      `. $PROJECT/fixtures/records/runs.sh; export LOG=$PWD/log MENDED=1; : >log
       ${commit === 'format-2' ? "export COSTEP_IGNORE='[LM]*'" : ''}
       costep report ${run} --all --json >report.json; ${script}; ${script}`,
      { [`${run}/journal.jsonl`]: journal },
    );
    expect(rowsOf(ran.folder.read('report.json'))).toEqual(
      rowsOf(fixture(`records/${commit}/${run}/report.json`)),
    );
    // That commit knew nothing of arrays, so its second task found all done.
    const left = commit === '6c2f07c' && run === 'array' ? [] : [unfinished];
    expect([ran.code, ran.folder.lines('log')], ran.err).toEqual([0, left]);
    expect(ran.folder.read(`${run}/journal.jsonl`).startsWith(journal)).toBe(true);
  });
});

test('what an old record did not note is noted by the next run, so a case that is then dropped runs its gather again', async () => {
  const ran = await sh(
    `. $PROJECT/fixtures/records/runs.sh; export LOG=$PWD/log MENDED=1; chain
     eval "$(declare -f chain | sed 's/\\[a-1, a-2\\]/a-1/')"; chain`,
    { 'chain/journal.jsonl': fixture('records/f27c47c/chain/journal.jsonl') },
  );
  expect(ran.folder.lines('log')).toEqual(['c', 'b', 'c']);
});

test.each([
  ['damaged', (line) => `#${line.slice(9)}`],
  ['cut short', (line) => line.slice(0, 40)],
  ['removed', () => ''],
])('an `added` line with no index that is %s gives no result to another step', async (_, spoil) => {
  const lines = fixture('records/f27c47c/streamed/journal.jsonl').split('\n');
  const first = lines.findIndex((line) => line.startsWith('{"type":"added"'));
  const ran = await sh('. $PROJECT/fixtures/records/runs.sh; LOG=$PWD/log MENDED=1 streamed', {
    'streamed/journal.jsonl': lines.with(first, spoil(lines[first])).join('\n'),
  });
  expect(ran.folder.lines('log').sort()).toEqual(['1', '2', '3']);
});

import { print, printJson } from '../base/output.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import { checkWritable } from '../launchers/preflight.ts';
import { writePage } from '../report/html/file.ts';
import { screenOf } from '../report/layout.ts';
import { verdictJson, verdictLines } from '../report/verdict.ts';
import { gatherEvidence, resultsIn } from '../run/verify-evidence.ts';
import { sacctCommand } from '../slurm/sacct/query.ts';
import { exitCodeFor, judge } from '../verify/verdict.ts';
import type { Invocation } from './invocation.ts';

const MOST_ROWS = 40;
const MOST_JOBS = 50;

export async function verifyCommand({ argument, options }: Invocation<'verify'>): Promise<number> {
  if (options.html) checkWritable(options.html);
  const evidence = await gatherEvidence(argument, options);
  const verdict = judge(evidence);
  const code = exitCodeFor(verdict, options.expect);
  const screen = screenOf(process.stdout);
  const { jobs } = verdict;
  if (options.json) printJson(verdictJson(verdict));
  else if (jobs.length === 0)
    print(['Cannot tell: the table has no rows.', `This would settle it: ${sacctCommand('JOB_ID')}`]);
  else {
    const shown = jobs.slice(0, MOST_JOBS).map((job) => verdictLines(job, screen, MOST_ROWS).join('\n'));
    print([
      [
        ...shown,
        ...(jobs.length > MOST_JOBS
          ? [`... and ${count(jobs.length - MOST_JOBS, 'more job')}; --json shows them all`]
          : []),
      ].join('\n\n'),
    ]);
  }
  if (options.expect && code === 1 && verdict.planHeld !== false)
    say(`--expect ${options.expect} was not met`);
  if (options.html) await writePage(options.html, { jobs, results: await resultsIn(evidence) });
  return code;
}

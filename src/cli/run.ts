import { relative } from 'node:path';
import { EXIT } from '../base/errors.ts';
import { commandLine } from '../base/shell.ts';
import { say } from '../base/voice.ts';
import { count, number } from '../base/words.ts';
import { checkWritable, withPrograms } from '../launchers/preflight.ts';
import { type Closing, failureLines, tallyLine } from '../report/closing.ts';
import { screenOf, stepColour } from '../report/layout.ts';
import { LiveReport } from '../report/live.ts';
import { describeAllocation } from '../report/resources.ts';
import { describeFinding, describePlanHeld, verdictJson, verdictLines } from '../report/verdict.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { judge, type Verdict } from '../verify/verdict.ts';
import type { ParsedArguments } from './arguments.ts';
import { type Executed, execute } from './execute.ts';
import { printJson, writePage, writeResult } from './output.ts';
import { type Prepared, prepare } from './prepare.ts';
import { stepsDone } from './resume.ts';

const CLOSING_ROWS = 12;

export async function runCommand(parsed: ParsedArguments, words: string[]): Promise<number> {
  const env = { ...process.env };
  const { request } = parsed;
  const { options, lone } = request;
  for (const path of [options.report, options.html]) if (path) checkWritable(path);
  const fitted = await prepare(parsed, env);
  const history = stepsDone(request);
  const prepared = { ...fitted, steps: withPrograms(fitted.steps, env, history.done) };
  const { steps, allocation } = prepared;
  const kept = history.done.size;

  const resumeCommand = commandLine(['costep', 'run', ...(options.resume ? [] : ['--resume']), ...words]);
  const live = new LiveReport({ lone, options, resumeCommand });
  const outputScreen = screenOf(process.stdout);
  const executed = await execute(prepared, history, env, {
    tell: (event) => live.tell(event),
    prefixOf: (step) => `${stepColour(outputScreen, step.index)(`[${step.name}]`)} `,
    say: (text) => live.say(text),
    resumeCommand,
    starting(tally) {
      for (const note of prepared.notes) say(note);
      if (options.resume)
        say(
          `resuming: ${number(kept)} of ${count(steps.length, 'step')} succeeded earlier and will not run again`,
        );
      if (!lone && !options.quiet && kept < steps.length)
        say(`running ${count(steps.length - kept, 'step')} on ${describeAllocation(allocation)}`);
      live.start(tally);
    },
  }).finally(() => live.close());
  if (executed.stoppedBy?.kind === 'closed-pipe') return executed.code;

  const verdict = await verdictOn(executed, prepared);
  const isUnconfirmed =
    executed.code === 0 && options.verify === 'strict' && kept < steps.length && verdict?.planHeld !== true;
  const closing = { tally: executed.tally, kept, resumeCommand };
  const lines = closingLines(
    closing,
    options.verify === 'off' ? undefined : verdict,
    prepared,
    live,
    executed.folder,
    isUnconfirmed,
  );
  if (lines.length > 0) say(lines.join('\n'));
  if (verdict && options.json) printJson(verdictJson(verdict));
  if (verdict && options.report)
    writeResult(options.report, `${JSON.stringify(verdictJson(verdict), null, 2)}\n`);
  if (verdict && options.html) await writePage(options.html, verdict);
  return isUnconfirmed ? EXIT.unconfirmed : executed.code;
}

async function verdictOn(
  executed: Executed,
  { request: { options, lone }, allocation }: Prepared,
): Promise<Verdict | undefined> {
  const isAskedFor = Boolean(options.report || options.html || options.json);
  if (options.verify === 'off' && !isAskedFor) return undefined;
  const skipBecause = [
    options.verify === 'off' && '--verify is off, so sacct was not asked',
    allocation.job?.accounting === false && 'this cluster keeps no accounting',
    lone && options.verify !== 'strict' && 'a lone step waits for sacct only with --verify=strict',
    executed.stoppedBy?.kind === 'signal' && 'a run that is stopped does not wait for sacct',
  ].find((reason) => reason !== false);
  return judge(await evidenceOnRuns([executed.record], options['sacct-wait'], skipBecause));
}

function closingLines(
  closing: Closing,
  verdict: Verdict | undefined,
  { request }: Prepared,
  { screen }: LiveReport,
  folder: string,
  isUnconfirmed: boolean,
): string[] {
  const { lone, options } = request;
  const [job] = verdict?.jobs ?? [];
  const findings = job?.findings.map(describeFinding) ?? [];
  const unconfirmed = isUnconfirmed
    ? [
        `--verify=strict could not confirm the plan${job?.planHeld === null && job.note ? `: ${job.note}` : ''}.`,
      ]
    : [];
  const failures = lone ? [] : failureLines(closing, screen);
  if ((lone && !options.verbose) || options.quiet) {
    const held = job?.planHeld === false ? [describePlanHeld(job) ?? ''] : [];
    return [
      ...(failures.length > 0 ? [tallyLine(closing), ...failures] : []),
      ...held,
      ...findings,
      ...unconfirmed,
    ];
  }
  const near = relative('.', folder);
  return [
    screen.paint.bold(tallyLine(closing)),
    ...(job?.steps.length ? verdictLines(job, { ...screen, width: screen.width - 2 }, CLOSING_ROWS) : []),
    ...failures,
    ...unconfirmed,
    screen.paint.dim(`Record: ${near.startsWith('..') ? folder : near || '.'}`),
  ];
}

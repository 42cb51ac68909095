import { relative } from 'node:path';
import { EXIT } from '../base/errors.ts';
import { commandLine } from '../base/shell.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { count } from '../base/words.ts';
import { checkWritable, withPrograms } from '../launchers/preflight.ts';
import { type Closing, failureLines, tallyLine } from '../report/closing.ts';
import { screenOf, stepColour } from '../report/layout.ts';
import { LiveReport } from '../report/live.ts';
import { describeAllocation } from '../report/resources.ts';
import { describeFinding, describePlanHeld, verdictJson, verdictLines } from '../report/verdict.ts';
import type { RunOptions } from '../request/options.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { judge, type Verdict } from '../verify/verdict.ts';
import type { ParsedArguments } from './arguments.ts';
import { type Executed, execute, type Reporter } from './execute.ts';
import { History } from './history.ts';
import { printJson, writePage, writeResult } from './output.ts';
import { type Prepared, prepare } from './prepare.ts';

const CLOSING_ROWS = 12;

export async function runCommand(parsed: ParsedArguments, words: string[]): Promise<number> {
  const env = { ...process.env };
  const { options, lone, stream } = parsed.request;
  for (const path of [options.report, options.html]) if (path) checkWritable(path);
  const fitted = await prepare(parsed, env);
  const history = await History.read(parsed.request, env, fitted.allocation.job);
  const prepared = withHistory(fitted, history, env);
  await history.awaitOrphans(history.decisions, options.grace);

  const resumeCommand = resumeCommandOf(words, options);
  const live = new LiveReport({ lone, options, resumeCommand });
  const attachments = [history.recordReads];
  if (stream) attachments.push((await import('./stream.ts')).feedStream(stream, history, env));
  const reporter = reporterOf(prepared, history, live, resumeCommand);
  const executed = await execute(prepared, history, env, reporter, { attachments }).finally(() =>
    live.close(),
  );
  if (executed.stoppedBy?.kind === 'closed-pipe') return executed.code;
  if (stream) for (const note of history.notes) say(note);

  const verdict = await verdictOn(executed, prepared);
  const isUnconfirmed =
    executed.code === 0 &&
    options.verify === 'strict' &&
    executed.tally.submitted > 0 &&
    verdict?.planHeld !== true;
  const closing = { tally: executed.tally, ...history.passedOver, resumeCommand };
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

function withHistory(fitted: Prepared, history: History, env: Environment): Prepared {
  const { request } = fitted;
  const steps = fitted.steps.map((step) => history.adapted(step));
  return {
    ...fitted,
    request: { ...request, options: { ...request.options, 'resume-scope': history.scope } },
    steps: withPrograms(steps, env, history.done),
  };
}

/** `--rerun` is dropped, since in another job it would take the same steps as not done once more. */
function resumeCommandOf(words: string[], { resume, requeue, rerun = [] }: RunOptions): string {
  const rest = [...words];
  for (const glob of rerun) {
    const at = rest.findIndex(
      (word, i) => word === `--rerun=${glob}` || (word === '--rerun' && rest[i + 1] === glob),
    );
    if (at >= 0) rest.splice(at, rest[at] === '--rerun' ? 2 : 1);
  }
  return commandLine(['costep', 'run', ...(resume || requeue ? [] : ['--resume']), ...rest]);
}

function reporterOf(prepared: Prepared, history: History, live: LiveReport, resumeCommand: string): Reporter {
  const { steps, allocation, request } = prepared;
  const outputScreen = screenOf(process.stdout);
  return {
    tell: (event) => live.tell(event),
    prefixOf: (step) => `${stepColour(outputScreen, step.index)(`[${step.name}]`)} `,
    say: (text) => live.say(text),
    resumeCommand,
    starting(tally) {
      for (const note of [...prepared.notes, ...(request.stream ? [] : history.notes)]) say(note);
      const toRun = steps.length - history.done.size;
      if (!request.lone && !request.options.quiet && toRun > 0)
        say(`running ${count(toRun, 'step')} on ${describeAllocation(allocation)}`);
      live.start(tally);
    },
  };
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
